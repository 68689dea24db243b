// Branches: listing, making, moving and deleting them.

/** @param {string} name */
function branchPath(name) {
  if (/^\.\.?$/.test(name)) throw new Error(`A branch may not be called "${name}", which no URL can hold.`);
  return `branches/${encodeURIComponent(name)}`;
}

/** Moves it only if it still names what the page showed. @param {Branch} branch @param {string} id */
async function moveBranch({ name, execution }, id) {
  /** @type {Branch} */
  const moved = await post(branchPath(name), JSON.stringify({ id, expect: execution.executionId }));
  toast(`${moved.name} now names ${moved.execution.executionId}.`);
}

const MOVE_ADVICE = "If it has moved since, nothing changes. The execution that it leaves runs on.";

/** @param {Branch} source @param {Branch[]} targets @param {() => void} reload */
function askToPromote({ name, execution: { executionId } }, targets, reload) {
  /** @type {[string, string][]} */
  const options = targets.map((it, at) => [
    String(at),
    `${it.name}, which names ${it.execution.executionId}`,
  ]);
  const target = select([["", "Choose…"], ...options], { required: true });
  const body = [
    h("p", "The branch that you choose will name ", h("code", executionId), "."),
    field("Branch to move", target, MOVE_ADVICE),
  ];
  confirmThen(`Promote ${name}?`, body, h("button.primary", "Promote"), () =>
    moveBranch(targets[Number(target.value)], executionId).finally(reload),
  );
}

/** @param {Branch} branch @param {() => void} reload */
function askToMove(branch, reload) {
  const id = h("input", { required: true });
  const body = [
    h("p", "It names ", h("code", branch.execution.executionId), "."),
    field("Execution to name", id, MOVE_ADVICE),
  ];
  confirmThen(`Move ${branch.name}?`, body, h("button.primary", "Move"), () =>
    moveBranch(branch, id.value).finally(reload),
  );
}

/** @param {Branch} branch @param {() => void} reload */
function askToDeleteBranch({ name, execution }, reload) {
  const body = h("p", "Only the name goes. ", h("code", execution.executionId), [
    " stays, but this branch no longer keeps retention from deleting it.",
  ]);
  confirmThen(`Delete the branch ${name}?`, body, h("button.danger", "Delete branch"), () =>
    post(`${branchPath(name)}/delete`, "{}").finally(reload),
  );
}

/** @param {() => void} reload */
function newBranchForm(reload) {
  const [name, id] = [h("input", { required: true }), h("input", { required: true })];
  async function make() {
    // With no `expect`, the API would move a branch of that name to a fork of what it names.
    const tenant = /^.*?~~/.exec(id.value)?.[0] ?? "";
    const whole = name.value.startsWith(tenant) ? name.value : tenant + name.value;
    /** @type {Branch[]} */
    const all = await get("branches");
    if (all.some((it) => it.name === whole)) throw new Error(`The branch ${whole} exists. Move it instead.`);
    await post(branchPath(name.value), JSON.stringify({ id: id.value }));
    name.value = id.value = "";
    reload();
  }
  const submit = h("button.primary", "Make branch");
  return actionForm(make, h("div.row.fields", field("Name", name), field("Execution", id), submit));
}

/** @param {AbortSignal} signal */
function branchesPage(signal) {
  const [rows, footer, problem] = [h("tbody"), h("div"), h("p.problem", { role: "alert" })];
  /** What is on show. @type {Branch[]} */
  let branches = [];

  /** A tenant's branch names only that tenant's executions. @param {Branch} branch */
  const peersOf = ({ name, execution }) =>
    branches.filter((it) => it.name !== name && it.execution.tenant === execution.tenant);

  /** @param {Branch} branch */
  function row(branch) {
    const { executionId, workflowId, status, reason, waitingOn, forkedFrom } = branch.execution;
    const buttons = [
      peersOf(branch).length > 0 && button("Promote…", () => askToPromote(branch, peersOf(branch), load.now)),
      button("Move…", () => askToMove(branch, load.now)),
      button("Delete…", () => askToDeleteBranch(branch, load.now)),
    ];
    return h("tr", [
      h("td", h("code", branch.name)),
      h("td", rowControl(branch.name, executionLink(executionId))),
      h("td", pill(standing(status, reason, waitingOn))),
      h("td", workflowId),
      h("td", forkedFrom && forkPoint(forkedFrom)),
      h("td", h("div.row.small.end", buttons)),
    ]);
  }

  const load = loader(signal, problem, async () => {
    branches = await get("branches", signal);
    // A running execution's times and sequence change without the row doing so.
    const key = (/** @type {Branch} */ it) =>
      keyOf(it.name, { ...it.execution, sequence: 0, updatedAt: 0 }, peersOf(it).length > 0);
    sync(
      rows,
      branches.map((it) => [key(it), () => row(it)]),
    );
    sync(footer, [branches.length === 0 && ["none", () => h("p.empty", "There are no branches.")]]);
    load.soon(2000);
  });
  load.now();
  const headings = ["Branch", "Execution", "Status", "Flow", "Forked from", ""];
  return [
    h("h1", "Branches"),
    h("section.card.flush", { ariaLabel: "Branches" }, problem, table(headings, rows), footer),
    card("New branch", newBranchForm(load.now)),
  ];
}
