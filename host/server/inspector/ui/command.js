// Showing the `loom` command that does the same as a button.

import { button } from "inspector/ui/controls.js";
import { h } from "inspector/ui/dom.js";
import { joinPresent } from "inspector/ui/format.js";
import { showToast } from "inspector/ui/forms.js";

/** @param {string} word */
function shellQuote(word) {
  if (/^\w[\w./@:#~-]*$/.test(word)) return word;
  return `'${word.replaceAll("'", "'\\''")}'`;
}

/**
 * Shows a command that is safe to paste into a shell, with a button to copy it.
 * @param {string} subcommand
 * @param {string[]} operands These may come from users, and are quoted.
 * @param {string} [flags] These are not quoted.
 */
export function cliCommand(subcommand, operands, flags = "") {
  const quoted = operands.map(shellQuote);
  const looksLikeFlag = operands.some((operand) => operand.startsWith("-"));
  const words = looksLikeFlag ? [flags, "--", ...quoted] : [...quoted, flags];
  const code = h("code", joinPresent(["loom", subcommand, ...words], " "));

  async function copy() {
    try {
      await navigator.clipboard.writeText(code.textContent);
      showToast("Copied.");
    } catch {
      // A page that is served over plain HTTP cannot use the clipboard, so the user has to copy the text.
      getSelection()?.selectAllChildren(code);
    }
  }
  return h("div.command.small", code, button("Copy", copy, { ariaLabel: "Copy the command" }));
}
