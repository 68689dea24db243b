// Saving a file on the user's computer.

import { h } from "inspector/ui/dom.js";

/**
 * @param {string} fileName
 * @param {Blob} content
 */
export function download(fileName, content) {
  const href = URL.createObjectURL(content);
  h("a", { href, download: fileName }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}
