// The page that lists executions. Above the list, an operator also sees which executions are stuck.

/** @import { Diagnosis, ExecutionList, ExecutionSummary } from "inspector/api/types.js" */
/** @import { PageContext } from "inspector/pages/types.js" */
/** @import { SelectOption } from "inspector/ui/controls.js" */
import { get } from "inspector/api/client.js";
import { queryString } from "inspector/api/paths.js";
import { isAllowed } from "inspector/api/session.js";
import { needsOperator } from "inspector/api/status.js";
import { field, select } from "inspector/ui/controls.js";
import { h } from "inspector/ui/dom.js";
import { errorBox } from "inspector/ui/errors.js";
import { formatCount, truncate } from "inspector/ui/format.js";
import { actionForm } from "inspector/ui/forms.js";
import { flushCard, notice, table } from "inspector/ui/layout.js";
import { exactExecutionLink, executionHref, executionListHref, positionLink } from "inspector/ui/links.js";
import { createLoader } from "inspector/ui/loader.js";
import { statusPill, summaryPill } from "inspector/ui/pills.js";
import { keyed, keyOf, rowControl, syncChildren } from "inspector/ui/sync.js";
import { relativeTime } from "inspector/ui/time.js";

const LIST_REFRESH_MS = 2000;
const DIAGNOSIS_REFRESH_MS = 15_000;

const STATUSES = ["pending", "running", "suspended", "completed", "failed", "cancelled", "continued"];
const WAIT_REASONS = [
  "gate",
  "in-doubt",
  "blocked",
  "exhausted",
  "paused",
  "queued",
  "delayed",
  "message",
  "request",
  "worker",
  "call",
  "child",
  "backoff",
  "timer",
];

/**
 * @typedef {object} Filter
 * @property {string} name The filter's name in the API and in the page's address.
 * @property {string} label
 * @property {SelectOption[]} [options] A filter without options takes any text.
 * @property {boolean} [isRare] A rare filter gets a field only if the address uses it.
 */

/** @param {string} value */
function plainOption(value) {
  return { value, label: value };
}

/** @type {Filter[]} */
const FILTERS = [
  { name: "flow", label: "Flow" },
  { name: "status", label: "Status", options: STATUSES.map(plainOption) },
  { name: "reason", label: "Waiting for", options: WAIT_REASONS.map(plainOption) },
  { name: "waitingOn", label: "Gate or topic" },
  { name: "code", label: "Failure code" },
  { name: "newerThan", label: "Started within", options: ["1h", "1d", "7d"].map(plainOption) },
  { name: "forkedFrom", label: "Forked from" },
  { name: "held", label: "Legal hold", options: [{ value: "true", label: "held" }] },
  { name: "attributes", label: "Attributes, as JSON", isRare: true },
  { name: "idPrefix", label: "Id begins with", isRare: true },
  { name: "since", label: "Started at or after", isRare: true },
  { name: "until", label: "Started before", isRare: true },
  { name: "step", label: "Step", isRare: true },
  { name: "tenant", label: "Tenant", isRare: true },
  { name: "module", label: "Module", isRare: true },
  { name: "olderThan", label: "Older than", isRare: true },
];

/**
 * @param {Filter} filter
 * @param {string} value
 */
function filterField({ name, label, options }, value) {
  if (!options) return field(label, h("input", { name, value, type: "search" }));
  const allOptions = [{ value: "", label: "any" }, ...options];
  // The address may hold a value that the menu does not offer, such as `newerThan=3h`.
  if (!allOptions.some((option) => option.value === value)) allOptions.push(plainOption(value));
  return field(label, select(allOptions, { name, value }));
}

/** @param {URLSearchParams} query */
function filterForm(query) {
  const shown = FILTERS.filter((filter) => !filter.isRare || query.has(filter.name));
  const fields = shown.map((filter) => filterField(filter, query.get(filter.name) ?? ""));
  return h("form.filters", { role: "search", ariaLabel: "Filters" }, fields);
}

/**
 * Says what an execution waits on or why it failed, and where it was forked from.
 * @param {ExecutionSummary} execution
 */
function detailCell({ waitingOn, reason, code, step, forkedFrom }) {
  // A name that starts with `__loom_` is internal to the host, and would mean nothing to the user.
  const name = waitingOn?.startsWith("__loom_") ? step : (waitingOn ?? step);
  return h("td.muted", [
    // The status column shows the reasons that need an operator.
    reason && !needsOperator(reason) && `${reason} `,
    name && h("code", name),
    " ",
    code && h("code.failure", truncate(code, 100)),
    forkedFrom && h("div", "fork of ", positionLink(forkedFrom)),
  ]);
}

