// The page that shows the time, failures and cost of each flow and of its steps.

/** @import { Stats, Tally } from "inspector/api/types.js" */
/** @import { PageContext } from "inspector/pages/types.js" */
/** @import { Child } from "inspector/ui/dom.js" */
import { reportPage } from "inspector/pages/report.js";
import { h } from "inspector/ui/dom.js";
import { formatCount, formatDuration, formatUsage } from "inspector/ui/format.js";
import { tableCard } from "inspector/ui/layout.js";
import { executionListHref } from "inspector/ui/links.js";

const HEADINGS = ["Step", "Started", "Failed", "Retries", "Median", "95th percentile", "Usage"];

/**
 * @param {Child} name
 * @param {Tally} tally
 */
function tallyRow(name, { count, failed, retries, p50Ms, p95Ms, usage }) {
  return [
    name,
    formatCount(count),
    h(failed > 0 ? "span.failure" : "span.muted", formatCount(failed)),
    h(retries > 0 ? "span" : "span.muted", formatCount(retries)),
    p50Ms !== undefined && formatDuration(p50Ms),
    p95Ms !== undefined && formatDuration(p95Ms),
    h("span.muted", formatUsage(usage)),
  ];
}

/** @param {Stats["flows"][number]} flowStats */
function flowCard({ flow, total, steps }) {
  const totalRow = tallyRow(h("a", { href: executionListHref({ flow }) }, "Whole executions"), total);
  const stepRows = steps.map(([name, tally]) => tallyRow(h("code", name), tally));
  return tableCard(flow, HEADINGS, [totalRow, ...stepRows]);
}

/** @param {PageContext} context */
export function statsPage({ signal }) {
  return reportPage("Stats", signal, (stats) => {
    if (!stats) return h("p.empty", "Reading the logs…");
    if (stats.flows.length === 0) return h("p.empty", "No execution started in this period.");
    return h("div.stack.stats", stats.flows.map(flowCard));
  });
}
