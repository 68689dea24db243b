// The page that shows how two executions differ.

/** @import { Comparison, JsonText } from "inspector/api/types.js" */
/** @import { PageContext } from "inspector/pages/types.js" */
import { get } from "inspector/api/client.js";
import { executionPath, idSegment } from "inspector/api/paths.js";
import { field } from "inspector/ui/controls.js";
import { h } from "inspector/ui/dom.js";
import { errorBox } from "inspector/ui/errors.js";
import { formatCount, pluralize, truncate } from "inspector/ui/format.js";
import { actionForm } from "inspector/ui/forms.js";
import { jsonView } from "inspector/ui/json-view.js";
import { flushCard, staticTable } from "inspector/ui/layout.js";
import { compareHref, exactExecutionLink, positionLink } from "inspector/ui/links.js";
import { createLoader } from "inspector/ui/loader.js";

/** @param {JsonText | undefined} value */
function valueCell(value) {
  return value ? jsonView(value) : h("span.muted", "nothing");
}

/**
 * @param {string} executionId Either of the two executions.
 * @param {number | undefined} sequence The last event that both logs share.
 */
function describeRelation(executionId, sequence) {
  if (sequence === undefined) return "These executions are not related by a fork.";
  const link = positionLink({ executionId, sequence }, `event ${formatCount(sequence)}`);
  return ["Their logs are the same through ", link, "."];
}

/** @param {Comparison} comparison */
function comparisonView(comparison) {
  const { differences, count, sharedThrough } = comparison;
  const firstId = JSON.parse(comparison.a);
  const secondId = JSON.parse(comparison.b);
  const title = count > 0 ? pluralize(count, "difference") : "No differences";
  const headings = ["What", exactExecutionLink(firstId), exactExecutionLink(secondId)];
  const rows = differences.map(({ what, a, b }) => [
    h("code", truncate(what, 500)),
    valueCell(a),
    valueCell(b),
  ]);
  return h("div.stack.comparison", [
    h("p", [
      describeRelation(firstId, sharedThrough),
      " Operations are paired by kind and id, and their times are not compared.",
    ]),
    count > rows.length && h("p.muted", `Only the first ${formatCount(rows.length)} are shown.`),
    flushCard("Differences", h("h2", title), staticTable(headings, rows)),
  ]);
}

/** @param {PageContext} context */
export function comparePage({ query, signal }) {
  const first = h("input", { required: true, value: query.get("a") ?? "" });
  const second = h("input", { required: true, value: query.get("b") ?? "" });
  const result = h("div");
  const errors = errorBox();

  const loader = createLoader(signal, errors, async () => {
    result.replaceChildren(h("p.empty", "Reading the logs…"));
    try {
      const comparison = await get(`${executionPath(first.value)}/diff/${idSegment(second.value)}`, signal);
      result.replaceChildren(comparisonView(comparison));
    } catch (error) {
      result.replaceChildren();
      throw error;
    }
  });
  if (first.value && second.value) loader.loadNow();

  function compare() {
    history.replaceState(null, "", compareHref(first.value, second.value));
    loader.loadNow();
  }
  const fields = h("div.row.fields", [
    field("First execution", first),
    field("Second execution", second),
    h("button.primary", "Compare"),
  ]);
  return [h("h1", "Compare"), h("div.card", actionForm(compare, fields)), errors, result];
}
