// The page that lists, creates, moves and deletes branches.

/** @import { Branch } from "inspector/api/types.js" */
/** @import { PageContext } from "inspector/pages/types.js" */
import { get, post } from "inspector/api/client.js";
import { tenantPrefix } from "inspector/api/ids.js";
import { branchPath } from "inspector/api/paths.js";
import { button, field, unchosenSelect } from "inspector/ui/controls.js";
import { h } from "inspector/ui/dom.js";
import { errorBox } from "inspector/ui/errors.js";
import { actionForm, confirmAction, showToast } from "inspector/ui/forms.js";
import { card, flushCard, table } from "inspector/ui/layout.js";
import { executionLink, positionLink } from "inspector/ui/links.js";
import { createLoader } from "inspector/ui/loader.js";
import { summaryPill } from "inspector/ui/pills.js";
import { keyed, keyOf, rowControl, syncChildren } from "inspector/ui/sync.js";

const REFRESH_MS = 2000;

const MOVE_HINT =
  "If the branch has moved since this dialog opened, nothing changes. " +
  "Moving a branch does not stop the execution that it named before.";

/**
 * Points a branch at the execution `id`, but only if the branch has not moved since the page showed it.
 * @param {Branch} branch
 * @param {string} id
 */
async function moveBranch({ name, execution }, id) {
  /** @type {Branch} */
  const moved = await post(branchPath(name), JSON.stringify({ id, expect: execution.executionId }));
  showToast(`${moved.name} now names ${moved.execution.executionId}.`);
}

/**
 * @param {Branch} source
 * @param {Branch[]} targets The branches that could move to the execution that `source` names.
 * @param {() => void} reload
 */
function openPromoteDialog(source, targets, reload) {
  const { executionId } = source.execution;
  const options = targets.map(({ name, execution }, index) => ({
    value: String(index),
    label: `${name}, which names ${execution.executionId}`,
  }));
  const menu = unchosenSelect(options, { required: true });
  confirmAction({
    title: `Promote ${source.name}?`,
    body: [
      h("p", "The branch that you choose will name ", h("code", executionId), "."),
      field("Branch to move", menu, MOVE_HINT),
    ],
    submit: h("button.primary", "Promote"),
    action: () => moveBranch(targets[Number(menu.value)], executionId).finally(reload),
  });
}

/**
 * @param {Branch} branch
 * @param {() => void} reload
 */
function openMoveDialog(branch, reload) {
  const id = h("input", { required: true });
  confirmAction({
    title: `Move ${branch.name}?`,
    body: [
      h("p", "This branch names ", h("code", branch.execution.executionId), "."),
      field("Execution to name", id, MOVE_HINT),
    ],
    submit: h("button.primary", "Move"),
    action: () => moveBranch(branch, id.value).finally(reload),
  });
}

/**
 * @param {Branch} branch
 * @param {() => void} reload
 */
function openDeleteDialog({ name, execution }, reload) {
  confirmAction({
    title: `Delete the branch ${name}?`,
    body: h("p", [
      "This deletes only the name. ",
      h("code", execution.executionId),
      " stays, but this branch no longer protects it from retention.",
    ]),
    submit: h("button.danger", "Delete branch"),
    action: () => post(`${branchPath(name)}/delete`, "{}").finally(reload),
  });
}

/** @param {() => void} reload */
function newBranchForm(reload) {
  const name = h("input", { required: true });
  const id = h("input", { required: true });

  async function createBranch() {
    // The request that creates a branch also moves an existing branch, if `id` is a fork of the execution
    // that the branch names. So the form first checks that the name is free.
    const prefix = tenantPrefix(id.value);
    const fullName = name.value.startsWith(prefix) ? name.value : prefix + name.value;
    /** @type {Branch[]} */
    const branches = await get("branches");
    if (branches.some((branch) => branch.name === fullName)) {
      throw new Error(`The branch ${fullName} exists. Move it instead.`);
    }
    await post(branchPath(name.value), JSON.stringify({ id: id.value }));
    name.value = "";
    id.value = "";
    reload();
  }

  const submit = h("button.primary", "Create branch");
  return actionForm(createBranch, h("div.row.fields", field("Name", name), field("Execution", id), submit));
}

/** @param {PageContext} context */
export function branchesPage({ signal }) {
  /** @type {Branch[]} */
  let branches = [];

  const rows = h("tbody");
  const footer = h("div");
  const errors = errorBox();
  const loader = createLoader(signal, errors, loadBranches);
  const reload = loader.loadNow;

  /**
   * Returns the other branches of the same tenant. A tenant's branch can name only that tenant's executions.
   * @param {Branch} source
   */
  function promotionTargets({ name, execution }) {
    return branches.filter((other) => other.name !== name && other.execution.tenant === execution.tenant);
  }

  /** @param {Branch} branch */
  function canPromote(branch) {
    return promotionTargets(branch).length > 0;
  }

  /** @param {Branch} branch */
  function branchRow(branch) {
    const { name, execution } = branch;
    const buttons = [
      canPromote(branch) &&
        button("Promote…", () => openPromoteDialog(branch, promotionTargets(branch), reload)),
      button("Move…", () => openMoveDialog(branch, reload)),
      button("Delete…", () => openDeleteDialog(branch, reload)),
    ];
    return h("tr", [
      h("td", h("code", name)),
      h("td", rowControl(name, executionLink(execution.executionId))),
      h("td", summaryPill(execution)),
      h("td", execution.workflowId),
      h("td", execution.forkedFrom && positionLink(execution.forkedFrom)),
      h("td", h("div.row.small.end", buttons)),
    ]);
  }

  /** @param {Branch} branch */
  function rowKey(branch) {
    // The row does not show these two fields, and they keep changing while the execution runs.
    const execution = { ...branch.execution, sequence: 0, updatedAt: 0 };
    return keyOf(branch.name, execution, canPromote(branch));
  }

  async function loadBranches() {
    branches = await get("branches", signal);
    const items = branches.map((branch) => keyed(rowKey(branch), () => branchRow(branch)));
    syncChildren(rows, items);
    syncChildren(footer, [
      branches.length === 0 && keyed("none", () => h("p.empty", "There are no branches.")),
    ]);
    loader.loadSoon(REFRESH_MS);
  }

  loader.loadNow();
  const headings = ["Branch", "Execution", "Status", "Flow", "Forked from", ""];
  return [
    h("h1", "Branches"),
    flushCard("Branches", errors, table(headings, rows), footer),
    card("New branch", newBranchForm(reload)),
  ];
}
