// Building elements. A string always becomes a text node, and is never parsed as markup.

/**
 * What an element can contain. Falsy values are skipped, so `condition && child` works.
 * @typedef {Node | string | false | null | undefined | Children} Child
 */
/** @typedef {Child[]} Children */

/**
 * The type of the element that a selector such as `button.primary` makes.
 * @template {string} Selector
 * @typedef {(Selector extends `${infer Tag}.${string}` ? Tag : Selector) extends infer Tag extends keyof HTMLElementTagNameMap ? HTMLElementTagNameMap[Tag] : HTMLElement} ElementFor
 */

/**
 * Makes an element, as in `h("a.id", { href }, "text")`.
 * @template {string} Selector
 * @param {Selector} selector A tag, followed by any number of `.class` names.
 * @param {(Child | Record<string, unknown>)[]} parts Children to append and properties to set, in order.
 * @returns {ElementFor<Selector>}
 */
export function h(selector, ...parts) {
  const [tag, ...classes] = selector.split(".");
  const element = document.createElement(tag);
  if (classes.length > 0) element.classList.add(...classes);
  for (const part of /** @type {unknown[]} */ (parts).flat(Infinity)) {
    if (part instanceof Node || typeof part === "string") element.append(part);
    else if (part) Object.assign(element, part);
  }
  return /** @type {any} */ (element);
}

/**
 * Returns one of the elements of `index.html`.
 * @param {string} id
 */
export function byId(id) {
  return /** @type {HTMLElement} */ (document.getElementById(id));
}

/**
 * Sets an element's text only if it differs, so that the user's selection survives a refresh.
 * @param {Element} element
 * @param {string} text
 */
export function setText(element, text) {
  if (element.textContent !== text) element.textContent = text;
}
