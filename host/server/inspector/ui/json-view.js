// Showing a user's value.

/** @import { JsonText } from "inspector/api/types.js" */
import { button } from "inspector/ui/controls.js";
import { h } from "inspector/ui/dom.js";
import { download } from "inspector/ui/download.js";
import { formatCount } from "inspector/ui/format.js";

const PREVIEW_CHARS = 4000;
const EXPANDED_CHARS = 64_000;
const MAX_INDENT_LEVELS = 24;

/**
 * Matches one token: a string, an empty object or array, a bracket or comma, or a literal. Group 1 is the
 * string, whose closing quote may be cut off. Group 2 is the colon that makes the string a key.
 */
const TOKEN = /("[^"\\]*(?:\\.[^"\\]*)*"?)(\s*:)?|\{\s*\}|\[\s*\]|[{}[\],]|[^\s{}[\],"]+/g;

/**
 * Indents and colours JSON text. The text may be cut off anywhere.
 * @param {string} text
 */
function highlight(text) {
  const code = h("code");
  let depth = 0;
  const newline = () => `\n${"  ".repeat(Math.min(depth, MAX_INDENT_LEVELS))}`;
  for (const [token, string, colon] of text.matchAll(TOKEN)) {
    if (colon) {
      code.append(h("span.json-key", string), ": ");
    } else if (string) {
      code.append(h("span.json-string", string));
    } else if (token === ",") {
      code.append(token + newline());
    } else if (token === "{" || token === "[") {
      depth++;
      code.append(token + newline());
    } else if (token === "}" || token === "]") {
      depth--;
      code.append(newline() + token);
    } else {
      code.append(h("span.json-literal", token));
    }
  }
  return code;
}

/**
 * Shows a value. For a large value it shows the start, with buttons to show more and to download all of it.
 * @param {JsonText} text
 */
export function jsonView(text) {
  const block = h("pre", { tabIndex: 0 }, highlight(text.slice(0, PREVIEW_CHARS)));
  if (text.length <= PREVIEW_CHARS) return h("div.json", block);

  /** @param {number} limit */
  function describeSize(limit) {
    return `${formatCount(Math.min(limit, text.length))} of ${formatCount(text.length)} characters`;
  }
  const size = h("span.muted", describeSize(PREVIEW_CHARS));
  const showMore = button("Show more", () => {
    block.replaceChildren(highlight(text.slice(0, EXPANDED_CHARS)));
    size.textContent = describeSize(EXPANDED_CHARS);
    block.focus();
    showMore.remove();
  });
  const save = button("Download", () => {
    download("value.json", new Blob([text], { type: "application/json" }));
  });
  return h("div.json", block, h("div.row.small", size, showMore, save));
}
