// The page of one execution. It shows the latest state, or the state just after any event.
//
// This module decides what to read and when. The modules in `panels/` draw the results.

/** @import { ExecutionState, Transition } from "inspector/api/types.js" */
/** @import { PageContext } from "inspector/pages/types.js" */
import { get, isPermanentError } from "inspector/api/client.js";
import { exactId, splitId } from "inspector/api/ids.js";
import { executionPath, queryString } from "inspector/api/paths.js";
import { createEventList } from "inspector/panels/event-list.js";
import { createExecutionHeader } from "inspector/panels/execution-header.js";
import { createLineagePanel } from "inspector/panels/lineage.js";
import { createLiveUpdates } from "inspector/panels/live-updates.js";
import { logNotices } from "inspector/panels/log-notices.js";
import { createScrubber } from "inspector/panels/scrubber.js";
import { stateCards } from "inspector/panels/state-cards.js";
import { createTranscript } from "inspector/panels/transcript.js";
import { createViewsPanel } from "inspector/panels/views.js";
import { waitNotices } from "inspector/panels/wait-notices.js";
import { createWaterfall, FRAMES_PER_PAGE } from "inspector/panels/waterfall.js";
import { button } from "inspector/ui/controls.js";
import { h } from "inspector/ui/dom.js";
import { errorBox } from "inspector/ui/errors.js";
import { flushCard } from "inspector/ui/layout.js";
import { executionHref } from "inspector/ui/links.js";
import { createLoader } from "inspector/ui/loader.js";
import { syncChildren } from "inspector/ui/sync.js";

const AXIS_REFRESH_MS = 500;

/**
 * What the user has chosen to look at. The page's address holds it, so that it can be shared.
 * @typedef {object} Selection
 * @property {number | undefined} sequence The page shows the state after this event, or else the latest.
 * @property {number} firstFrame The first frame in the waterfall.
 * @property {"timeline" | "events"} tab
 */

/**
 * @param {URLSearchParams} query
 * @returns {Selection}
 */
function parseSelection(query) {
  /** @param {string} name */
  function wholeNumber(name) {
    const text = query.get(name) ?? "";
    return /^\d+$/.test(text) ? Number(text) : undefined;
  }
  return {
    sequence: wholeNumber("at"),
    firstFrame: wholeNumber("from") ?? 0,
    tab: query.get("tab") === "events" ? "events" : "timeline",
  };
}

/** @param {Selection} selection */
function selectionQuery({ sequence, firstFrame, tab }) {
  return queryString({
    at: sequence,
    from: firstFrame || undefined,
    tab: tab === "events" ? tab : undefined,
  });
}

/**
 * Returns true if both selections need the same state from the server.
 * @param {Selection} a
 * @param {Selection | undefined} b
 */
function needsSameState(a, b) {
  return b !== undefined && a.sequence === b.sequence && a.firstFrame === b.firstFrame;
}

/**
 * @param {string} id With a bare id, the page follows the chain to its latest execution.
 * @param {PageContext} context
 */
