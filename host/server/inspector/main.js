// Signing in, routing by fragment, the theme and the keyboard.

const PAGES = Object.entries({
  "/": "Executions",
  "/branches": "Branches",
  "/tools": "Tools",
  "/stats": "Stats",
  "/storage": "Storage",
});
const OPERATORS_PAGES = new Set(["/branches", "/storage"]);

/** @param {string} path */
function mayOpen(path) {
  return may("operate") || !OPERATORS_PAGES.has(path);
}

/** Stops the requests and timers of the page on show. */
let leaving = new AbortController();

/** @param {string} title */
function beginPage(title) {
  leaving.abort();
  leaving = new AbortController();
  document.title = `${title} · Loom`;
  for (const dialog of document.querySelectorAll("dialog")) dialog.close();
  return leaving.signal;
}

function themeButton() {
  const themes = ["auto", "light", "dark"];
  const saved = () => localStorage.getItem("loom.theme") ?? "auto";
  function apply() {
    document.documentElement.dataset.theme = saved();
    control.textContent = `Theme: ${saved()}`;
  }
  const control = button("", () => {
    localStorage.setItem("loom.theme", themes[(themes.indexOf(saved()) + 1) % themes.length]);
    apply();
  });
  apply();
  return control;
}

/** Forgets the token, and asks for one. The fragment stays, so signing in leads back. @param {string} [why] */
function signOut(why = "") {
  beginPage("Sign in");
  identity = undefined;
  sessionStorage.removeItem(TOKEN_KEY);
  // A header can hold nothing else.
  const token = h("input", {
    type: "password",
    required: true,
    autocomplete: "off",
    pattern: "\\s*[!-~]+\\s*",
  });
  const signIn = () => {
    sessionStorage.setItem(TOKEN_KEY, token.value.trim());
    return route();
  };
  const hint = ["The server keeps its first one in ", h("code", ".loom/token"), "."];
  const form = actionForm(signIn, h("h1", "Sign in"), field("Token", token, hint), [
    h("p.problem", { role: "alert" }, why),
    h("button.primary", "Sign in"),
  ]);
  byId("pages").replaceChildren();
  byId("session").replaceChildren(themeButton());
  byId("main").replaceChildren(h("div.card.sign-in", form));
  token.focus();
}

/** @param {string} path @param {URLSearchParams} query @param {AbortSignal} signal */
function pageAt(path, query, signal) {
  if (!mayOpen(path))
    return [h("p.empty", "This page needs a token that allows ", h("code", "operate"), ".")];
  if (path === "/compare") return comparisonPage(query, signal);
  if (path === "/branches") return branchesPage(signal);
  if (path === "/storage") return storagePage();
  if (path === "/") return listPage(query, signal);
  if (path === "/tools") return toolsPage(signal);
  if (path === "/stats") return statsPage(signal);
  const id = /^\/executions\/(.+)$/.exec(path)?.[1];
  return id ? executionPage(decodeURIComponent(id), query, signal) : [h("p.empty", "There is no such page.")];
}

async function route() {
  const given = /^#token=(.*)$/.exec(location.hash)?.[1];
  if (given !== undefined) {
    history.replaceState(null, "", "#/");
    sessionStorage.setItem(TOKEN_KEY, given);
    identity = undefined;
  }
  if (!sessionStorage.getItem(TOKEN_KEY)) return signOut();
  const [path, ...search] = (location.hash.slice(1) || "/").split("?");
  const [section, title] = PAGES.find(([it]) => it === path) ?? PAGES[0];
  const [main, signal] = [byId("main"), beginPage(title)];
  try {
    if (!identity) {
      identity = /** @type {Identity} */ (await get("whoami", signal));
      const leave = button("Sign out", () => signOut());
      byId("session").replaceChildren(h("span.muted", identity.name), themeButton(), leave);
    }
    const links = PAGES.filter(([it]) => mayOpen(it)).map(([it, label]) =>
      h("a", { href: `#${it}`, ariaCurrent: String(it === section) }, label),
    );
    byId("pages").replaceChildren(...links);
    main.replaceChildren(...pageAt(path, new URLSearchParams(search.join("?")), signal));
  } catch (error) {
    if (signal.aborted) return;
    main.replaceChildren(
      h("p.problem", { role: "alert" }, messageOf(error)),
      h("div", button("Try again", route)),
    );
  }
  main.focus({ preventScroll: true });
  scrollTo(0, 0);
}

/** @param {KeyboardEvent} event */
function onKey(event) {
  const { key } = event;
  const target = /** @type {HTMLElement} */ (event.target);
  if (event.ctrlKey || event.metaKey || target.closest("input, textarea, select, dialog")) return;
  const isOnRow = target.dataset.focus !== undefined;
  const step =
    key === "j" || (isOnRow && key === "ArrowDown")
      ? 1
      : key === "k" || (isOnRow && key === "ArrowUp")
        ? -1
        : 0;
  if (step) {
    const rows = rowsIn(byId("main")).filter((row) => row.checkVisibility());
    rows[isOnRow ? rows.indexOf(target) + step : 0]?.focus();
  } else {
    const control = document.querySelector(`[aria-keyshortcuts="${CSS.escape(key)}"]`);
    if (control instanceof HTMLButtonElement) control.click();
    else if (control instanceof HTMLElement) control.focus();
    else return;
  }
  event.preventDefault();
}

addEventListener("hashchange", route);
addEventListener("keydown", onKey);
setInterval(tickClocks, 1000);
void route();
