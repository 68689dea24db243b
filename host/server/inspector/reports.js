// What each tool may reach and was refused, and the figures of each flow's steps.

/**
 * A page about the executions of a recent period. It is read only on demand, as that reads their logs.
 * @param {string} title @param {AbortSignal} signal @param {(figures: Figures | undefined, reload: () => void) => Promise<Child> | Child} render
 */
function reportPage(title, signal, render) {
  const [body, problem] = [h("div"), h("p.problem", { role: "alert" })];
  const periods = Object.entries({ "1h": "Last hour", "1d": "Last day", "7d": "Last week" });
  const period = select(periods, { value: "1d", ariaLabel: "Period", onchange: () => load.now() });
  const load = loader(signal, problem, async () => {
    // What needs no figures, such as a pause to lift, must not wait for them.
    body.replaceChildren(h("div.stack", await render(undefined, load.now)));
    /** @type {Figures} */
    const figures = await get(`stats${queryOf({ newerThan: period.value })}`, signal);
    const note = figures.truncated && h("p.muted", "There was too much to read, so the oldest are left out.");
    body.replaceChildren(h("div.stack", note, await render(figures, load.now)));
  });
  load.now();
  return [h("div.title.row", h("h1.grow", title), period, button("Refresh", load.now)), problem, body];
}

/** @param {string} title @param {string[]} headings @param {Child[][]} rows */
function tableCard(title, headings, rows) {
  return (
    rows.length > 0 && h("section.card.flush", { ariaLabel: title }, h("h2", title), tableOf(headings, rows))
  );
}

/** @param {Deployment["pauses"]} pauses @param {() => void} reload */
function pausesNotice({ all, flows, tools }, reload) {
  /** @param {string} label @param {object} scope */
  function line(label, scope) {
    const lift = () => post("pauses", JSON.stringify({ paused: false, ...scope })).then(reload);
    return actionForm(lift, h("div.row", h("span.grow", label), h("button", "Unpause")));
  }
  const lines = [
    ...(all ? [line("Everything. Unpausing lifts every pause.", {})] : []),
    ...flows.map((flow) => line(`The flow ${flow}`, { flow })),
    ...tools.map((tool) => line(`The tool ${tool}`, { tool })),
  ];
  return lines.length > 0 && notice("wait", "Paused", "", lines);
}

/** @param {Deployment} deployment @param {Figures["denials"]} denials @param {() => void} reload */
function deploymentCards({ registered, reach, pauses }, denials, reload) {
  const lines = (/** @type {string[]} */ all) => all.map((line) => h("div", h("code", line)));
  const tools = reach.tools.map(({ name, effects, reaches }) => {
    const refused = denials.reduce((sum, it) => sum + (it.tool === name ? it.count : 0), 0);
    return [
      h("code", name),
      effects ? h("span.pill.wait", "has effects") : h("span.pill.idle", "pure"),
      reaches.length > 0 ? lines(reaches) : h("span.muted", "nothing"),
      refused > 0 && h("span.pill.bad", `${count(refused)} denied`),
    ];
  });
  const flows = reach.flows.map(({ name, tools, children }) => [name, tools.join(", "), children.join(", ")]);
  const schedules = registered.schedules.map((it) => [
    it.name,
    it.flow,
    h("code", it.cron),
    !!it.next && moment(it.next),
  ]);
  const webhooks = registered.webhooks.map((name) => [h("code", `/webhooks/${name}`)]);
  return {
    above: [
      pausesNotice(pauses, reload),
      reach.warnings.length > 0 && notice("wait", "Warnings", "", h("div", lines(reach.warnings))),
      tableCard("Grants", ["Tool", "Kind", "May reach", "Denials"], tools),
    ],
    below: [
      tableCard("Flows", ["Flow", "May call", "May spawn"], flows),
      tableCard("Schedules", ["Schedule", "Flow", "Cron", "Next"], schedules),
      tableCard("Webhooks", ["Path"], webhooks),
      h("p.muted", `Deployment ${registered.version}`),
    ],
  };
}

/** @param {AbortSignal} signal */
function toolsPage(signal) {
  return reportPage("Tools", signal, async (figures, reload) => {
    const denials = figures?.denials ?? [];
    const rows = denials.map((it) => [
      h("code", it.tool),
      clip(it.message, 2000),
      count(it.count),
      executionLink(exactly(it.example), it.example),
    ]);
    const refused =
      tableCard("Denials", ["Tool", "Why", "Times", "Latest"], rows) ||
      card("Denials", h("p.muted", figures ? "Nothing was denied in this period." : "Reading the logs…"));
    if (!may("operate")) return [refused, h("p.muted", "Grants are shown only to an operator's token.")];
    const { above, below } = deploymentCards(await get("deployment", signal), denials, reload);
    return [above, refused, below];
  });
}

/** @param {AbortSignal} signal */
function statsPage(signal) {
  /** @param {Child} name @param {Tally} tally */
  const line = (name, { count: began, failed, retries, p50Ms, p95Ms, usage }) => [
    name,
    count(began),
    h(failed ? "span.failure" : "span.muted", count(failed)),
    h(retries ? "span" : "span.muted", count(retries)),
    ...[p50Ms, p95Ms].map((ms) => ms !== undefined && duration(ms)),
    h("span.muted", usageText(usage)),
  ];
  const headings = ["Step", "Began", "Failed", "Retries", "Median", "95th percentile", "Usage"];
  return reportPage("Stats", signal, (figures) => {
    if (!figures) return h("p.empty", "Reading the logs…");
    const cards = figures.flows.map(({ flow, total, steps }) => {
      const whole = line(h("a", { href: `#/${queryOf({ flow })}` }, "Whole executions"), total);
      return tableCard(flow, headings, [whole, ...steps.map(([name, it]) => line(h("code", name), it))]);
    });
    return cards.length > 0 ? h("div.stack.figures", cards) : h("p.empty", "Nothing started in this period.");
  });
}
