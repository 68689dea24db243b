// Who is signed in. The token is kept in session storage, so it belongs to this browser tab only.

/** @import { Identity } from "inspector/api/types.js" */

/** The key includes the path, because a proxy may serve several servers at one origin. */
const TOKEN_KEY = `loom.token ${location.pathname}`;

/** @type {Identity | undefined} */
let identity;

/** @type {((reason: string) => void)[]} */
const signOutListeners = [];

export function currentToken() {
  return sessionStorage.getItem(TOKEN_KEY);
}

/**
 * Stores a token. The token's identity is unknown until `setIdentity` is called.
 * @param {string} token
 */
export function setToken(token) {
  sessionStorage.setItem(TOKEN_KEY, token);
  identity = undefined;
}

export function hasIdentity() {
  return identity !== undefined;
}

/** @param {Identity} tokenIdentity */
export function setIdentity(tokenIdentity) {
  identity = tokenIdentity;
}

/**
 * Returns true if the token allows `action`. This only decides what the page offers: the server checks
 * every request itself.
 * @param {string} action
 */
export function isAllowed(action) {
  const actions = identity?.grant.actions ?? [];
  return actions.includes(action) || actions.includes("operate");
}

/**
 * Forgets the token, and calls the listeners.
 * @param {string} [reason] Why the server refused the token, if it did.
 */
export function signOut(reason = "") {
  identity = undefined;
  sessionStorage.removeItem(TOKEN_KEY);
  for (const listener of signOutListeners) listener(reason);
}

/** @param {(reason: string) => void} listener */
export function onSignOut(listener) {
  signOutListeners.push(listener);
}
