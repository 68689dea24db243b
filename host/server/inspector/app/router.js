// Shows the page that the URL's fragment names, as in `#/executions/order-7?at=3`, and fills the top bar.

/** @import { Identity } from "inspector/api/types.js" */
/** @import { PageContext } from "inspector/pages/types.js" */
import { get } from "inspector/api/client.js";
import {
  currentToken,
  hasIdentity,
  isAllowed,
  setIdentity,
  setToken,
  signOut,
} from "inspector/api/session.js";
import { createSignInForm } from "inspector/app/sign-in.js";
import { themeButton } from "inspector/app/theme.js";
import { branchesPage } from "inspector/pages/branches.js";
import { comparePage } from "inspector/pages/compare.js";
import { executionListPage } from "inspector/pages/execution-list.js";
import { executionPage } from "inspector/pages/execution.js";
import { statsPage } from "inspector/pages/stats.js";
import { storagePage } from "inspector/pages/storage.js";
import { toolsPage } from "inspector/pages/tools.js";
import { viewsPage } from "inspector/pages/views.js";
import { button } from "inspector/ui/controls.js";
import { byId, h } from "inspector/ui/dom.js";
import { errorBox, errorMessage } from "inspector/ui/errors.js";

/**
 * @typedef {object} Route
 * @property {string} path
 * @property {(context: PageContext) => HTMLElement[]} page
 * @property {string} [title] A route with a title gets a link in the top bar.
 * @property {string} [needs] The action that the token must allow.
 */

/** @type {Route} */
const HOME = { path: "/", page: executionListPage, title: "Executions" };

/**
 * Every page with a fixed path. `renderPage` also knows `/executions/ID`.
 * @type {Route[]}
 */
const ROUTES = [
  HOME,
  { path: "/compare", page: comparePage },
  { path: "/branches", page: branchesPage, title: "Branches", needs: "operate" },
  { path: "/views", page: viewsPage, title: "Views" },
  { path: "/tools", page: toolsPage, title: "Tools" },
  { path: "/stats", page: statsPage, title: "Stats" },
  { path: "/storage", page: storagePage, title: "Storage", needs: "operate" },
];

let currentPage = new AbortController();

/**
 * Stops the current page's requests and timers, and closes its dialogs. Returns the next page's signal.
 * @param {string | undefined} title The next page's title.
 */
function switchPage(title) {
  currentPage.abort();
  currentPage = new AbortController();
  document.title = `${title} · Loom`;
  for (const dialog of document.querySelectorAll("dialog")) dialog.close();
  return currentPage.signal;
}

/** @param {Route} route */
function canOpen({ needs }) {
  return !needs || isAllowed(needs);
}

/**
 * @param {string} path
 * @param {PageContext} context
 */
function renderPage(path, context) {
  const match = ROUTES.find((candidate) => candidate.path === path);
  if (match) {
    if (canOpen(match)) return match.page(context);
    return [h("p.empty", "This page needs a token that allows ", h("code", match.needs), ".")];
  }
  const encodedId = /^\/executions\/(.+)$/.exec(path)?.[1];
  if (encodedId) return executionPage(decodeURIComponent(encodedId), context);
  return [h("p.empty", "There is no such page.")];
}

/** @param {Route} section The route whose link is highlighted. */
function showNavigation(section) {
  const listed = ROUTES.filter((candidate) => candidate.title && canOpen(candidate));
  const links = listed.map(({ path, title }) =>
    h("a", { href: `#${path}`, ariaCurrent: String(path === section.path) }, title),
  );
  byId("pages").replaceChildren(...links);
}

/**
 * Asks the server whose token this is, and shows the name in the top bar.
 * @param {AbortSignal} signal
 */
async function loadIdentity(signal) {
  /** @type {Identity} */
  const identity = await get("whoami", signal);
  setIdentity(identity);
  const signOutButton = button("Sign out", () => signOut());
  byId("session").replaceChildren(h("span.muted", identity.name), themeButton(), signOutButton);
}

/** Moves the token of a `#token=TOKEN` link into the session, and out of the address and the history. */
function takeTokenFromUrl() {
  const token = /^#token=(.*)$/.exec(location.hash)?.[1];
  if (token === undefined) return;
  history.replaceState(null, "", "#/");
  setToken(token);
}

/**
 * Replaces the page with the sign-in form. The fragment stays, so signing in leads back to the same page.
 * @param {string} reason
 */
export function showSignIn(reason) {
  switchPage("Sign in");
  const form = createSignInForm(reason, route);
  byId("pages").replaceChildren();
  byId("session").replaceChildren(themeButton());
  byId("main").replaceChildren(form.element);
  form.focus();
}

/** Shows the page for the current URL, or the sign-in form if there is no token. */
export async function route() {
  takeTokenFromUrl();
  if (!currentToken()) {
    signOut();
    return;
  }

  const [path, ...queryParts] = (location.hash.slice(1) || "/").split("?");
  const query = new URLSearchParams(queryParts.join("?"));
  // A page that has no link in the top bar belongs to the section "Executions".
  const section = ROUTES.find((candidate) => candidate.title && candidate.path === path) ?? HOME;
  const signal = switchPage(section.title);
  const main = byId("main");
  try {
    if (!hasIdentity()) await loadIdentity(signal);
    showNavigation(section);
    main.replaceChildren(...renderPage(path, { query, signal }));
  } catch (error) {
    if (signal.aborted) return;
    main.replaceChildren(errorBox(errorMessage(error)), h("div", button("Try again", route)));
  }
  main.focus({ preventScroll: true });
  scrollTo(0, 0);
}
