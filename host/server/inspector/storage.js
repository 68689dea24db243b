// Applying retention, and importing an export.

/** @param {Collection} collection @param {boolean} isDryRun */
function collectionView({ compacted, deleted, kept, decisions, modules, freedBytes }, isDryRun) {
  const tones = { compacted: "busy", deleted: "bad", kept: "idle" };
  const rows = decisions.map(({ executionId: id, fate, why }) => [
    fate === "deleted" && !isDryRun ? h("span.id", id) : executionLink(exactly(id), id),
    h(`span.pill.${tones[fate]}`, isDryRun ? `would be ${fate}` : fate),
    why && clip(why, 2000),
  ]);
  return [
    h("h3", isDryRun ? "A dry run: nothing has changed" : "Retention has been applied"),
    facts([
      [isDryRun ? "Logs to compact" : "Logs compacted", count(compacted)],
      [isDryRun ? "Chains to delete" : "Chains deleted", count(deleted)],
      ["Due, but kept", count(kept)],
      [isDryRun ? "Modules to remove" : "Modules removed", count(modules.length)],
      ["Freed", !isDryRun && (usageText({ bytes: freedBytes }) || "0 B")],
    ]),
    compacted + deleted + kept > rows.length &&
      h("p.muted", `Only the first ${count(rows.length)} are listed.`),
    rows.length > 0 && tableOf(["Execution", "Fate", "Why"], rows),
  ];
}

function retentionCard() {
  const [result, preview] = [h("div", { role: "status" }), h("button", "Dry run")];
  const run = button("Run…", askToRun, { hidden: true });
  /** @param {boolean} dryRun */
  async function collect(dryRun) {
    result.replaceChildren();
    run.hidden = true;
    const collection = await post("gc", JSON.stringify({ dryRun }));
    result.replaceChildren(h("div.stack", collectionView(collection, dryRun)));
    run.hidden = !dryRun;
  }
  function askToRun() {
    // The dialog gives the focus back to where it was, and this button will be hidden.
    preview.focus();
    const body = [
      h("p", "It decides afresh, so it also takes whatever has come due since the dry run."),
      h("p", "A deletion cannot be taken back."),
      command("gc", []),
    ];
    confirmThen("Apply retention?", body, h("button.danger", "Apply retention"), () => collect(false));
  }
  return card(
    "Retention",
    h(
      "p.muted",
      "Applies each flow's ",
      h("code", "retention"),
      " now, and removes modules that nothing pins.",
    ),
    actionForm(() => collect(true), h("div.row", preview, run)),
    result,
  );
}

function importCard() {
  const [file, id] = [h("input", { type: "file", required: true }), h("input")];
  async function store() {
    const text = (await file.files?.[0].text()) ?? "";
    try {
      JSON.parse(text);
    } catch (error) {
      throw new Error(`That file is not JSON: ${messageOf(error)}`, { cause: error });
    }
    const body = objectOf([
      ["export", text],
      ["id", id.value ? JSON.stringify(id.value) : undefined],
    ]);
    location.assign(executionHref((await post("imports", body)).executionId));
  }
  const fields = [field("Export file", file), field("Id here (optional)", id), h("button.primary", "Import")];
  return card(
    "Import",
    h("p.muted", "An import can be read, compared and forked, but it never runs."),
    actionForm(store, h("div.row.fields", fields)),
  );
}

function storagePage() {
  return [h("h1", "Storage"), retentionCard(), importCard()];
}
