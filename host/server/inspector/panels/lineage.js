// Where an execution's log came from, and which forks were made from it.

/** @import { ExecutionList, ExecutionState } from "inspector/api/types.js" */
/** @import { Keyed } from "inspector/ui/sync.js" */
import { get } from "inspector/api/client.js";
import { readEvents } from "inspector/api/events.js";
import { exactId } from "inspector/api/ids.js";
import { queryString } from "inspector/api/paths.js";
import { h } from "inspector/ui/dom.js";
import { errorBox } from "inspector/ui/errors.js";
import { formatCount } from "inspector/ui/format.js";
import { card } from "inspector/ui/layout.js";
import { compareHref, exactExecutionLink, executionListHref } from "inspector/ui/links.js";
import { createLoader } from "inspector/ui/loader.js";
import { summaryPill } from "inspector/ui/pills.js";
import { keyed, keyOf, syncChildren } from "inspector/ui/sync.js";

/** Each of the two cards lists at most this many executions. */
const MAX_LISTED = 20;
const FORKS_REFRESH_MS = 5000;

/**
 * A lineage says which execution wrote each part of a log. It does not say how the log was copied. Only the
 * event after a part says whether the log was imported there or forked, and from which execution.
 * @param {ExecutionState} state
 * @param {AbortSignal} signal
 */
async function loadLineageCard({ executionId: id, lineage = [] }, signal) {
  const lines = [];
  let isBeforeImport = false;
  /** The execution that this one was forked from directly. */
  let origin = "";
  const newestFirst = lineage.slice(-MAX_LISTED).toReversed();
  for (const part of newestFirst) {
    const { events } = await readEvents(exactId(id), part.sequence + 1, 1, signal);
    const copyEvent = events[0];
    if (copyEvent.eventType === "EXECUTION_IMPORTED") isBeforeImport = true;
    if (!isBeforeImport && !origin) origin = JSON.parse(copyEvent.payload).from;

    // An id from before an import belongs to another data folder, so it gets no link.
    const writer = isBeforeImport ? h("span.id", part.executionId) : exactExecutionLink(part.executionId);
    const extent = `through event ${formatCount(part.sequence)}`;
    lines.unshift(h("li", writer, " ", h("span.muted", extent, isBeforeImport && ", before the import")));
  }
  const omitted = lineage.length - lines.length;
  return card(
    "Lineage",
    h("ul", omitted > 0 && h("li.muted", `${formatCount(omitted)} earlier`), lines),
    origin && h("a", { href: compareHref(exactId(origin), exactId(id)) }, `Compare with ${origin}`),
  );
}

/**
 * @param {string} id
 * @param {ExecutionList} forks
 */
function forksCard(id, forks) {
  const lines = forks.executions.map((fork) =>
    h("li.row", [
      exactExecutionLink(fork.executionId),
      summaryPill(fork),
      h("span.muted.grow", fork.forkedFrom && `at event ${formatCount(fork.forkedFrom.sequence)}`),
      h("a", { href: compareHref(exactId(id), exactId(fork.executionId)) }, "Compare"),
    ]),
  );
  const allForks = forks.next && h("a", { href: executionListHref({ forkedFrom: id }) }, "All forks");
  return card("Forks", h("ul.stack", lines), allForks);
}

/** @param {AbortSignal} signal */
export function createLineagePanel(signal) {
  /** @type {ExecutionState} */
  let state;
  /** @type {Keyed | undefined} */
  let lineageCard;

  const cards = h("div.halves");
  const errors = errorBox();
  const loader = createLoader(signal, errors, loadCards);

  async function loadCards() {
    const { executionId, lineage } = state;
    const lineageKey = keyOf(executionId, lineage);
    if (!lineage) {
      lineageCard = undefined;
    } else if (lineageCard?.key !== lineageKey) {
      const element = await loadLineageCard(state, signal);
      lineageCard = keyed(lineageKey, () => element);
    }

    /** @type {ExecutionList} */
    const forks = await get(
      `executions${queryString({ forkedFrom: executionId, limit: MAX_LISTED })}`,
      signal,
    );
    const shownFields = forks.executions.map((fork) => [
      fork.executionId,
      fork.status,
      fork.reason,
      fork.waitingOn,
    ]);
    const forksKey = keyOf("forks", executionId, shownFields);
    const hasForks = forks.executions.length > 0;
    syncChildren(cards, [lineageCard, hasForks && keyed(forksKey, () => forksCard(executionId, forks))]);

    // A fork writes nothing to its origin's log, so the event stream cannot report a new fork.
    loader.loadSoon(FORKS_REFRESH_MS);
  }

  /** @param {ExecutionState} latest */
  function update(latest) {
    const isAnotherExecution = latest.executionId !== state?.executionId;
    state = latest;
    if (isAnotherExecution) loader.loadNow();
  }

  return { elements: [errors, cards], update };
}