export function executionPage(id, { query, signal }) {
  let selection = parseSelection(query);
  /**
   * The selection whose state is on the screen.
   * @type {Selection | undefined}
   */
  let shownSelection;
  /**
   * The latest state that the page has read.
   * @type {ExecutionState | undefined}
   */
  let latest;
  /** The last known event of that execution. The stream can put it ahead of `latest.sequence`. */
  let lastSequence = 0;
  /** True if the latest state may have changed without an event, as after a hold or a compaction. */
  let isLatestStale = false;
  /** True if the selected state could not be read. The page then shows no state in its place. */
  let isUnreadable = false;

  const errors = errorBox();
  const loader = createLoader(signal, errors, load);
  const liveUpdates = createLiveUpdates({
    id,
    signal,
    latestState: () => latest,
    onEvent(sequence) {
      if (sequence !== undefined) lastSequence = Math.max(lastSequence, sequence);
      loader.loadSoon();
      transcript.refresh();
      views.refresh();
    },
    onProgress(progress) {
      views.addProgress(progress);
      // The stream also carries the progress of children, whose steps may have the same ids as the parent's.
      if (!latest || splitId(progress.executionId).chain !== splitId(latest.executionId).chain) return;
      waterfall.addProgress(progress);
      transcript.addProgress(progress);
    },
  });
  const header = createExecutionHeader({
    id,
    connectionIndicator: liveUpdates.indicator,
    shownSequence: () => selection.sequence ?? latest?.sequence ?? 0,
    reload() {
      isLatestStale = true;
      loader.loadNow();
    },
  });
  const lineage = createLineagePanel(signal);
  const transcript = createTranscript(id, signal);
  const views = createViewsPanel(id, signal);
  const scrubber = createScrubber(selectEvent);
  const eventList = createEventList(signal, selectEvent);
  const waterfall = createWaterfall({
    onSelectEvent: selectEvent,
    onChangePage: (firstFrame) => changeSelection({ firstFrame }),
  });

  const timelineTab = button("Timeline", () => changeSelection({ tab: "timeline" }));
  const eventsTab = button("Events", () => changeSelection({ tab: "events" }));
  const toolbar = h("div.toolbar.row", h("div.tabs", timelineTab, eventsTab), scrubber.element);
  const log = flushCard("Log", toolbar, waterfall.element, eventList.element);
  const loading = h("p.empty", "Reading the log…");
  const latestNotices = h("div.stack");
  const pastNotices = h("div.stack");
  const sidebar = h("aside.stack");
  // A past state's notices go below the scrubber. Above it, they would move it while the user drags it.
  const columns = h(
    "div.columns",
    { hidden: true },
    h("div.stack", views.element, transcript.element, log, pastNotices),
    sidebar,
  );

  /** A sequence belongs to one execution, so a past state needs an id that cannot move along the chain. */
  function selectedId() {
    return latest && selection.sequence !== undefined ? exactId(latest.executionId) : id;
  }

  /** @param {number | undefined} sequence */
  function selectEvent(sequence) {
    changeSelection({ sequence });
  }

  /** @param {Partial<Selection>} change */
  function changeSelection(change) {
    const previous = selection;
    selection = { ...previous, ...change };
    history.replaceState(null, "", executionHref(selectedId()) + selectionQuery(selection));
    updateControls();
    if (needsSameState(selection, previous)) return;
    columns.ariaBusy = "true";
    loader.loadNow();
  }

  function updateControls() {
    const isEventsTab = selection.tab === "events";
    timelineTab.ariaPressed = String(!isEventsTab);
    eventsTab.ariaPressed = String(isEventsTab);
    waterfall.element.hidden = isEventsTab || isUnreadable;
    eventList.element.hidden = !isEventsTab;
    sidebar.hidden = isUnreadable;
    pastNotices.hidden = isUnreadable;
    scrubber.update(selection.sequence, lastSequence);
    if (latest && isEventsTab) {
      eventList.update({
        executionId: exactId(latest.executionId),
        lastSequence,
        compactedThrough: latest.compactedThrough ?? 0,
        selected: selection.sequence,
      });
    }
  }

  /**
   * Updates the parts of the page that always describe the latest state.
   * @param {ExecutionState} state
   */
  function showLatest(state) {
    const isSameExecution = state.executionId === latest?.executionId;
    lastSequence = isSameExecution ? Math.max(lastSequence, state.sequence) : state.sequence;
    latest = state;
    header.update(state);
    syncChildren(latestNotices, [...logNotices(state), ...waitNotices(state, !state.imported)]);
    lineage.update(state);
  }

  /**
   * Updates the parts of the page that describe the selected state.
   * @param {ExecutionState} state
   * @param {number} firstFrame
   * @param {Transition} [transition] Given only for a past state.
   */
  function showSelected(state, firstFrame, transition) {
    waterfall.update(state, firstFrame, !transition);
    syncChildren(pastNotices, transition ? waitNotices(state, false) : []);
    syncChildren(sidebar, stateCards(state, transition));
    columns.hidden = false;
  }

  /**
   * @param {string} path
   * @param {object} frameRange The query fields that choose which frames to read.
   */
  async function loadLatest(path, frameRange) {
    const isFirstLoad = !latest;
    isLatestStale = false;
    /** @type {ExecutionState} */
    const state = await get(path + queryString(frameRange), signal);
    showLatest(state);
    if (isFirstLoad) {
      transcript.refresh();
      views.start();
      if (!state.imported) void liveUpdates.follow(state);
    }
    return state;
  }

  /**
   * The server folds the log for each of these requests, so they go one after another.
   * @param {Selection} wanted
   */
  async function loadSelection(wanted) {
    const path = executionPath(selectedId());
    const frameRange = { from: wanted.firstFrame, limit: FRAMES_PER_PAGE };
    if (wanted.sequence === undefined) {
      showSelected(await loadLatest(path, frameRange), wanted.firstFrame);
      return;
    }

    // The header needs the latest state, but none of its frames.
    if (!latest || latest.sequence < lastSequence || isLatestStale) await loadLatest(path, { limit: 0 });
    // A past state never changes, so it is read only once.
    if (needsSameState(wanted, shownSelection)) return;
    /** @type {ExecutionState} */
    const state = await get(path + queryString({ ...frameRange, at: wanted.sequence }), signal);
    const transition = await get(`${path}/changes/${state.sequence}`, signal);
    showSelected(state, wanted.firstFrame, transition);
  }

  async function load() {
    // The user may change the selection while the requests are under way.
    const wanted = selection;
    try {
      await loadSelection(wanted);
      shownSelection = wanted;
      isUnreadable = false;
    } catch (error) {
      // After a transient error, the state on the screen can stay if it is the state that the user wants.
      if (!needsSameState(wanted, shownSelection) || isPermanentError(error)) {
        shownSelection = undefined;
        isUnreadable = true;
      }
      isLatestStale = true;
      throw error;
    } finally {
      columns.ariaBusy = String(!needsSameState(wanted, selection));
      loading.remove();
      columns.hidden = !latest;
      updateControls();
    }
  }

  const axisTimer = setInterval(waterfall.updateAxis, AXIS_REFRESH_MS);
  signal.addEventListener("abort", () => clearInterval(axisTimer));
  loader.loadNow();
  return [header.element, errors, loading, latestNotices, ...lineage.elements, columns];
}
