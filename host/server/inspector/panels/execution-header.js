// The top of the execution page: the title, the status, the main facts and the buttons. It always describes
// the latest state, even while the rest of the page shows a past state.

/** @import { ExecutionState } from "inspector/api/types.js" */
import { postToExecution } from "inspector/api/client.js";
import { splitId } from "inspector/api/ids.js";
import { isAllowed } from "inspector/api/session.js";
import { displayStatus, hasEnded } from "inspector/api/status.js";
import { logActions } from "inspector/panels/log-actions.js";
import { cliCommand } from "inspector/ui/command.js";
import { button, field } from "inspector/ui/controls.js";
import { h, setText } from "inspector/ui/dom.js";
import { formatCount, formatDuration, formatUsage, truncate } from "inspector/ui/format.js";
import { confirmAction, showToast } from "inspector/ui/forms.js";
import { factList } from "inspector/ui/layout.js";
import {
  exactExecutionLink,
  executionLink,
  executionListHref,
  shortFingerprint,
} from "inspector/ui/links.js";
import { statusPill } from "inspector/ui/pills.js";
import { keyed, keyOf, syncChildren } from "inspector/ui/sync.js";
import { relativeTime } from "inspector/ui/time.js";

/** @param {string} id */
function openCancelDialog(id) {
  const { chain } = splitId(id);
  const reason = h("input");
  const force = h("input", { type: "checkbox" });
  confirmAction({
    title: `Cancel ${chain}?`,
    body: [
      h(
        "p",
        "The flow is told of the cancellation, and may undo its work. You cannot withdraw a cancellation.",
      ),
      field("Reason (optional)", reason),
      h("label.row", force, "Stop it at once, with no cleanup"),
      cliCommand("cancel", [chain]),
    ],
    submit: h("button.danger", "Cancel execution"),
    async action() {
      const body = JSON.stringify({ force: force.checked, reason: reason.value || undefined });
      await postToExecution(id, "cancel", body);
      showToast("The execution is being cancelled.");
    },
  });
}

/**
 * Links each attribute to the list of the executions that have it too.
 * @param {ExecutionState} state
 */
function attributeLinks({ attributes = "{}", tenant }) {
  const links = Object.entries(JSON.parse(attributes)).map(([name, value]) => {
    const href = executionListHref({ attributes: JSON.stringify({ [name]: value }), tenant });
    return h("div", h("a", { href }, `${name}=${truncate(value, 100)}`));
  });
  return links.length > 0 && links;
}

/** @param {ExecutionState} state */
function executionFacts(state) {
  const { workflowId: flow, codeFingerprint: module, parent, compactedThrough } = state;
  const { chain, generation } = splitId(state.executionId);
  const isEnded = hasEnded(state.status);
  return factList([
    ["Flow", h("a", { href: executionListHref({ flow }) }, flow)],
    ["Started", relativeTime(state.startedAt)],
    ["Took", isEnded && formatDuration(state.updatedAt - state.startedAt)],
    ["Owner", state.owner],
    ["Tenant", state.tenant],
    ["Attributes", attributeLinks(state)],
    ["Usage", formatUsage(state.usage)],
    ["Module", h("a", { href: executionListHref({ module }) }, shortFingerprint(module))],
    // An imported execution's parent belongs to another data folder, so it gets no link.
    ["Parent", parent && (state.imported ? parent : exactExecutionLink(parent))],
    ["Continues", !!generation && executionLink(`${chain}~${generation - 1}`)],
    ["Successor", state.successor && executionLink(state.successor)],
    ["Compacted", !!compactedThrough && `through event ${formatCount(compactedThrough)}`],
    ["Being cancelled", !isEnded && truncate(state.cancelReason ?? "", 500)],
  ]);
}

/**
 * Returns the labels that follow the status.
 * @param {ExecutionState} state
 */
function logLabels({ imported, hold, sealed, erased }) {
  const labels = [];
  if (imported) labels.push("imported");
  if (hold) labels.push("held");
  if (sealed) labels.push(erased ? "erased" : "sealed");
  return labels;
}

/**
 * @param {object} options
 * @param {string} options.id The title until the first state arrives.
 * @param {HTMLElement} options.connectionIndicator
 * @param {() => number} options.shownSequence Returns the event whose state the page shows.
 * @param {() => void} options.reload Reads the latest state again.
 */
export function createExecutionHeader({ id, connectionIndicator, shownSequence, reload }) {
  const title = h("h1.id", id);
  const pills = h("div.row");
  const cancelSlot = h("div.row");
  const factsSlot = h("div");
  const actionsSlot = h("div");
  const titleRow = h("div.title.row", title, pills, connectionIndicator, h("span.grow"), cancelSlot);

  /** @param {ExecutionState} state */
  function update(state) {
    const { executionId, status, suspendedOn } = state;
    const statusLabel = displayStatus(status, suspendedOn?.reason, suspendedOn?.on);
    document.title = `${executionId} · ${statusLabel} · Loom`;
    setText(title, executionId);

    const labels = [statusLabel, ...logLabels(state)];
    const pillItems = labels.map((label) => keyed(label, () => statusPill(label)));
    syncChildren(pills, pillItems);

    const canCancel = isAllowed("cancel") && !state.imported && !hasEnded(status);
    const cancelButton = () => button("Cancel…", () => openCancelDialog(executionId));
    syncChildren(cancelSlot, [canCancel && keyed("cancel", cancelButton)]);

    const { usage, codeFingerprint, cancelReason, compactedThrough, attributes } = state;
    const factsKey = keyOf(
      executionId,
      status,
      usage,
      codeFingerprint,
      cancelReason,
      compactedThrough,
      attributes,
    );
    syncChildren(factsSlot, [keyed(factsKey, () => executionFacts(state))]);

    const actionsKey = keyOf(executionId, hasEnded(status), !!state.hold);
    syncChildren(actionsSlot, [keyed(actionsKey, () => logActions(state, shownSequence, reload))]);
  }

  return { element: h("div.stack", titleRow, factsSlot, actionsSlot), update };
}
