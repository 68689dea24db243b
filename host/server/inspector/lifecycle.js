// What an operator may do with an execution's log: fork, migrate, compact, hold, export and delete it.

/** @param {string} id @param {number} sequence */
function askToFork(id, sequence) {
  const at = h("input", { type: "number", min: 0, required: true, value: sequence });
  const [forkId, branch] = [h("input"), h("input")];
  const body = [
    h("p", "A fork is a new execution. It begins with a copy of this log, and runs on from there at once."),
    h("p.caution.wait", [
      h("strong", "A fork's steps have real effects. "),
      "A payment or an email that comes after this event happens again, under a new idempotency key.",
    ]),
    field("Last event to copy", at),
    field("Id of the fork (optional)", forkId),
    field("New branch to name it (optional)", branch),
  ];
  confirmThen(`Fork ${id}?`, body, h("button.primary", "Fork and run"), async () => {
    const names = { forkId: forkId.value || undefined, branch: branch.value || undefined };
    const fork = await act(exactly(id), "fork", JSON.stringify({ at: at.valueAsNumber, ...names }));
    location.assign(executionHref(fork.executionId));
  });
}

/** Offers the move only once a dry run has passed. @param {string} id @param {() => void} reload */
async function askToMigrate(id, reload) {
  const verdict = h("div.stack", { role: "status" }, h("p.muted", "Replaying the log on what is deployed…"));
  const submit = h("button.primary", { hidden: true }, "Migrate");
  confirmThen(`Migrate ${id}?`, verdict, submit, async () => {
    /** @type {Migrated} */
    const { from, to } = await act(id, "migrate", "{}");
    toast(from === to ? "It already runs what is deployed." : "It has migrated.");
    reload();
  });
  try {
    /** @type {Migrated} */
    const { from, to } = await act(id, "migrate", '{"dryRun":true}');
    if (from === to) return verdict.replaceChildren(h("p", "It already runs what is deployed."));
    verdict.replaceChildren(
      h("p", "What is deployed replays this log. That proves only that the past fits."),
      facts([
        ["From", moduleName(from)],
        ["To", moduleName(to)],
      ]),
    );
    submit.hidden = false;
  } catch (error) {
    verdict.replaceChildren(
      h("p", "The check did not pass, and nothing has changed."),
      h("pre.message.failure", { tabIndex: 0 }, clip(messageOf(error), 20_000)),
    );
  }
}

/** @param {string} id @param {() => void} reload */
function askToCompact(id, reload) {
  const body = [
    h("p", "Its events move to its archive, where they can still be read. Its flow sees no difference."),
    h("p", "It can then no longer be forked at an earlier event."),
    command("compact", [exactly(id)]),
  ];
  confirmThen(`Compact ${id}?`, body, h("button.primary", "Compact"), async () => {
    const { through, archived } = await act(exactly(id), "compact", "{}");
    toast(archived ? `It is compacted through event ${count(through)}.` : "There was nothing to compact.");
    reload();
  });
}

/** @param {string} id @param {() => void} reload */
function askToHold(id, reload) {
  const reason = h("input", { required: true });
  const body = [
    h("p", "No log of its family is compacted or deleted until the hold is lifted."),
    field("Reason", reason),
  ];
  confirmThen(`Place a legal hold on ${id}?`, body, h("button.primary", "Place hold"), async () => {
    await act(id, "hold", JSON.stringify({ reason: reason.value }));
    reload();
  });
}

/** @param {string} id @param {() => void} reload */
function askToLift(id, reload) {
  const body = h("p", "Every log of its family may then be compacted or deleted, by retention too.");
  confirmThen(`Lift the legal hold on ${id}?`, body, h("button.danger", "Lift hold"), async () => {
    await act(id, "hold", '{"release":true}');
    reload();
  });
}

/** @param {string} id */
function askToDelete(id) {
  const { chain } = splitId(id);
  const body = [
    h("p", "Every execution of this chain is deleted, with its descendants. This cannot be taken back."),
    h("p", "Its id is then free, so a repeated start runs again."),
    command("delete", [chain]),
  ];
  confirmThen(`Delete ${chain}?`, body, h("button.danger", "Delete for good"), async () => {
    const { executions } = await act(exactly(id), "delete", "{}");
    toast(`Deleted ${plural(executions, "execution")}.`);
    location.assign("#/");
  });
}

/** The answer is saved unparsed. @param {string} id */
async function saveExport(id) {
  const response = await request(`${executionPath(exactly(id))}/export`);
  download(`${id}.json`, await response.blob());
}

/**
 * @param {State} state The present.
 * @param {() => number} viewed The sequence on show.
 * @param {() => void} reload
 */
function logActions({ executionId: id, status, imported, hold }, viewed, reload) {
  const isOpen = !imported && !hasEnded(status);
  const buttons = [
    button("Fork…", () => askToFork(id, viewed())),
    isOpen && button("Migrate…", () => askToMigrate(id, reload)),
    !hold && button("Compact…", () => askToCompact(id, reload)),
    button(hold ? "Lift hold…" : "Hold…", () => (hold ? askToLift : askToHold)(id, reload)),
    h("button", "Export"),
    !hold && !isOpen && button("Delete…", () => askToDelete(id)),
  ];
  const compare = h("a", { href: comparisonHref(exactly(id)) }, "Compare with another");
  return actionForm(() => saveExport(id), h("div.row.small", may("operate") && buttons, compare));
}

/** What is so of the log, whatever its flow is doing. @param {State} state @returns {(Keyed | undefined)[]} */
function logNotices({ imported, hold, erased, warning }) {
  const erasedNotice = () =>
    notice(
      "idle",
      "Erased",
      "",
      h("p", "Its subject's key is destroyed. This is its shape, with no values."),
    );
  const warningNotice = () => notice("wait", "Its past cannot be read", "", h("p", warning ?? ""));
  const importNotice = () =>
    notice("idle", "Imported", "", h("p", "It never runs and takes no answer. To go on from it, fork it."));
  /** @param {Hold} hold */
  const holdNotice = ({ reason, at, by }) =>
    notice(
      "wait",
      "Under a legal hold",
      [by && `by ${by}, `, at > 0 && moment(at)],
      [
        h("p", clip(reason, 2000)),
        h("p.muted", "No log of its family is compacted or deleted while the hold stands."),
      ],
    );
  return [
    imported && ["imported", importNotice],
    hold && [keyOf(hold), () => holdNotice(hold)],
    erased && ["erased", erasedNotice],
    warning ? [warning, warningNotice] : undefined,
  ];
}
