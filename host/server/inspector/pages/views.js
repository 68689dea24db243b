// The page that shows the views across executions, and the status of each projection.

/** @import { ProjectionSummary, ViewSummary } from "inspector/api/types.js" */
/** @import { PageContext } from "inspector/pages/types.js" */
/** @import { Tone } from "inspector/ui/pills.js" */
import { get, post } from "inspector/api/client.js";
import { queryString } from "inspector/api/paths.js";
import { isAllowed } from "inspector/api/session.js";
import { button } from "inspector/ui/controls.js";
import { h } from "inspector/ui/dom.js";
import { errorBox, messageBlock } from "inspector/ui/errors.js";
import { formatCount } from "inspector/ui/format.js";
import { confirmAction, showToast } from "inspector/ui/forms.js";
import { card, factList, tableCard } from "inspector/ui/layout.js";
import { executionListHref } from "inspector/ui/links.js";
import { createLoader } from "inspector/ui/loader.js";
import { pill } from "inspector/ui/pills.js";
import { keyed, keyOf, rowControl, syncChildren } from "inspector/ui/sync.js";
import { viewElement } from "inspector/ui/view.js";

const PROJECTIONS_REFRESH_MS = 2000;

/** @type {Record<ProjectionSummary["status"], Tone>} */
const STATUS_TONES = { live: "good", rebuilding: "busy", "set-aside": "bad" };

/**
 * Shows one view at a time, because each one holds a connection to the server.
 * @param {string[]} names
 * @param {string | null} wanted
 */
function acrossExecutionsCard(names, wanted) {
  if (names.length === 0) return undefined;
  const view = viewElement({});
  const tabs = names.map((name) =>
    button(name, () => {
      history.replaceState(null, "", `#/views${queryString({ name })}`);
      select(name);
    }),
  );
  /** @param {string} name */
  function select(name) {
    view.setAttribute("name", name);
    for (const tab of tabs) tab.ariaPressed = String(tab.textContent === name);
  }
  select(names.find((name) => name === wanted) ?? names[0]);
  return card("Across executions", h("div.tabs.row", tabs), view);
}

/** @param {ViewSummary[]} views */
function perExecutionCard(views) {
  const rows = views.map(({ name, flows }) => [h("code", name), flowLinks(flows)]);
  return tableCard("On the page of each execution", ["View", "Flows"], rows);
}

/** @param {string[]} flows */
function flowLinks(flows) {
  const links = flows.map((flow) => h("a", { href: executionListHref({ flow }) }, flow));
  return h("div.row", links);
}

/**
 * @param {string} name
 * @param {() => void} reload
 */
function confirmRebuild(name, reload) {
  confirmAction({
    title: `Rebuild ${name}?`,
    body: h(
      "p",
      "Loom drops its rows and reads every log again. Its queries and views fail until that is done.",
    ),
    submit: h("button.primary", "Rebuild"),
    async action() {
      await post(`projections/${encodeURIComponent(name)}/rebuild`, "{}");
      showToast(`Rebuilding ${name}.`);
      reload();
    },
  });
}

/**
 * @param {ProjectionSummary} projection
 * @param {() => void} reload
 */
function projectionCard({ name, flows, index, version, rows, status, error }, reload) {
  const rebuild = button("Rebuild…", () => confirmRebuild(name, reload));
  const statusPill = pill(STATUS_TONES[status], status.replace("-", " "));
  const heading = h("div.row.grow", h("h2", "Projection ", h("code", name)), statusPill);
  return h(
    "section.card",
    { ariaLabel: `Projection ${name}` },
    h("header.row.small", heading, isAllowed("operate") && rowControl(name, rebuild)),
    factList([
      ["Rows", formatCount(rows)],
      ["Flows", flowLinks(flows)],
      ["Indexed fields", index.length > 0 && h("code", index.join(", "))],
      ["Version", version],
    ]),
    error && h("div.bad", messageBlock(error)),
  );
}

/** @param {PageContext} context */
export function viewsPage({ query, signal }) {
  const views = h("div.stack");
  const viewErrors = errorBox();
  const viewLoader = createLoader(signal, viewErrors, async () => {
    /** @type {ViewSummary[]} */
    const all = (await get("views", signal)).views;
    const names = all.filter((view) => view.acrossExecutions).map((view) => view.name);
    const cards = [
      acrossExecutionsCard(names, query.get("name")),
      perExecutionCard(all.filter((view) => !view.acrossExecutions)),
      all.length === 0 && h("p.empty", "The manifest declares no views."),
    ];
    views.replaceChildren(h("div.stack", cards));
  });

  const projections = h("div.stack");
  const projectionErrors = errorBox();
  const projectionLoader = createLoader(signal, projectionErrors, async () => {
    /** @type {ProjectionSummary[]} */
    const all = (await get("projections", signal)).projections;
    const cards = all.map((projection) =>
      keyed(keyOf(projection), () => projectionCard(projection, projectionLoader.loadNow)),
    );
    syncChildren(projections, cards);
    projectionLoader.loadSoon(PROJECTIONS_REFRESH_MS);
  });

  viewLoader.loadNow();
  projectionLoader.loadNow();
  return [h("div.title.row", h("h1.grow", "Views")), viewErrors, views, projectionErrors, projections];
}
