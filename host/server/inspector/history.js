// An execution's log: moving through it, listing it, and what one event changed.

const EVENTS_PER_PAGE = 100;

/** @param {(at: number | undefined) => void} go Shows the state after an event, or else the present. */
function scrubber(go) {
  let [position, tip] = [0, 0];
  const move = (/** @type {number} */ to) => go(Math.max(0, Math.min(Math.trunc(to), tip)));
  const slider = h("input.grow", { type: "range", min: 0, ariaLabel: "Move through the log" });
  const box = h("input", { type: "number", min: 0, ariaLabel: "Sequence" });
  slider.oninput = () => move(slider.valueAsNumber);
  box.onchange = () => box.value && move(box.valueAsNumber);
  const back = button("‹", () => move(position - 1), { ariaLabel: "Previous event", ariaKeyShortcuts: "[" });
  const on = button("›", () => move(position + 1), { ariaLabel: "Next event", ariaKeyShortcuts: "]" });
  const [total, latest] = [h("span.muted"), button("Latest", () => go(undefined))];
  /** @param {number | undefined} at @param {number} last */
  function show(at, last) {
    const isTyping = document.activeElement === box && box.value !== String(position);
    [position, tip] = [at ?? last, last];
    slider.max = String(tip);
    slider.value = String(position);
    if (!isTyping) box.value = String(position);
    setText(total, `of ${count(tip)}`);
    latest.ariaPressed = String(at === undefined);
  }
  return { element: h("div.scrubber.row.small", slider, back, box, on, total, latest), show };
}

/** @param {AbortSignal} signal @param {(sequence: number) => void} showEvent */
function eventList(signal, showEvent) {
  let [id, from, tip, compacted] = ["", 0, 0, 0];
  /** @type {number | undefined} */
  let selected;
  /** What the rows were read for. */
  let loaded = "";
  const wanted = () => keyOf(id, from, compacted, Math.min(tip, from + EVENTS_PER_PAGE));
  const [rows, problem] = [h("div.events"), h("p.problem", { role: "alert" })];
  const pages = pager("event", EVENTS_PER_PAGE, (to) => {
    from = to;
    pages.show(from, tip + 1);
    load.now();
  });

  /** @param {Envelope} event */
  function row({ sequence, timestamp, eventType, metadata, payload }) {
    return rowControl(
      sequence,
      h("button.event", { type: "button", onclick: () => showEvent(sequence) }, [
        h("span.muted", String(sequence)),
        h("span.muted", { title: instant(timestamp) }, instant(timestamp).slice(11, 23)),
        h(metadata.domain ? "span.string" : "span", eventType),
        h("span", metadata.id),
        h("span.muted", clip(payload, 160)),
      ]),
    );
  }

  function mark() {
    for (const it of rowsIn(rows)) it.ariaCurrent = String(it.dataset.focus === String(selected));
  }

  const load = loader(signal, problem, async () => {
    const asked = wanted();
    if (asked === loaded) return;
    const limit = Math.min(EVENTS_PER_PAGE, tip + 1 - from);
    const { events, compactedThrough } = await readEvents(id, from, limit, signal).catch((error) => {
      // Another page's rows must not pass for this one's.
      rows.replaceChildren();
      loaded = "";
      throw error;
    });
    /** @type {Keyed[]} */
    const items = events.map((event) => [keyOf(event.executionId, event.sequence), () => row(event)]);
    const archived = events.filter((event) => event.sequence <= compactedThrough).length;
    const line = () =>
      h("p.compacted", `Compacted: events 1 to ${count(compactedThrough)} are read from the archive`);
    if (compactedThrough > 0 && archived > 0)
      items.splice(archived, 0, [`compacted ${compactedThrough}`, line]);
    sync(rows, items);
    loaded = asked;
    mark();
  });

  /** @param {string} execution @param {number | undefined} at @param {number} last @param {number} through The last archived event. */
  function show(execution, at, last, through) {
    if (execution !== id) from = 0;
    if (at !== undefined && at !== selected) from = at - (at % EVENTS_PER_PAGE);
    [id, selected, tip, compacted] = [execution, at, last, through];
    pages.show(from, tip + 1);
    mark();
    if (wanted() !== loaded) load.soon();
  }

  return { element: h("div", problem, rows, pages.element), show };
}

/** @param {Transition} transition */
function changeCard({ event, changes }) {
  /** @param {"del" | "ins"} tag @param {Json} [value] */
  const side = (tag, value) => value && h(tag, jsonView(value));
  const lines = changes.map(({ path, before, after }) =>
    h("div.change", h("code", path), side("del", before), side("ins", after)),
  );
  return card(
    `Event ${event.sequence}`,
    facts([
      ["Type", h("code", event.eventType)],
      ["Operation", event.metadata.id],
      ["By", event.metadata.by],
      ["Time", instant(event.timestamp)],
    ]),
    h("details", h("summary", "Payload"), jsonView(event.payload)),
    h("h3", "What it changed"),
    lines.length > 0 ? lines : h("p.muted", "Nothing that the state shows."),
  );
}
