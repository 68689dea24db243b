// Links between the inspector's pages. `app/router.js` reads these addresses.

/** @import { LogPosition } from "inspector/api/types.js" */
import { exactId } from "inspector/api/ids.js";
import { queryString } from "inspector/api/paths.js";
import { h } from "inspector/ui/dom.js";

/** @param {object} [filters] */
export function executionListHref(filters = {}) {
  return `#/${queryString(filters)}`;
}

/** @param {string} id */
export function executionHref(id) {
  return `#/executions/${encodeURIComponent(id)}`;
}

/**
 * @param {string} a
 * @param {string} [b]
 */
export function compareHref(a, b) {
  return `#/compare${queryString({ a, b })}`;
}

/**
 * Links to an id as it is given, so a bare id opens the latest execution of its chain.
 * @param {string} id
 */
export function executionLink(id) {
  return h("a.id", { href: executionHref(id) }, id);
}

/**
 * Links to this one execution, even if its chain has moved on.
 * @param {string} id
 */
export function exactExecutionLink(id) {
  return h("a.id", { href: executionHref(exactId(id)) }, id);
}

/**
 * Links to an execution's state just after one event.
 * @param {LogPosition} position
 * @param {string} [label]
 */
export function positionLink({ executionId, sequence }, label = `${executionId} at ${sequence}`) {
  return h("a", { href: executionHref(exactId(executionId)) + queryString({ at: sequence }) }, label);
}

/**
 * Shows the first digits of a module's fingerprint, without the name of the hash that precedes them.
 * @param {string} fingerprint
 */
export function shortFingerprint(fingerprint) {
  return h("span.id", { title: fingerprint }, fingerprint.slice(7, 19));
}
