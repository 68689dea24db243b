// The controls for paging through a long list.

import { button, clampPosition } from "inspector/ui/controls.js";
import { h, setText } from "inspector/ui/dom.js";
import { formatCount } from "inspector/ui/format.js";

/**
 * @param {string} noun What the list holds, in the singular.
 * @param {number} pageSize
 * @param {(firstItem: number) => void} onMove Receives the index of the first item that the user wants.
 */
export function createPager(noun, pageSize, onMove) {
  let firstItem = 0;
  let total = 0;

  const lastPageStart = () => Math.max(0, Math.ceil(total / pageSize) - 1) * pageSize;

  /** @param {number} item */
  function moveTo(item) {
    onMove(clampPosition(item, lastPageStart()));
  }

  const range = h("span.muted.grow");
  const input = h("input", { type: "number", min: 0, placeholder: "Go to", ariaLabel: `Go to ${noun}` });
  input.onchange = () => {
    if (input.value) moveTo(input.valueAsNumber);
  };
  const element = h("div.pager.row.small", { hidden: true }, range, input, [
    button("First", () => moveTo(0)),
    button("Previous", () => moveTo(firstItem - pageSize)),
    button("Next", () => moveTo(firstItem + pageSize)),
    button("Last", () => moveTo(lastPageStart())),
  ]);

  /**
   * @param {number} newFirstItem
   * @param {number} newTotal
   */
  function update(newFirstItem, newTotal) {
    firstItem = newFirstItem;
    total = newTotal;
    element.hidden = total <= pageSize && firstItem === 0;
    const lastItem = Math.min(firstItem + pageSize, total) - 1;
    setText(range, `${formatCount(firstItem)}–${formatCount(lastItem)} of ${formatCount(total)} ${noun}s`);
  }

  return { element, update };
}
