// Requests to the server's HTTP API.

/** @import { JsonText } from "inspector/api/types.js" */
import { parseResponse } from "inspector/api/json.js";
import { executionPath } from "inspector/api/paths.js";
import { currentToken, signOut } from "inspector/api/session.js";

/** The server answered with an error status. */
class HttpError extends Error {
  /**
   * @param {number} status
   * @param {string} message
   */
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

/**
 * Returns true if repeating the request would give the same error. A 500 means that stored data is damaged.
 * @param {unknown} error
 */
export function isPermanentError(error) {
  return error instanceof HttpError && [400, 401, 403, 404, 500].includes(error.status);
}

/**
 * Sends a request with the session's token, and throws unless it succeeds. A 401 also signs the user out.
 * @param {string} path
 * @param {RequestInit} [options]
 */
export async function request(path, options = {}) {
  const headers = new Headers(options.headers);
  headers.set("authorization", `Bearer ${currentToken()}`);
  // The URL is relative to the page, because a proxy may add a prefix.
  const response = await fetch(`v1/${path}`, { ...options, headers }).catch(() => {
    throw new Error("The server cannot be reached.");
  });
  if (response.ok) return response;

  const body = await response.json().catch(() => undefined);
  const message = body?.error?.message ?? `The server answered with status ${response.status}.`;
  if (response.status === 401) signOut(message);
  throw new HttpError(response.status, message);
}

/**
 * @param {string} path
 * @param {AbortSignal} [signal]
 */
export async function get(path, signal) {
  const response = await request(path, { signal });
  return parseResponse(await response.text());
}

/**
 * @param {string} path
 * @param {JsonText} body
 */
export async function post(path, body) {
  const headers = { "content-type": "application/json" };
  const response = await request(path, { method: "POST", headers, body });
  return parseResponse(await response.text());
}

/**
 * @param {string} id
 * @param {string} action The last segment of the route, such as `cancel`.
 * @param {JsonText} body
 */
export function postToExecution(id, action, body) {
  return post(`${executionPath(id)}/${action}`, body);
}
