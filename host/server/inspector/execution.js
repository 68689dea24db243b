// The page of one execution, now or as it was after any event.

/** @param {State} state */
function executionFacts(state) {
  const { chain, generation } = splitId(state.executionId);
  const previous = generation && `${chain}~${generation - 1}`;
  const module = state.codeFingerprint;
  return facts([
    ["Flow", h("a", { href: `#/${queryOf({ flow: state.workflowId })}` }, state.workflowId)],
    ["Started", moment(state.startedAt)],
    ["Took", hasEnded(state.status) && duration(state.updatedAt - state.startedAt)],
    ["Owner", state.owner],
    ["Tenant", state.tenant],
    ["Usage", usageText(state.usage)],
    ["Module", h("a", { href: `#/${queryOf({ module })}` }, moduleName(module))],
    [
      "Parent",
      state.parent && (state.imported ? state.parent : executionLink(exactly(state.parent), state.parent)),
    ],
    ["Continues", !!previous && executionLink(previous)],
    ["Successor", state.successor && executionLink(state.successor)],
    ["Compacted", !!state.compactedThrough && `through event ${count(state.compactedThrough)}`],
    ["Being cancelled", !hasEnded(state.status) && clip(state.cancelReason ?? "", 500)],
  ]);
}

/** @param {State} state @returns {Keyed[]} */
function valueCards({ input, output, surfaces }) {
  const published = [...membersOf(surfaces)].map(([name, value]) => [`Surface: ${name}`, value]);
  const values = [...(output ? [["Output", output]] : []), ...published, ["Input", input]];
  return values.map(([title, value]) => [keyOf(title, value), () => card(title, jsonView(value))]);
}

