// The page that shows what each tool may reach and what it was denied. An operator also sees the rest of the
// deployment, and can lift pauses.

/** @import { Deployment, Stats } from "inspector/api/types.js" */
/** @import { PageContext } from "inspector/pages/types.js" */
import { get, post } from "inspector/api/client.js";
import { isAllowed } from "inspector/api/session.js";
import { reportPage } from "inspector/pages/report.js";
import { h } from "inspector/ui/dom.js";
import { formatCount, truncate } from "inspector/ui/format.js";
import { actionForm } from "inspector/ui/forms.js";
import { card, notice, tableCard } from "inspector/ui/layout.js";
import { exactExecutionLink } from "inspector/ui/links.js";
import { pill } from "inspector/ui/pills.js";
import { relativeTime } from "inspector/ui/time.js";

/** @param {string[]} lines */
function codeLines(lines) {
  return lines.map((line) => h("div", h("code", line)));
}

/**
 * @param {Deployment} deployment
 * @param {() => void} reload
 */
function pausesNotice({ pauses }, reload) {
  /**
   * @param {string} label
   * @param {{flow?: string, tool?: string}} scope
   */
  function unpauseForm(label, scope) {
    async function unpause() {
      await post("pauses", JSON.stringify({ paused: false, ...scope }));
      reload();
    }
    return actionForm(unpause, h("div.row", h("span.grow", label), h("button", "Unpause")));
  }

  const forms = [];
  if (pauses.all) forms.push(unpauseForm("Everything is paused. Unpausing lifts every pause.", {}));
  for (const flow of pauses.flows) forms.push(unpauseForm(`The flow ${flow}`, { flow }));
  for (const tool of pauses.tools) forms.push(unpauseForm(`The tool ${tool}`, { tool }));
  return forms.length > 0 && notice({ tone: "wait", title: "Paused" }, forms);
}

/** @param {Deployment} deployment */
function warningsNotice({ reach: { warnings } }) {
  return warnings.length > 0 && notice({ tone: "wait", title: "Warnings" }, h("div", codeLines(warnings)));
}

/**
 * @param {Deployment} deployment
 * @param {Stats["denials"]} denials
 */
function grantsCard({ reach }, denials) {
  const rows = reach.tools.map(({ name, effects, reaches }) => {
    let deniedCount = 0;
    for (const denial of denials) {
      if (denial.tool === name) deniedCount += denial.count;
    }
    return [
      h("code", name),
      effects ? pill("wait", "has effects") : pill("idle", "pure"),
      reaches.length > 0 ? codeLines(reaches) : h("span.muted", "nothing"),
      deniedCount > 0 && pill("bad", `${formatCount(deniedCount)} denied`),
    ];
  });
  return tableCard("Grants", ["Tool", "Kind", "May reach", "Denials"], rows);
}

/** @param {Stats | undefined} stats */
function denialsCard(stats) {
  if (!stats) return card("Denials", h("p.muted", "Reading the logs…"));
  if (stats.denials.length === 0) return card("Denials", h("p.muted", "Nothing was denied in this period."));
  const rows = stats.denials.map(({ tool, message, count, example }) => [
    h("code", tool),
    truncate(message, 2000),
    formatCount(count),
    exactExecutionLink(example),
  ]);
  return tableCard("Denials", ["Tool", "Reason", "Count", "Latest"], rows);
}

/** @param {Deployment} deployment */
function flowsCard({ reach }) {
  const rows = reach.flows.map(({ name, tools, children }) => [name, tools.join(", "), children.join(", ")]);
  return tableCard("Flows", ["Flow", "May call", "May spawn"], rows);
}

/** @param {Deployment} deployment */
function schedulesCard({ registered }) {
  const rows = registered.schedules.map(({ name, flow, cron, next }) => [
    name,
    flow,
    h("code", cron),
    !!next && relativeTime(next),
  ]);
  return tableCard("Schedules", ["Schedule", "Flow", "Cron", "Next"], rows);
}

/** @param {Deployment} deployment */
function webhooksCard({ registered }) {
  const rows = registered.webhooks.map((name) => [h("code", `/webhooks/${name}`)]);
  return tableCard("Webhooks", ["Path"], rows);
}

/** @param {PageContext} context */
export function toolsPage({ signal }) {
  return reportPage("Tools", signal, async (stats, reload) => {
    if (!isAllowed("operate")) {
      return [denialsCard(stats), h("p.muted", "Only an operator can see the grants.")];
    }
    /** @type {Deployment} */
    const deployment = await get("deployment", signal);
    return [
      pausesNotice(deployment, reload),
      warningsNotice(deployment),
      grantsCard(deployment, stats?.denials ?? []),
      denialsCard(stats),
      flowsCard(deployment),
      schedulesCard(deployment),
      webhooksCard(deployment),
      h("p.muted", `Deployment ${deployment.registered.version}`),
    ];
  });
}
