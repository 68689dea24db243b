// What an operator can do with an execution's log: fork, migrate, compact, hold, export and delete it.
//
// The functions here call `reload` after a change that the event stream may not report.

/** @import { ExecutionState, Migration } from "inspector/api/types.js" */
import { postToExecution, request } from "inspector/api/client.js";
import { exactId, splitId } from "inspector/api/ids.js";
import { executionPath } from "inspector/api/paths.js";
import { isAllowed } from "inspector/api/session.js";
import { hasEnded } from "inspector/api/status.js";
import { cliCommand } from "inspector/ui/command.js";
import { button, field } from "inspector/ui/controls.js";
import { h } from "inspector/ui/dom.js";
import { download } from "inspector/ui/download.js";
import { errorMessage, messageBlock } from "inspector/ui/errors.js";
import { formatCount, pluralize } from "inspector/ui/format.js";
import { actionForm, confirmAction, showToast } from "inspector/ui/forms.js";
import { factList } from "inspector/ui/layout.js";
import { compareHref, executionHref, executionListHref, shortFingerprint } from "inspector/ui/links.js";

const NOTHING_TO_MIGRATE = "It already runs what is deployed.";

/**
 * @param {string} id
 * @param {number} sequence The event that the dialog suggests.
 */
function openForkDialog(id, sequence) {
  const lastEvent = h("input", { type: "number", min: 0, required: true, value: sequence });
  const forkId = h("input");
  const branch = h("input");
  confirmAction({
    title: `Fork ${id}?`,
    body: [
      h("p", "A fork is a new execution. It starts with a copy of this log, and runs from there at once."),
      h("p.caution.wait", [
        h("strong", "A fork's steps have real effects. "),
        "A payment or an email that comes after this event happens again, under a new idempotency key.",
      ]),
      field("Last event to copy", lastEvent),
      field("Id of the fork (optional)", forkId),
      field("New branch for the fork (optional)", branch),
    ],
    submit: h("button.primary", "Fork and run"),
    async action() {
      const body = JSON.stringify({
        at: lastEvent.valueAsNumber,
        forkId: forkId.value || undefined,
        branch: branch.value || undefined,
      });
      const fork = await postToExecution(exactId(id), "fork", body);
      location.assign(executionHref(fork.executionId));
    },
  });
}

/**
 * The dialog starts a dry run, and offers the migration only if the dry run passes.
 * @param {string} id
 * @param {() => void} reload
 */
async function openMigrateDialog(id, reload) {
  const result = h("div.stack", { role: "status" }, h("p.muted", "Replaying the log on the deployed code…"));
  const submit = h("button.primary", { hidden: true }, "Migrate");
  confirmAction({
    title: `Migrate ${id}?`,
    body: result,
    submit,
    async action() {
      /** @type {Migration} */
      const { from, to } = await postToExecution(id, "migrate", "{}");
      showToast(from === to ? NOTHING_TO_MIGRATE : "The execution has migrated.");
      reload();
    },
  });

  try {
    /** @type {Migration} */
    const { from, to } = await postToExecution(id, "migrate", JSON.stringify({ dryRun: true }));
    if (from === to) {
      result.replaceChildren(h("p", NOTHING_TO_MIGRATE));
      return;
    }
    result.replaceChildren(
      h("p", "The deployed code replays this log. That proves only that the code matches the events so far."),
      factList([
        ["From", shortFingerprint(from)],
        ["To", shortFingerprint(to)],
      ]),
    );
    submit.hidden = false;
  } catch (error) {
    const cause = messageBlock(errorMessage(error));
    cause.classList.add("failure");
    result.replaceChildren(h("p", "The dry run failed, and nothing has changed."), cause);
  }
}

/**
 * @param {string} id
 * @param {() => void} reload
 */
function openCompactDialog(id, reload) {
  confirmAction({
    title: `Compact ${id}?`,
    body: [
      h("p", "The events move to an archive, where you can still read them. The flow sees no difference."),
      h("p", "You can then no longer fork this execution at an earlier event."),
      cliCommand("compact", [exactId(id)]),
    ],
    submit: h("button.primary", "Compact"),
    async action() {
      const { through, archived } = await postToExecution(exactId(id), "compact", "{}");
      if (archived) showToast(`The log is compacted through event ${formatCount(through)}.`);
      else showToast("There was nothing to compact.");
      reload();
    },
  });
}

/**
 * @param {string} id
 * @param {() => void} reload
 */
function openHoldDialog(id, reload) {
  const reason = h("input", { required: true });
  confirmAction({
    title: `Place a legal hold on ${id}?`,
    body: [
      h("p", [
        "The hold covers this execution's family: its root execution and all of the root's descendants. ",
        "None of their logs is compacted or deleted until the hold is lifted.",
      ]),
      field("Reason", reason),
    ],
    submit: h("button.primary", "Place hold"),
    async action() {
      await postToExecution(id, "hold", JSON.stringify({ reason: reason.value }));
      reload();
    },
  });
}

/**
 * @param {string} id
 * @param {() => void} reload
 */
function openLiftHoldDialog(id, reload) {
  confirmAction({
    title: `Lift the legal hold on ${id}?`,
    body: h("p", "An operator or retention can then compact or delete any log in this execution's family."),
    submit: h("button.danger", "Lift hold"),
    async action() {
      await postToExecution(id, "hold", JSON.stringify({ release: true }));
      reload();
    },
  });
}

/** @param {string} id */
function openDeleteDialog(id) {
  const { chain } = splitId(id);
  confirmAction({
    title: `Delete ${chain}?`,
    body: [
      h("p", "This deletes every execution of this chain, with its descendants. You cannot undo it."),
      h("p", "The id becomes free, so a repeated start request runs the flow again."),
      cliCommand("delete", [chain]),
    ],
    submit: h("button.danger", "Delete for good"),
    async action() {
      const { executions } = await postToExecution(exactId(id), "delete", "{}");
      showToast(`Deleted ${pluralize(executions, "execution")}.`);
      location.assign(executionListHref());
    },
  });
}

/**
 * Saves the server's response without parsing it, so every digit survives.
 * @param {string} id
 */
async function downloadExport(id) {
  const response = await request(`${executionPath(exactId(id))}/export`);
  download(`${id}.json`, await response.blob());
}

/**
 * Makes the row of buttons.
 * @param {ExecutionState} state The latest state.
 * @param {() => number} shownSequence Returns the event whose state the page shows.
 * @param {() => void} reload
 */
export function logActions({ executionId: id, status, imported, hold }, shownSequence, reload) {
  const canRun = !imported && !hasEnded(status);
  const buttons = isAllowed("operate") && [
    button("Fork…", () => openForkDialog(id, shownSequence())),
    canRun && button("Migrate…", () => openMigrateDialog(id, reload)),
    !hold && button("Compact…", () => openCompactDialog(id, reload)),
    !hold && button("Hold…", () => openHoldDialog(id, reload)),
    hold && button("Lift hold…", () => openLiftHoldDialog(id, reload)),
    // Export has no dialog to show its error in. It submits the row's form, which shows the error instead.
    h("button", "Export"),
    !hold && !canRun && button("Delete…", () => openDeleteDialog(id)),
  ];
  const compare = h("a", { href: compareHref(exactId(id)) }, "Compare with another");
  return actionForm(() => downloadExport(id), h("div.row.small", buttons, compare));
}
