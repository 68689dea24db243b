// The colour theme. The choice is kept in local storage, so it outlives the tab.

import { button } from "inspector/ui/controls.js";

const THEME_KEY = "loom.theme";
const THEMES = ["auto", "light", "dark"];

function savedTheme() {
  return localStorage.getItem(THEME_KEY) ?? "auto";
}

/** Applies the saved theme, and returns a button that switches to the next theme. */
export function themeButton() {
  function applyTheme() {
    document.documentElement.dataset.theme = savedTheme();
    control.textContent = `Theme: ${savedTheme()}`;
  }
  const control = button("", () => {
    const next = (THEMES.indexOf(savedTheme()) + 1) % THEMES.length;
    localStorage.setItem(THEME_KEY, THEMES[next]);
    applyTheme();
  });
  applyTheme();
  return control;
}
