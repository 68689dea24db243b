// Two executions, side by side.

/** @param {string} a @param {string} [b] */
function comparisonHref(a, b) {
  return `#/compare${queryOf({ a, b })}`;
}

/** @param {Comparison} comparison */
function comparisonView({ a, b, differences, count: total, sharedThrough }) {
  /** @type {string[]} */
  const ids = [a, b].map((it) => JSON.parse(it));
  const relation =
    sharedThrough === undefined
      ? "No fork relates them."
      : [
          "Their logs are the same through ",
          pointLink(ids[0], sharedThrough, `event ${count(sharedThrough)}`),
          ".",
        ];
  const side = (/** @type {Json | undefined} */ it) => (it ? jsonView(it) : h("span.muted", "nothing"));
  const rows = differences.map((it) => [h("code", clip(it.what, 500)), side(it.a), side(it.b)]);
  const title = total > 0 ? plural(total, "difference") : "No differences";
  const headings = ["What", ...ids.map((id) => executionLink(exactly(id), id))];
  return h("div.stack.comparison", [
    h("p", relation, " Operations are paired by kind and id, and times are left out."),
    total > rows.length && h("p.muted", `Only the first ${count(rows.length)} are shown.`),
    h("section.card.flush", { ariaLabel: "Differences" }, h("h2", title), tableOf(headings, rows)),
  ]);
}

/** @param {URLSearchParams} query @param {AbortSignal} signal */
function comparisonPage(query, signal) {
  const [a, b] = ["a", "b"].map((name) => h("input", { required: true, value: query.get(name) ?? "" }));
  const [body, problem] = [h("div"), h("p.problem", { role: "alert" })];
  const load = loader(signal, problem, async () => {
    body.replaceChildren(h("p.empty", "Reading the logs…"));
    try {
      const path = `${executionPath(a.value)}/diff/${idSegment(b.value)}`;
      body.replaceChildren(comparisonView(await get(path, signal)));
    } catch (error) {
      body.replaceChildren();
      throw error;
    }
  });
  function compare() {
    history.replaceState(null, "", comparisonHref(a.value, b.value));
    load.now();
  }
  if (a.value && b.value) load.now();
  const fields = h("div.row.fields", field("First execution", a), field("Second execution", b), [
    h("button.primary", "Compare"),
  ]);
  return [h("h1", "Compare"), h("div.card", actionForm(compare, fields)), problem, body];
}
