// Coloured labels.

/** @import { ExecutionSummary } from "inspector/api/types.js" */
import { displayStatus } from "inspector/api/status.js";
import { h } from "inspector/ui/dom.js";

/**
 * A colour with a meaning. Each tone is a class in `style.css`.
 * @typedef {"good" | "busy" | "wait" | "bad" | "idle"} Tone
 */

/** @type {Record<string, Tone>} */
const STATUS_TONES = {
  completed: "good",
  running: "busy",
  suspended: "wait",
  paused: "wait",
  failed: "bad",
  blocked: "bad",
  diverged: "bad",
  exhausted: "bad",
  "in-doubt": "bad",
};

/** @param {string} status */
export function statusTone(status) {
  return STATUS_TONES[status] ?? "idle";
}

/**
 * @param {Tone} tone
 * @param {string} label
 */
export function pill(tone, label) {
  return h(`span.pill.${tone}`, label);
}

/** @param {string} status */
export function statusPill(status) {
  return pill(statusTone(status), status.replace("-", " "));
}

/**
 * Shows the status of an execution in a list.
 * @param {ExecutionSummary} execution
 */
export function summaryPill({ status, reason, waitingOn }) {
  return statusPill(displayStatus(status, reason, waitingOn));
}
