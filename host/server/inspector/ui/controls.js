// Buttons and form fields.

/** @import { Child } from "inspector/ui/dom.js" */
import { h } from "inspector/ui/dom.js";

/** @typedef {{value: string, label: string}} SelectOption */

/**
 * Makes a button that does not submit its form. For a submit button, use `h("button")`.
 * @param {string} label
 * @param {() => unknown} onclick
 * @param {Record<string, unknown>} [properties]
 */
export function button(label, onclick, properties) {
  return h("button", { type: "button", onclick }, properties, label);
}

/**
 * @param {string} label
 * @param {Child} control
 * @param {Child} [hint]
 */
export function field(label, control, hint) {
  return h("label.field", h("span", label), control, hint && h("small", hint));
}

/**
 * @param {SelectOption[]} options
 * @param {Record<string, unknown>} [properties]
 */
export function select(options, properties) {
  const elements = options.map(({ value, label }) => h("option", { value }, label));
  // The properties come last, because `value` can only choose an option that exists.
  return h("select", elements, properties);
}

/**
 * Makes a menu in which nothing is chosen at first. Its value is "" until the user chooses.
 * @param {SelectOption[]} options
 * @param {{required: boolean}} properties
 */
export function unchosenSelect(options, properties) {
  return select([{ value: "", label: "Choose…" }, ...options], properties);
}

/**
 * Returns the whole number from 0 to `max` that is nearest to what the user asked for.
 * @param {number} position
 * @param {number} max
 */
export function clampPosition(position, max) {
  return Math.max(0, Math.min(Math.trunc(position), max));
}
