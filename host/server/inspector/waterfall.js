// An execution's frames on a time axis. Bars are placed by CSS variables, so time passes without
// any row being made again.

const FRAMES_PER_PAGE = 200;
/** How much of each running step's progress is kept. */
const PROGRESS_CHARS = 4000;

/** @param {(sequence: number) => void} showEvent @param {(from: number) => void} turnTo */
function waterfall(showEvent, turnTo) {
  const ticks = [0, 1, 2, 3, 4].map(() => h("span"));
  const axis = h(
    "div.axis.lane",
    { ariaHidden: "true" },
    h("span", "Operation"),
    h("div", ticks),
    h("span", "Took"),
  );
  const rows = h("div.frames");
  const pages = pager("frame", FRAMES_PER_PAGE, turnTo);
  /** The ids of the rows that are unfolded. @type {Set<string>} */
  const unfolded = new Set();
  /** @type {Map<string, {attempt: number, element: HTMLElement}>} */
  const progress = new Map();
  let [origin, end, isGrowing] = [0, 0, false];

  /** @param {string} step */
  function progressOf(step) {
    const known = progress.get(step) ?? { attempt: 0, element: h("div.progress") };
    progress.set(step, known);
    return known;
  }

  /** @param {string} classes @param {number} from @param {number} [to] */
  function bar(classes, from, to) {
    const element = h(`span.bar.${classes}`);
    element.style.setProperty("--from", String(from - origin));
    if (to !== undefined) element.style.setProperty("--to", String(to - origin));
    return element;
  }

  /** @param {Frame} frame */
  function details({ kind, target, excerpt, history = [], startedAt, sequence, child, by, output, error }) {
    const attempts = history.map(({ number, startedAt, endedAt, code }) => [
      String(number),
      instant(startedAt),
      endedAt === undefined ? "has not ended" : duration(endedAt - startedAt),
      code && h("code.failure", clip(code, 200)),
    ]);
    return h(
      "div.detail.stack",
      facts([
        [kind === "step" ? "Tool" : "Target", target],
        ["Began", instant(startedAt)],
        ["Child", child && executionLink(child)],
        ["By", by],
        [
          "Event",
          sequence !== undefined &&
            button(`State at ${sequence}`, () => showEvent(sequence), { className: "link" }),
        ],
      ]),
      excerpt && [h("h3", "Start of the input"), h("pre.message", excerpt)],
      output && [h("h3", "Result"), jsonView(output)],
      error && [h("h3", "Failure"), failureView(error)],
      attempts.length > 0 && tableOf(["Attempt", "Began", "Took", "Failure"], attempts),
    );
  }

  /** @param {Frame} frame */
  function row(frame) {
    const { id, kind, status, startedAt, history = [], attempts = 0 } = frame;
    const isOpen = isUnsettled(frame);
    const endedAt = isOpen ? undefined : (frame.completedAt ?? history.at(-1)?.endedAt ?? startedAt);
    const tone = status === "pending" ? "wait" : (TONES[status] ?? "idle");
    const isWork = kind === "child" || (kind === "step" && history.length === 0) || endedAt === startedAt;
    const bars = [
      bar(`${tone}.${isWork ? "solid" : kind === "step" ? "thread" : "hatched"}`, startedAt, endedAt),
      history.map((attempt, index) => {
        const next = history[index + 1];
        const to = attempt.endedAt ?? next?.startedAt ?? endedAt;
        return bar(`${attempt.code || next ? "bad" : tone}.solid`, attempt.startedAt, to);
      }),
    ];
    const note = [attempts > 1 && `${attempts} attempts`, frame.by && `by ${frame.by}`]
      .filter(Boolean)
      .join(", ");
    const name = h("span.name", { title: id }, h("span.kind", kind), h("span.id", id), h("span.muted", note));
    const took = status === "completed" ? duration((endedAt ?? startedAt) - startedAt) : pill(status);
    const summary = rowControl(
      frame.no,
      h("summary.lane", name, h("span.track", bars), h("span.took", took)),
    );
    const fold = h(
      "details",
      { open: unfolded.has(id + kind) },
      summary,
      unfolded.has(id + kind) && details(frame),
    );
    fold.ontoggle = () => {
      if (!fold.open) return unfolded.delete(id + kind);
      if (fold.children.length === 1) fold.append(details(frame));
      return unfolded.add(id + kind);
    };
    return h("div.frame", fold, kind === "step" && status === "running" && progressOf(id).element);
  }

  function tick() {
    const span = Math.max(1, (isGrowing ? Math.max(end, Date.now()) : end) - origin);
    rows.style.setProperty("--span", String(span));
    ticks.forEach((label, index) => setText(label, index ? duration((span * index) / 4) : "0"));
  }

  /** @param {State} state @param {number} from @param {boolean} isLive */
  function show({ executionId, frames, frameCount, startedAt, updatedAt, status, imported }, from, isLive) {
    const hasOpen = frames.some(isUnsettled);
    origin = frames[0]?.startedAt ?? startedAt;
    end = hasOpen ? updatedAt : Math.max(origin, ...frames.map((it) => it.completedAt ?? it.startedAt));
    isGrowing = hasOpen && isLive && !imported && !hasEnded(status);
    for (const frame of frames) if (frame.kind === "step" && !isUnsettled(frame)) progress.delete(frame.id);
    /** @type {Keyed[]} */
    const items = frames.map((frame) => [keyOf(executionId, origin, frame), () => row(frame)]);
    sync(rows, items.length > 0 ? items : [["none", () => h("p.empty", "No operations here.")]]);
    pages.show(from, frameCount);
    tick();
  }

  /** @param {Delta} delta */
  function addProgress({ step, attempt, delta }) {
    const known = progressOf(step);
    const before = known.attempt === attempt ? known.element.textContent : "";
    known.attempt = attempt;
    known.element.replaceChildren(h("span", (before + delta).slice(-PROGRESS_CHARS)));
    // Steps on other pages are never seen to end.
    if (progress.size <= 5 * FRAMES_PER_PAGE) return;
    for (const [id, { element }] of progress) if (!element.isConnected) progress.delete(id);
  }

  return { element: h("div", axis, rows, pages.element), show, tick, addProgress };
}

/** @param {Frame} frame */
function isUnsettled({ status }) {
  return ["pending", "running", "in-doubt"].includes(status);
}
