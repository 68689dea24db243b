// The paths of API requests, relative to `v1/`.

import { exactId } from "inspector/api/ids.js";

/**
 * Returns `?name=value&…` for the fields that are neither undefined nor empty, or "" if there are none.
 * @param {object} fields
 */
export function queryString(fields) {
  const given = Object.entries(fields).filter(([, value]) => value !== undefined && value !== "");
  return given.length > 0 ? `?${new URLSearchParams(given)}` : "";
}

/**
 * A browser resolves the segments `.` and `..` before it sends a request, even if they are encoded.
 * @param {string} segment
 */
function isDotSegment(segment) {
  return segment === "." || segment === "..";
}

/** @param {string} id */
export function idSegment(id) {
  return encodeURIComponent(isDotSegment(id) ? exactId(id) : id);
}

/** @param {string} id */
export function executionPath(id) {
  return `executions/${idSegment(id)}`;
}

/** @param {string} name */
export function branchPath(name) {
  if (isDotSegment(name)) {
    throw new Error(`A branch cannot be called "${name}", because a URL cannot contain that name.`);
  }
  return `branches/${encodeURIComponent(name)}`;
}

/** @param {string} name */
export function viewPath(name) {
  return `views/${encodeURIComponent(name)}`;
}
