// What an execution's status means.

/** An execution is suspended on this name when its code no longer replays its log. */
export const DIVERGED = "__loom_diverged__";

/** @param {string} status */
export function hasEnded(status) {
  return ["completed", "failed", "cancelled", "continued"].includes(status);
}

/**
 * Returns true if only an operator can end a wait that has this reason.
 * @param {string} reason
 */
export function needsOperator(reason) {
  return ["blocked", "exhausted", "in-doubt", "paused"].includes(reason);
}

/**
 * Returns the status to show. If a suspended execution needs an operator, the cause replaces "suspended".
 * @param {string} status
 * @param {string} [reason] Why the execution is suspended.
 * @param {string} [waitingOn] What it is suspended on.
 */
export function displayStatus(status, reason = "", waitingOn = "") {
  if (status !== "suspended" || !needsOperator(reason)) return status;
  return waitingOn === DIVERGED ? "diverged" : reason;
}
