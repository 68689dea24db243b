// Where an execution's log came from, and the forks that were made of it.

const RELATIVES_SHOWN = 20;

/** @param {string} id @param {number} sequence @param {string} label */
function pointLink(id, sequence, label) {
  return h("a", { href: executionHref(exactly(id)) + queryOf({ at: sequence }) }, label);
}

/** @param {Point} point */
function forkPoint({ executionId, sequence }) {
  return pointLink(executionId, sequence, `${executionId} at ${sequence}`);
}

/**
 * A lineage says who wrote each part of a log. Only the event after a part says whether it was forked, and
 * from whom, or imported. The ids before an import are another data folder's, so they are not links.
 * @param {State} state @param {AbortSignal} signal
 */
async function lineageCard({ executionId: id, lineage = [] }, signal) {
  const lines = [];
  let [isForeign, origin] = [false, ""];
  for (const { executionId, sequence } of lineage.slice(-RELATIVES_SHOWN).toReversed()) {
    const [joint] = (await readEvents(exactly(id), sequence + 1, 1, signal)).events;
    isForeign ||= joint.eventType === "EXECUTION_IMPORTED";
    if (!isForeign) origin ||= JSON.parse(joint.payload).from;
    const author = isForeign ? h("span.id", executionId) : executionLink(exactly(executionId), executionId);
    const through = `through event ${count(sequence)}`;
    lines.unshift(h("li", author, " ", h("span.muted", through, isForeign && ", before the import")));
  }
  const earlier = lineage.length - lines.length;
  return card(
    "Lineage",
    h("ul", earlier > 0 && h("li.muted", `${count(earlier)} earlier`), lines),
    !!origin && h("a", { href: comparisonHref(exactly(origin), exactly(id)) }, `Compare with ${origin}`),
  );
}

/** @param {string} id @param {Page} page */
function forksCard(id, { executions, next }) {
  const lines = executions.map(({ executionId, status, reason, waitingOn, forkedFrom }) =>
    h("li.row", [
      executionLink(exactly(executionId), executionId),
      pill(standing(status, reason, waitingOn)),
      h("span.muted.grow", forkedFrom && `at event ${count(forkedFrom.sequence)}`),
      h("a", { href: comparisonHref(exactly(id), exactly(executionId)) }, "Compare"),
    ]),
  );
  const all = next && h("a", { href: `#/${queryOf({ forkedFrom: id })}` }, "All its forks");
  return card("Forks", h("ul.stack", lines), all);
}

/** @param {AbortSignal} signal */
function relatives(signal) {
  /** @type {State} */
  let state;
  /** @type {Keyed | undefined} */
  let lineage;
  const [cards, problem] = [h("div.halves"), h("p.problem", { role: "alert" })];
  const load = loader(signal, problem, async () => {
    const { executionId: id, lineage: points } = state;
    if (!points) lineage = undefined;
    else if (lineage?.[0] !== keyOf(id, points)) {
      const made = await lineageCard(state, signal);
      lineage = [keyOf(id, points), () => made];
    }
    /** @type {Page} */
    const forks = await get(`executions${queryOf({ forkedFrom: id, limit: RELATIVES_SHOWN })}`, signal);
    const shown = forks.executions.map((it) => [it.executionId, it.status, it.reason, it.waitingOn]);
    sync(cards, [lineage, shown.length > 0 && [keyOf("forks", id, shown), () => forksCard(id, forks)]]);
    // A fork writes nothing to its origin's log, so the stream does not tell of one.
    load.soon(5000);
  });
  /** @param {State} present */
  function show(present) {
    const isNew = present.executionId !== state?.executionId;
    state = present;
    if (isNew) load.now();
  }
  return { elements: [problem, cards], show };
}