/** @param {string} id A bare id follows its chain. @param {URLSearchParams} query @param {AbortSignal} signal */
function executionPage(id, query, signal) {
  const numberOf = (/** @type {string} */ name) =>
    /^\d+$/.test(query.get(name) ?? "") ? Number(query.get(name)) : undefined;
  let [at, from, tab] = [
    numberOf("at"),
    numberOf("from") ?? 0,
    query.get("tab") === "events" ? "events" : "",
  ];
  /** The latest state that was read. @type {State | undefined} */
  let present;
  /** The last event known of that execution. */
  let tip = 0;
  /** Whether the present has changed with no event to say so, as by a hold or a compaction. */
  let isOutdated = false;
  /** Whether what was asked for could not be read. No other state is left in its place. */
  let isUnreadable = false;

  const problem = h("p.problem", { role: "alert" });
  const [title, badges, actions] = [h("h1.id", id), h("div.row"), h("div.row")];
  const connection = h("span.connection");
  const [summary, notices, pastNotices, aside] = [h("div"), h("div.stack"), h("div.stack"), h("aside.stack")];
  const [operations, family, said] = [h("div"), relatives(signal), transcript(id, signal)];
  const showEvent = (/** @type {number | undefined} */ sequence) => navigate({ at: sequence, from, tab });
  const frames = waterfall(showEvent, (to) => navigate({ at, from: to, tab }));
  const [events, position] = [eventList(signal, showEvent), scrubber(showEvent)];
  const tabs = ["", "events"].map((name) =>
    button(name ? "Events" : "Timeline", () => navigate({ at, from, tab: name }), { value: name }),
  );
  const toolbar = h("div.toolbar.row", h("div.tabs", tabs), position.element);
  const log = h("section.card.flush", { ariaLabel: "Log" }, toolbar, frames.element, events.element);
  // The past's notices go below the scrubber, which would otherwise move as it is dragged.
  const columns = h("div.columns", { hidden: true }, h("div.stack", said.element, log, pastNotices), aside);
  const loading = h("p.empty", "Reading the log…");
  const head = h("div.title.row", title, badges, connection, h("span.grow"), actions);

  /** @param {{at: number | undefined, from: number, tab: string}} to */
  function navigate(to) {
    const isStale = to.at !== at || to.from !== from;
    ({ at, from, tab } = to);
    const named = present && at !== undefined ? exactly(present.executionId) : id;
    history.replaceState(null, "", executionHref(named) + queryOf({ at, from: from || undefined, tab }));
    showControls();
    if (!isStale) return;
    columns.ariaBusy = "true";
    load.now();
  }

  function reload() {
    isOutdated = true;
    load.now();
  }

  function showControls() {
    for (const it of tabs) it.ariaPressed = String(it.value === tab);
    [frames.element.hidden, events.element.hidden] = [tab !== "" || isUnreadable, tab === ""];
    aside.hidden = pastNotices.hidden = isUnreadable;
    position.show(at, tip);
    if (present && tab) events.show(exactly(present.executionId), at, tip, present.compactedThrough ?? 0);
  }

  /** The heading and the remedies are always the present's. @param {State} state */
  function showPresent(state) {
    const { executionId, status, suspendedOn, imported, hold, sealed, erased } = state;
    const label = standing(status, suspendedOn?.reason, suspendedOn?.on);
    tip = executionId === present?.executionId ? Math.max(tip, state.sequence) : state.sequence;
    present = state;
    document.title = `${executionId} · ${label} · Loom`;
    setText(title, executionId);
    const marks = [label, imported && "imported", hold && "held", sealed && (erased ? "erased" : "sealed")];
    sync(
      badges,
      marks.map((mark) => !!mark && [mark, () => pill(mark)]),
    );
    const canCancel = may("cancel") && !imported && !hasEnded(status);
    sync(actions, [canCancel && ["cancel", () => button("Cancel…", () => askToCancel(executionId))]]);
    const terms = executionFacts(state);
    const termsKey = keyOf(
      executionId,
      status,
      state.usage,
      state.codeFingerprint,
      state.cancelReason,
      state.compactedThrough,
    );
    sync(summary, [[termsKey, () => terms]]);
    const offered = () => logActions(state, () => at ?? present?.sequence ?? 0, reload);
    sync(operations, [[keyOf(executionId, hasEnded(status), !!hold), offered]]);
    sync(notices, [...logNotices(state), ...noticesOf(state, !imported)]);
    family.show(state);
  }

  /** @param {State} state @param {number} first Its first frame. @param {Transition} [change] Given for the past. */
  function showLog(state, first, change) {
    frames.show(state, first, !change);
    const label = standing(state.status, state.suspendedOn?.reason, state.suspendedOn?.on);
    const banner = () => h("p.past.row", `State after event ${count(state.sequence)}`, pill(label));
    sync(pastNotices, change ? noticesOf(state, false) : []);
    sync(aside, [
      change && [`past ${state.sequence}`, banner],
      change && [`change ${state.sequence}`, () => changeCard(change)],
      ...valueCards(state),
    ]);
    columns.hidden = false;
  }

  /** The `at` and `from` on show. A past never changes, so it is read once. */
  let shown = "";
  // Each of these requests folds the log, so they go one after another.
  const load = loader(signal, problem, async () => {
    const [sequence, window] = [at, { from, limit: FRAMES_PER_PAGE }];
    const asked = keyOf(sequence, window);
    try {
      const path = executionPath(present && sequence !== undefined ? exactly(present.executionId) : id);
      if (sequence === undefined || !present || present.sequence < tip || isOutdated) {
        const isFirst = !present;
        isOutdated = false;
        /** @type {State} */
        const state = await get(path + queryOf(sequence === undefined ? window : { limit: 0 }), signal);
        showPresent(state);
        if (isFirst) said.refresh();
        if (isFirst && !state.imported) void follow(state);
        if (sequence === undefined) showLog(state, window.from);
      }
      if (sequence !== undefined && asked !== shown) {
        const state = await get(path + queryOf({ ...window, at: sequence }), signal);
        showLog(state, window.from, await get(`${path}/changes/${state.sequence}`, signal));
      }
      [shown, isUnreadable] = [asked, false];
    } catch (error) {
      // A server that is briefly out of reach leaves what is on show true, if that is what was asked for.
      if (asked !== shown || isRefusal(error)) [shown, isUnreadable] = ["", true];
      isOutdated = true;
      throw error;
    } finally {
      columns.ariaBusy = String(sequence !== at || window.from !== from);
      loading.remove();
      columns.hidden = !present;
      showControls();
    }
  });

  /** Reads the stream for as long as there can be news. @param {State} state */
  async function follow({ executionId, sequence, status }) {
    const generationOf = (/** @type {string} */ it) => String(splitId(it).generation ?? 0);
    const isPinned = splitId(id).generation !== undefined;
    let last = `${generationOf(executionId)}:${sequence}`;
    // A failed execution may be retried.
    const isOver = (/** @type {string} */ it) =>
      hasEnded(it) && it !== "failed" && (isPinned || it !== "continued");
    const over = new AbortController();
    const stop = AbortSignal.any([signal, over.signal]);
    for (let now = status; !stop.aborted && !isOver(now); now = present?.status ?? now) {
      let hasEnd = false;
      await untilVisible();
      await readStream(executionId, last, stop, ({ event, id: place, data = "" }) => {
        if (event === "end") hasEnd = true;
        else if (event === "progress") for (const it of [frames, said]) it.addProgress(parseAnswer(data));
        else if (place) {
          last = place;
          const [generation, sequence] = place.split(":");
          if (generation === generationOf(present?.executionId ?? id)) tip = Math.max(tip, Number(sequence));
          else if (isPinned) over.abort();
          load.soon();
          said.refresh();
        }
        if (place || !hasEnded(present?.status ?? "")) connection.dataset.state = "live";
      }).catch(() => {});
      connection.dataset.state = hasEnd || stop.aborted ? "" : "reconnecting";
      await sleep(hasEnd ? 2000 : 1000);
    }
    connection.dataset.state = "";
  }

  const clock = setInterval(frames.tick, 500);
  signal.addEventListener("abort", () => clearInterval(clock));
  load.now();
  return [h("div.stack", head, summary, operations), problem, loading, notices, ...family.elements, columns];
}
