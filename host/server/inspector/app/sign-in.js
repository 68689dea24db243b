// The form that asks for a token.

import { setToken } from "inspector/api/session.js";
import { field } from "inspector/ui/controls.js";
import { h } from "inspector/ui/dom.js";
import { errorBox } from "inspector/ui/errors.js";
import { actionForm } from "inspector/ui/forms.js";

/**
 * @param {string} reason Why the server refused the last token, or "".
 * @param {() => Promise<void>} onToken Runs after the new token is stored.
 */
export function createSignInForm(reason, onToken) {
  const token = h("input", {
    type: "password",
    required: true,
    autocomplete: "off",
    // The token goes into a header, so it must be printable ASCII.
    pattern: "\\s*[!-~]+\\s*",
  });
  function signIn() {
    setToken(token.value.trim());
    return onToken();
  }
  const hint = ["The server keeps its first token in ", h("code", ".loom/token"), "."];
  const form = actionForm(signIn, [
    h("h1", "Sign in"),
    field("Token", token, hint),
    errorBox(reason),
    h("button.primary", "Sign in"),
  ]);
  return { element: h("div.card.sign-in", form), focus: () => token.focus() };
}
