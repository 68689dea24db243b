// Updating a list of elements in place, so that a refresh does not disturb the user.

import { byId } from "inspector/ui/dom.js";

/**
 * An element that is built on demand. The key must change whenever the element's content should.
 * @typedef {{key: string, build: () => Element}} Keyed
 */

/** @type {WeakMap<Element, string>} */
const elementKeys = new WeakMap();

/**
 * @param {string} key
 * @param {() => Element} build
 * @returns {Keyed}
 */
export function keyed(key, build) {
  return { key, build };
}

/**
 * Makes a key from the data that an element shows. A huge string contributes only its length and its start,
 * which is as much as `jsonView` ever shows.
 * @param {unknown[]} parts
 */
export function keyOf(...parts) {
  return JSON.stringify(parts, (_, value) => {
    const isHuge = typeof value === "string" && value.length > 65_000;
    return isHuge ? `${value.length} ${value.slice(0, 64_000)}` : value;
  });
}

/**
 * Makes `items` the children of `parent`. An element whose key is unchanged is reused, so it keeps its focus,
 * its selection and whatever the user typed. If the focused row is replaced, its replacement gets the focus.
 * @param {Element} parent
 * @param {(Keyed | false | undefined)[]} items
 */
export function syncChildren(parent, items) {
  const focused = document.activeElement;
  const unused = new Map([...parent.children].map((element) => [elementKeys.get(element), element]));
  const elements = [];
  for (const item of items) {
    if (!item) continue;
    const element = unused.get(item.key) ?? item.build();
    unused.delete(item.key);
    elementKeys.set(element, item.key);
    elements.push(element);
  }

  const wanted = new Set(elements);
  for (const element of Array.from(parent.children)) {
    if (!wanted.has(element)) element.remove();
  }
  let next = parent.firstElementChild;
  for (const element of elements) {
    if (element === next) next = element.nextElementSibling;
    else parent.insertBefore(element, next);
  }

  if (focused instanceof HTMLElement && !focused.isConnected) {
    const replacement = rowControlsIn(parent).find((control) => control.dataset.row === focused.dataset.row);
    (replacement ?? byId("main")).focus({ preventScroll: true });
  }
}

/**
 * Marks the element that takes the focus for a row. `syncChildren` and the keyboard shortcuts look for it.
 * @template {HTMLElement} T
 * @param {string | number} rowId Identifies the row across refreshes.
 * @param {T} element
 */
export function rowControl(rowId, element) {
  element.dataset.row = String(rowId);
  return element;
}

/** @param {Element} parent */
export function rowControlsIn(parent) {
  return /** @type {HTMLElement[]} */ ([...parent.querySelectorAll("[data-row]")]);
}
