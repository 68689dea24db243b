// Notices about an execution's log, which apply whatever the flow is doing.

/** @import { ExecutionState, LegalHold } from "inspector/api/types.js" */
import { h } from "inspector/ui/dom.js";
import { truncate } from "inspector/ui/format.js";
import { notice } from "inspector/ui/layout.js";
import { keyed, keyOf } from "inspector/ui/sync.js";
import { relativeTime } from "inspector/ui/time.js";

function importedNotice() {
  const text = "An imported execution never runs and accepts no answers. To continue from it, fork it.";
  return notice({ tone: "idle", title: "Imported" }, h("p", text));
}

/** @param {LegalHold} hold */
function holdNotice({ reason, at, by }) {
  const aside = [by && `by ${by}, `, at > 0 && relativeTime(at)];
  return notice({ tone: "wait", title: "Under a legal hold", aside }, [
    h("p", truncate(reason, 2000)),
    h("p.muted", "No log in this execution's family is compacted or deleted until the hold is lifted."),
  ]);
}

function erasedNotice() {
  const text =
    "Its subject's key is destroyed. The page shows the execution's structure, without any values.";
  return notice({ tone: "idle", title: "Erased" }, h("p", text));
}

/** @param {string} warning */
function unreadableHistoryNotice(warning) {
  return notice({ tone: "wait", title: "Its past cannot be read" }, h("p", warning));
}

/** @param {ExecutionState} state */
export function logNotices({ imported, hold, erased, warning }) {
  const notices = [];
  if (imported) notices.push(keyed("imported", importedNotice));
  if (hold) notices.push(keyed(keyOf(hold), () => holdNotice(hold)));
  if (erased) notices.push(keyed("erased", erasedNotice));
  if (warning) notices.push(keyed(warning, () => unreadableHistoryNotice(warning)));
  return notices;
}