/** @param {ExecutionSummary} execution */
function executionRow(execution) {
  return h("tr", [
    h("td", rowControl(execution.executionId, exactExecutionLink(execution.executionId))),
    h("td", summaryPill(execution), execution.imported && [" ", statusPill("imported")]),
    h("td", execution.workflowId),
    detailCell(execution),
    h("td.muted", relativeTime(execution.startedAt)),
    h("td.muted", relativeTime(execution.updatedAt)),
  ]);
}

/**
 * @param {object} filters
 * @param {string | undefined} cursor The cursor of this page of the list.
 * @param {string | undefined} nextCursor
 */
function pageLinks(filters, cursor, nextCursor) {
  return h("div.pager.row.end", [
    cursor && h("a", { href: executionListHref(filters) }, "Newest"),
    nextCursor && h("a", { href: executionListHref({ ...filters, cursor: nextCursor }) }, "Older"),
  ]);
}

/** @param {PageContext} context */
function executionTable({ query, signal }) {
  let cursor = query.get("cursor") ?? undefined;

  const form = filterForm(query);
  const rows = h("tbody");
  const footer = h("div");
  const errors = errorBox();
  const loader = createLoader(signal, errors, loadExecutions);
  const readFilters = () => Object.fromEntries(new FormData(form));

  async function loadExecutions() {
    const filters = readFilters();
    /** @type {ExecutionList} */
    const { executions, next } = await get(`executions${queryString({ ...filters, cursor })}`, signal);
    const items = executions.map((execution) => keyed(keyOf(execution), () => executionRow(execution)));
    syncChildren(rows, items);
    const hasOtherPages = Boolean(cursor || next);
    syncChildren(footer, [
      executions.length === 0 && keyed("none", () => h("p.empty", "No executions match.")),
      hasOtherPages && keyed(keyOf(filters, cursor, next), () => pageLinks(filters, cursor, next)),
    ]);
    loader.loadSoon(LIST_REFRESH_MS);
  }

  form.oninput = () => {
    cursor = undefined;
    history.replaceState(null, "", executionListHref(readFilters()));
    loader.loadNow();
  };
  loader.loadNow();
  const headings = ["Execution", "Status", "Flow", "Detail", "Started", "Updated"];
  return flushCard("Executions", form, errors, table(headings, rows), footer);
}

/** @param {Diagnosis} diagnosis */
function diagnosisNotice({ findings, warnings }) {
  const lines = findings.map(({ count, flow, why, example, since, filter }) =>
    h("li", [
      h("a", { href: executionListHref(filter) }, `${formatCount(count)} × ${flow}`),
      h("span.finding-cause", { title: truncate(why, 2000) }, truncate(why, 300)),
      h("span.muted", exactExecutionLink(example), ", ", relativeTime(since)),
    ]),
  );
  const aside = warnings.length > 0 && h("a", { href: "#/tools" }, `Deployment warnings: ${warnings.length}`);
  return notice({ tone: "bad", title: "Needs attention", aside }, h("ul.findings", lines));
}

/**
 * Returns the elements that show what `loom doctor` finds. They stay empty unless the user is an operator.
 * @param {AbortSignal} signal
 */
function diagnosisElements(signal) {
  const errors = h("p.error");
  const notices = h("div.stack");
  const loader = createLoader(signal, errors, async () => {
    /** @type {Diagnosis} */
    const diagnosis = await get("doctor", signal);
    const hasFindings = diagnosis.findings.length > 0;
    syncChildren(notices, [hasFindings && keyed(keyOf(diagnosis), () => diagnosisNotice(diagnosis))]);
    loader.loadSoon(DIAGNOSIS_REFRESH_MS);
  });
  if (isAllowed("operate")) loader.loadNow();
  return [errors, notices];
}

function openByIdForm() {
  const id = h("input", {
    required: true,
    placeholder: "Open by id",
    ariaLabel: "Open by id",
    ariaKeyShortcuts: "/",
  });
  return actionForm(() => location.assign(executionHref(id.value)), id);
}

/** @param {PageContext} context */
export function executionListPage(context) {
  const title = h("div.title.row", h("h1.grow", "Executions"), openByIdForm());
  const executions = executionTable(context);
  return [title, ...diagnosisElements(context.signal), executions];
}
