// The waterfall: an execution's frames as bars on a time axis.
//
// CSS variables place the bars. Each bar has `--from` and `--to`, and the list has `--span`. As time passes
// only `--span` changes, so no row has to be rebuilt.

/** @import { ExecutionState, Frame, ProgressDelta } from "inspector/api/types.js" */
/** @import { Tone } from "inspector/ui/pills.js" */
import { hasEnded } from "inspector/api/status.js";
import { button } from "inspector/ui/controls.js";
import { h, setText } from "inspector/ui/dom.js";
import { failureView } from "inspector/ui/errors.js";
import { formatDuration, joinPresent, truncate } from "inspector/ui/format.js";
import { jsonView } from "inspector/ui/json-view.js";
import { factList, staticTable } from "inspector/ui/layout.js";
import { executionLink } from "inspector/ui/links.js";
import { createPager } from "inspector/ui/pager.js";
import { statusPill, statusTone } from "inspector/ui/pills.js";
import { keyed, keyOf, rowControl, syncChildren } from "inspector/ui/sync.js";
import { formatTimestamp } from "inspector/ui/time.js";

export const FRAMES_PER_PAGE = 200;

/** The page keeps this much of the end of each running step's progress text. */
const MAX_PROGRESS_CHARS = 4000;
/** Above this number of steps, the page drops the progress text of the steps that it does not show. */
const MAX_PROGRESS_STEPS = 5 * FRAMES_PER_PAGE;
/** The columns of `.axis` in `style.css` must match this number. */
const AXIS_INTERVALS = 4;

/** @param {Frame} frame */
function isUnsettled({ status }) {
  return ["pending", "running", "in-doubt"].includes(status);
}

/**
 * Returns when a frame ended, or undefined if it has not.
 * @param {Frame} frame
 */
function endTime(frame) {
  if (isUnsettled(frame)) return undefined;
  return frame.completedAt ?? frame.history?.at(-1)?.endedAt ?? frame.startedAt;
}

/**
 * Chooses the style of the bar that spans a whole frame. Work is solid, and a wait is hatched. A step with
 * recorded attempts gets a thin line, and each attempt is a solid bar on top of that line.
 * @param {Frame} frame
 */
function barStyle(frame) {
  if (frame.kind === "child" || endTime(frame) === frame.startedAt) return "solid";
  if (frame.kind === "step") return frame.history?.length ? "thin" : "solid";
  return "hatched";
}

/**
 * @param {Frame} frame
 * @param {number} axisStart The time at the left end of the axis.
 */
function frameBars(frame, axisStart) {
  /**
   * @param {Tone} tone
   * @param {string} style
   * @param {number} from
   * @param {number} [to] Without it, the bar reaches the right end of the axis.
   */
  function bar(tone, style, from, to) {
    const element = h(`span.bar.${tone}.${style}`);
    element.style.setProperty("--from", String(from - axisStart));
    if (to !== undefined) element.style.setProperty("--to", String(to - axisStart));
    return element;
  }

  const tone = frame.status === "pending" ? "wait" : statusTone(frame.status);
  const endedAt = endTime(frame);
  const attempts = frame.history ?? [];
  const attemptBars = attempts.map((attempt, index) => {
    const next = attempts[index + 1];
    const hasFailed = attempt.code || next;
    // An attempt that a crash cut off has no end time.
    const to = attempt.endedAt ?? next?.startedAt ?? endedAt;
    return bar(hasFailed ? "bad" : tone, "solid", attempt.startedAt, to);
  });
  return [bar(tone, barStyle(frame), frame.startedAt, endedAt), attemptBars];
}

/**
 * Makes the line that is always visible for a frame.
 * @param {Frame} frame
 * @param {number} axisStart
 */
function frameSummary(frame, axisStart) {
  const { id, kind, status, startedAt, attempts = 0, by } = frame;
  const note = joinPresent([attempts > 1 && `${attempts} attempts`, by && `by ${by}`], ", ");
  const outcome =
    status === "completed" ? formatDuration((endTime(frame) ?? startedAt) - startedAt) : statusPill(status);
  return h("summary.waterfall-row", [
    h("span.frame-name", { title: id }, h("span.frame-kind", kind), h("span.id", id), h("span.muted", note)),
    h("span.track", frameBars(frame, axisStart)),
    h("span.frame-outcome", outcome),
  ]);
}

/**
 * What a frame's `target` names, by the frame's kind.
 * @type {Record<string, string>}
 */
const TARGET_LABELS = { step: "Tool", handler: "Handler", request: "Handler" };

/**
 * Makes what an expanded row shows.
 * @param {Frame} frame
 * @param {(sequence: number) => void} onSelectEvent
 */
