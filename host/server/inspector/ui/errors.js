// Showing errors.

/** @import { Failure } from "inspector/api/types.js" */
import { h } from "inspector/ui/dom.js";
import { truncate } from "inspector/ui/format.js";
import { jsonView } from "inspector/ui/json-view.js";

/** A longer error message is cut to this length. */
export const MAX_ERROR_CHARS = 20_000;

/** @param {unknown} error */
export function errorMessage(error) {
  return error instanceof Error ? error.message : String(error);
}

/**
 * Makes a box for an error of the inspector's own, such as a failed request. It is hidden while it is empty.
 * @param {string} [text]
 */
export function errorBox(text) {
  return h("p.error", { role: "alert" }, text);
}

/**
 * Shows a message that may be long, in a block that the keyboard can scroll.
 * @param {string} message
 */
export function messageBlock(message) {
  return h("pre.message", { tabIndex: 0 }, truncate(message, MAX_ERROR_CHARS));
}

/**
 * Shows the failure of an execution or of one of its operations.
 * @param {Failure} failure
 */
export function failureView({ code, message, data }) {
  return h(
    "div.stack",
    h("code.failure", truncate(code, 500)),
    messageBlock(message),
    data && jsonView(data),
  );
}
