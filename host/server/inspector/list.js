// The list of executions, under what needs an operator.

const STATUSES = ["pending", "running", "suspended", "completed", "failed", "cancelled", "continued"];
const REASONS = [
  "gate",
  "in-doubt",
  "blocked",
  "exhausted",
  "paused",
  "message",
  "child",
  "backoff",
  "timer",
];

/** @param {Summary} summary */
function listRow({
  executionId,
  workflowId,
  status,
  startedAt,
  updatedAt,
  waitingOn,
  reason,
  code,
  step,
  forkedFrom,
  imported,
}) {
  const named = waitingOn?.startsWith("__loom_") ? step : (waitingOn ?? step);
  const why = [!TONES[reason ?? ""] && reason && `${reason} `, named && h("code", named), " "];
  return h("tr", [
    h("td", rowControl(executionId, executionLink(exactly(executionId), executionId))),
    h("td", pill(standing(status, reason, waitingOn)), imported && [" ", pill("imported")]),
    h("td", workflowId),
    h(
      "td.muted",
      why,
      code && h("code.failure", clip(code, 100)),
      forkedFrom && h("div", "fork of ", forkPoint(forkedFrom)),
    ),
    h("td.muted", moment(startedAt)),
    h("td.muted", moment(updatedAt)),
  ]);
}

/** @param {Diagnosis} diagnosis */
function diagnosisNotice({ findings, warnings }) {
  const lines = findings.map(({ count: total, flow, why, example, since, filter }) =>
    h("li", [
      h("a", { href: `#/${queryOf(filter)}` }, `${count(total)} × ${flow}`),
      h("span.why", { title: clip(why, 2000) }, clip(why, 300)),
      h("span.muted", executionLink(exactly(example), example), ", ", moment(since)),
    ]),
  );
  const aside = warnings.length > 0 && h("a", { href: "#/tools" }, `Deployment warnings: ${warnings.length}`);
  return notice("bad", "Needs attention", aside, h("ul.findings", lines));
}

/** @param {URLSearchParams} query @param {AbortSignal} signal */
function listPage(query, signal) {
  /** @param {string} name @param {string} label @param {string[]} [choices] */
  function filter(name, label, choices) {
    const value = query.get(name) ?? "";
    /** @type {[string, string][]} */
    const options = [...new Set(["", ...(choices ?? []), value])].map((it) => [
      it,
      it === "true" ? "held" : it || "any",
    ]);
    return field(
      label,
      choices ? select(options, { name, value }) : h("input", { name, value, type: "search" }),
    );
  }
  const rare = Object.entries({ step: "Step", tenant: "Tenant", module: "Module", olderThan: "Older than" });
  const filters = h("form.filters", { role: "search", ariaLabel: "Filters" }, [
    filter("flow", "Flow"),
    filter("status", "Status", STATUSES),
    filter("reason", "Waiting for", REASONS),
    filter("waitingOn", "Gate or topic"),
    filter("code", "Failure code"),
    filter("newerThan", "Started within", ["1h", "1d", "7d"]),
    filter("forkedFrom", "Forked from"),
    filter("held", "Legal hold", ["true"]),
    rare.map(([name, label]) => query.has(name) && filter(name, label)),
  ]);
  let cursor = query.get("cursor") ?? undefined;
  const chosen = () => Object.fromEntries(new FormData(filters));
  filters.oninput = () => {
    cursor = undefined;
    history.replaceState(null, "", `#/${queryOf(chosen())}`);
    list.now();
  };

  const [rows, footer, attention] = [h("tbody"), h("div"), h("div.stack")];
  const [problem, doctorProblem] = [h("p.problem", { role: "alert" }), h("p.problem")];
  const list = loader(signal, problem, async () => {
    const fields = chosen();
    /** @type {Page} */
    const { executions, next } = await get(`executions${queryOf({ ...fields, cursor })}`, signal);
    sync(
      rows,
      executions.map((it) => [keyOf(it), () => listRow(it)]),
    );
    const links = () =>
      h("div.pager.row.end", [
        cursor && h("a", { href: `#/${queryOf(fields)}` }, "Newest"),
        next && h("a", { href: `#/${queryOf({ ...fields, cursor: next })}` }, "Older"),
      ]);
    sync(footer, [
      executions.length === 0 && ["none", () => h("p.empty", "No executions match.")],
      !!(cursor || next) && [keyOf(fields, cursor, next), links],
    ]);
    list.soon(2000);
  });
  const doctor = loader(signal, doctorProblem, async () => {
    /** @type {Diagnosis} */
    const diagnosis = await get("doctor", signal);
    sync(attention, [diagnosis.findings.length > 0 && [keyOf(diagnosis), () => diagnosisNotice(diagnosis)]]);
    doctor.soon(15_000);
  });
  list.now();
  if (may("operate")) doctor.now();

  const id = h("input", {
    required: true,
    placeholder: "Open by id",
    ariaLabel: "Open by id",
    ariaKeyShortcuts: "/",
  });
  const open = actionForm(() => location.assign(executionHref(id.value)), id);
  const headings = ["Execution", "Status", "Flow", "Detail", "Started", "Updated"];
  return [
    h("div.title.row", h("h1.grow", "Executions"), open),
    doctorProblem,
    attention,
    h("section.card.flush", { ariaLabel: "Executions" }, filters, problem, table(headings, rows), footer),
  ];
}
