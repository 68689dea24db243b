// Keyboard shortcuts. A control declares its own shortcut with `ariaKeyShortcuts`.

import { byId } from "inspector/ui/dom.js";
import { rowControlsIn } from "inspector/ui/sync.js";

/**
 * Returns how many rows a key moves the focus. The arrow keys scroll the page unless a row has the focus.
 * @param {string} key
 * @param {boolean} isOnRow
 */
function rowOffset(key, isOnRow) {
  if (key === "j" || (isOnRow && key === "ArrowDown")) return 1;
  if (key === "k" || (isOnRow && key === "ArrowUp")) return -1;
  return 0;
}

/** @param {KeyboardEvent} event */
export function handleKey(event) {
  // For a field inside a view, `event.target` would be the view and not the field.
  const target = /** @type {HTMLElement} */ (event.composedPath()[0]);
  if (event.ctrlKey || event.metaKey || target.closest("input, textarea, select, dialog")) return;

  const isOnRow = target.dataset.row !== undefined;
  const offset = rowOffset(event.key, isOnRow);
  if (offset !== 0) {
    const rows = rowControlsIn(byId("main")).filter((row) => row.checkVisibility());
    const index = isOnRow ? rows.indexOf(target) + offset : 0;
    rows[index]?.focus();
  } else {
    const control = document.querySelector(`[aria-keyshortcuts="${CSS.escape(event.key)}"]`);
    if (!(control instanceof HTMLElement)) return;
    if (control instanceof HTMLButtonElement) control.click();
    else control.focus();
  }
  event.preventDefault();
}