function frameDetails(frame, onSelectEvent) {
  const { kind, target, excerpt, history = [], startedAt, sequence, child, by, output, error } = frame;
  const attemptRows = history.map((attempt) => [
    String(attempt.number),
    formatTimestamp(attempt.startedAt),
    attempt.endedAt === undefined ? "has not ended" : formatDuration(attempt.endedAt - attempt.startedAt),
    attempt.code && h("code.failure", truncate(attempt.code, 200)),
  ]);
  const eventButton =
    sequence !== undefined &&
    button(`State at ${sequence}`, () => onSelectEvent(sequence), { className: "link" });
  return h("div.detail.stack", [
    factList([
      [TARGET_LABELS[kind] ?? "Target", target],
      ["Started", formatTimestamp(startedAt)],
      ["Child", child && executionLink(child)],
      ["By", by],
      ["Event", eventButton],
    ]),
    excerpt && [h("h3", "Start of the input"), h("pre.message", excerpt)],
    output && [h("h3", "Result"), jsonView(output)],
    error && [h("h3", "Failure"), failureView(error)],
    attemptRows.length > 0 && staticTable(["Attempt", "Started", "Took", "Failure"], attemptRows),
  ]);
}

/**
 * @param {object} callbacks
 * @param {(sequence: number) => void} callbacks.onSelectEvent
 * @param {(firstFrame: number) => void} callbacks.onChangePage
 */
export function createWaterfall({ onSelectEvent, onChangePage }) {
  const axisLabels = Array.from({ length: AXIS_INTERVALS + 1 }, () => h("span"));
  const axis = h("div.axis.waterfall-row", { ariaHidden: "true" }, [
    h("span", "Operation"),
    h("div", axisLabels),
    h("span", "Took"),
  ]);
  const rows = h("div.frames");
  const pager = createPager("frame", FRAMES_PER_PAGE, onChangePage);

  /**
   * The rows that the user has expanded. A row that is rebuilt stays expanded.
   * @type {Set<string>}
   */
  const expandedRows = new Set();
  /** @type {Map<string, {attempt: number, element: HTMLElement}>} */
  const progressByStep = new Map();
  let axisStart = 0;
  let axisEnd = 0;
  /** True if the axis grows to the current time. */
  let isGrowing = false;

  /** @param {string} step */
  function progressOf(step) {
    const progress = progressByStep.get(step) ?? { attempt: 0, element: h("div.progress") };
    progressByStep.set(step, progress);
    return progress;
  }

  /** @param {Frame} frame */
  function frameRow(frame) {
    const rowKey = frame.id + frame.kind;
    const isExpanded = expandedRows.has(rowKey);
    const expander = h("details", { open: isExpanded }, [
      rowControl(frame.no, frameSummary(frame, axisStart)),
      isExpanded && frameDetails(frame, onSelectEvent),
    ]);
    expander.ontoggle = () => {
      if (!expander.open) {
        expandedRows.delete(rowKey);
        return;
      }
      expandedRows.add(rowKey);
      const hasDetails = expander.children.length > 1;
      if (!hasDetails) expander.append(frameDetails(frame, onSelectEvent));
    };
    const isRunningStep = frame.kind === "step" && frame.status === "running";
    return h("div.frame", expander, isRunningStep && progressOf(frame.id).element);
  }

  function updateAxis() {
    const end = isGrowing ? Math.max(axisEnd, Date.now()) : axisEnd;
    const span = Math.max(1, end - axisStart);
    rows.style.setProperty("--span", String(span));
    for (const [index, label] of axisLabels.entries()) {
      setText(label, index === 0 ? "0" : formatDuration((span * index) / AXIS_INTERVALS));
    }
  }

  /**
   * @param {ExecutionState} state
   * @param {number} firstFrame The number of the first frame in `state`.
   * @param {boolean} isLatest False for a past state.
   */
  function update(state, firstFrame, isLatest) {
    const { frames } = state;
    const hasUnsettled = frames.some(isUnsettled);
    axisStart = frames[0]?.startedAt ?? state.startedAt;
    axisEnd = hasUnsettled
      ? state.updatedAt
      : Math.max(axisStart, ...frames.map((frame) => frame.completedAt ?? frame.startedAt));
    isGrowing = hasUnsettled && isLatest && !state.imported && !hasEnded(state.status);

    for (const frame of frames) {
      if (frame.kind === "step" && !isUnsettled(frame)) progressByStep.delete(frame.id);
    }
    const items = frames.map((frame) =>
      keyed(keyOf(state.executionId, axisStart, frame), () => frameRow(frame)),
    );
    if (items.length === 0) items.push(keyed("none", () => h("p.empty", "There are no operations to show.")));
    syncChildren(rows, items);
    pager.update(firstFrame, state.frameCount);
    updateAxis();
  }

  /** @param {ProgressDelta} progressDelta */
  function addProgress({ step, attempt, delta }) {
    const progress = progressOf(step);
    const earlierText = progress.attempt === attempt ? progress.element.textContent : "";
    progress.attempt = attempt;
    progress.element.replaceChildren(h("span", (earlierText + delta).slice(-MAX_PROGRESS_CHARS)));

    // `update` never sees the end of a step on another page, so such steps have to be dropped here.
    if (progressByStep.size <= MAX_PROGRESS_STEPS) return;
    for (const [id, { element }] of progressByStep) {
      if (!element.isConnected) progressByStep.delete(id);
    }
  }

  return { element: h("div", axis, rows, pager.element), update, updateAxis, addProgress };
}
