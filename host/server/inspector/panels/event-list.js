// The list of an execution's events, one page at a time.

/** @import { EventPage, LogEvent } from "inspector/api/types.js" */
import { readEvents } from "inspector/api/events.js";
import { h } from "inspector/ui/dom.js";
import { errorBox } from "inspector/ui/errors.js";
import { formatCount, truncate } from "inspector/ui/format.js";
import { createLoader } from "inspector/ui/loader.js";
import { createPager } from "inspector/ui/pager.js";
import { keyed, keyOf, rowControl, rowControlsIn, syncChildren } from "inspector/ui/sync.js";
import { formatTimestamp } from "inspector/ui/time.js";

const EVENTS_PER_PAGE = 100;

/**
 * @typedef {object} EventListTarget
 * @property {string} executionId
 * @property {number} lastSequence
 * @property {number} compactedThrough The last event in the archive, or 0.
 * @property {number} [selected] The event to highlight.
 */

/**
 * @param {LogEvent} event
 * @param {(sequence: number) => void} onSelect
 */
function eventRow({ sequence, timestamp, eventType, metadata, payload }, onSelect) {
  const time = formatTimestamp(timestamp);
  const timeOfDay = time.slice(11, 23);
  const row = h("button.event", { type: "button", onclick: () => onSelect(sequence) }, [
    h("span.muted", String(sequence)),
    h("span.muted", { title: time }, timeOfDay),
    h(metadata.domain ? "span.domain-event" : "span", eventType),
    h("span", metadata.id),
    h("span.muted", truncate(payload, 160)),
  ]);
  return rowControl(sequence, row);
}

/**
 * Returns a row for each event, and a line after the last archived event.
 * @param {EventPage} page
 * @param {(sequence: number) => void} onSelect
 */
function eventRows({ events, compactedThrough }, onSelect) {
  const rows = events.map((event) =>
    keyed(keyOf(event.executionId, event.sequence), () => eventRow(event, onSelect)),
  );
  const archivedCount = events.filter((event) => event.sequence <= compactedThrough).length;
  if (compactedThrough > 0 && archivedCount > 0) {
    const text = `Compacted: events 1 to ${formatCount(compactedThrough)} are read from the archive`;
    const line = keyed(`compacted ${compactedThrough}`, () => h("p.compacted", text));
    rows.splice(archivedCount, 0, line);
  }
  return rows;
}

/**
 * @param {AbortSignal} signal
 * @param {(sequence: number) => void} onSelect
 */
export function createEventList(signal, onSelect) {
  /** @type {EventListTarget} */
  let target = { executionId: "", lastSequence: 0, compactedThrough: 0 };
  let firstEvent = 0;
  /** The value that `pageKey` had when the visible rows were read. */
  let loadedKey = "";

  const rows = h("div.events");
  const errors = errorBox();
  const loader = createLoader(signal, errors, loadPage);
  const pager = createPager("event", EVENTS_PER_PAGE, (sequence) => {
    firstEvent = sequence;
    updatePager();
    loader.loadNow();
  });

  /** The key changes whenever the rows must be read again. An event past this page does not change it. */
  function pageKey() {
    const pageEnd = Math.min(target.lastSequence, firstEvent + EVENTS_PER_PAGE);
    return keyOf(target.executionId, firstEvent, target.compactedThrough, pageEnd);
  }

  function updatePager() {
    pager.update(firstEvent, target.lastSequence + 1);
  }

  function highlightSelected() {
    for (const row of rowControlsIn(rows)) {
      row.ariaCurrent = String(row.dataset.row === String(target.selected));
    }
  }

  async function loadPage() {
    const key = pageKey();
    if (key === loadedKey) return;
    const limit = Math.min(EVENTS_PER_PAGE, target.lastSequence + 1 - firstEvent);
    try {
      const page = await readEvents(target.executionId, firstEvent, limit, signal);
      syncChildren(rows, eventRows(page, onSelect));
    } catch (error) {
      // The user must not mistake the rows of the previous page for this page.
      rows.replaceChildren();
      loadedKey = "";
      throw error;
    }
    loadedKey = key;
    highlightSelected();
  }

  /**
   * Shows a log. If another event has been selected, the list turns to that event's page.
   * @param {EventListTarget} newTarget
   */
  function update(newTarget) {
    const { executionId, selected } = newTarget;
    if (executionId !== target.executionId) firstEvent = 0;
    if (selected !== undefined && selected !== target.selected) {
      firstEvent = selected - (selected % EVENTS_PER_PAGE);
    }
    target = newTarget;
    updatePager();
    highlightSelected();
    if (pageKey() !== loadedKey) loader.loadSoon();
  }

  return { element: h("div", errors, rows, pager.element), update };
}
