// The page that applies retention and imports exported executions.

/** @import { RetentionReport } from "inspector/api/types.js" */
import { post } from "inspector/api/client.js";
import { jsonObject } from "inspector/api/json.js";
import { cliCommand } from "inspector/ui/command.js";
import { button, field } from "inspector/ui/controls.js";
import { h } from "inspector/ui/dom.js";
import { checkJson } from "inspector/ui/editors.js";
import { formatBytes, formatCount, truncate } from "inspector/ui/format.js";
import { actionForm, confirmAction } from "inspector/ui/forms.js";
import { card, factList, staticTable } from "inspector/ui/layout.js";
import { exactExecutionLink, executionHref } from "inspector/ui/links.js";
import { pill } from "inspector/ui/pills.js";

const OUTCOME_TONES = /** @type {const} */ ({ compacted: "busy", deleted: "bad", kept: "idle" });

/**
 * @param {RetentionReport} report
 * @param {boolean} isDryRun
 */
function retentionReportView({ compacted, deleted, kept, decisions, modules, freedBytes }, isDryRun) {
  const rows = decisions.map(({ executionId, fate: outcome, why }) => {
    const isGone = outcome === "deleted" && !isDryRun;
    return [
      isGone ? h("span.id", executionId) : exactExecutionLink(executionId),
      pill(OUTCOME_TONES[outcome], isDryRun ? `would be ${outcome}` : outcome),
      why && truncate(why, 2000),
    ];
  });
  const hasUnlisted = compacted + deleted + kept > rows.length;
  return h("div.stack", [
    h("h3", isDryRun ? "This was a dry run, so nothing has changed" : "Retention has been applied"),
    factList([
      [isDryRun ? "Logs to compact" : "Logs compacted", formatCount(compacted)],
      [isDryRun ? "Chains to delete" : "Chains deleted", formatCount(deleted)],
      ["Due, but kept", formatCount(kept)],
      [isDryRun ? "Modules to remove" : "Modules removed", formatCount(modules.length)],
      ["Freed", !isDryRun && formatBytes(freedBytes)],
    ]),
    hasUnlisted && h("p.muted", `Only the first ${formatCount(rows.length)} are listed.`),
    rows.length > 0 && staticTable(["Execution", "Outcome", "Reason"], rows),
  ]);
}

/** The card offers a real run only after a dry run. */
function retentionCard() {
  const result = h("div", { role: "status" });
  const dryRunButton = h("button", "Dry run");
  const runButton = button("Run…", openRunDialog, { hidden: true });

  /** @param {{dryRun: boolean}} options */
  async function applyRetention({ dryRun }) {
    result.replaceChildren();
    runButton.hidden = true;
    const report = await post("gc", JSON.stringify({ dryRun }));
    result.replaceChildren(retentionReportView(report, dryRun));
    runButton.hidden = !dryRun;
  }

  function openRunDialog() {
    // A closing dialog returns the focus to where it was, and `runButton` will be hidden by then.
    dryRunButton.focus();
    confirmAction({
      title: "Apply retention?",
      body: [
        h("p", "Retention is worked out again, so this includes whatever has come due since the dry run."),
        h("p", "You cannot undo a deletion."),
        cliCommand("gc", []),
      ],
      submit: h("button.danger", "Apply retention"),
      action: () => applyRetention({ dryRun: false }),
    });
  }

  return card(
    "Retention",
    h("p.muted", [
      "Apply each flow's ",
      h("code", "retention"),
      " now, and remove the modules that nothing uses.",
    ]),
    actionForm(() => applyRetention({ dryRun: true }), h("div.row", dryRunButton, runButton)),
    result,
  );
}

function importCard() {
  const file = h("input", { type: "file", required: true });
  const id = h("input");

  async function importFile() {
    const text = (await file.files?.[0].text()) ?? "";
    checkJson(text, "That file is not JSON");
    const body = jsonObject([
      ["export", text],
      ["id", id.value ? JSON.stringify(id.value) : undefined],
    ]);
    const imported = await post("imports", body);
    location.assign(executionHref(imported.executionId));
  }

  const fields = [field("Export file", file), field("Id here (optional)", id), h("button.primary", "Import")];
  return card(
    "Import",
    h("p.muted", "You can read, compare and fork an imported execution, but it never runs."),
    actionForm(importFile, h("div.row.fields", fields)),
  );
}

export function storagePage() {
  return [h("h1", "Storage"), retentionCard(), importCard()];
}
