// The form that asks for a token, or signs in with the identity provider.

/** @import { Provider } from "inspector/api/provider.js" */
import { get } from "inspector/api/client.js";
import {
  beginSignIn,
  configuredProvider,
  finishSignIn,
  isReturningFromProvider,
} from "inspector/api/provider.js";
import { setToken, signOut } from "inspector/api/session.js";
import { field } from "inspector/ui/controls.js";
import { h } from "inspector/ui/dom.js";
import { errorBox, errorMessage } from "inspector/ui/errors.js";
import { actionForm } from "inspector/ui/forms.js";

/**
 * @param {string} reason Why the server refused the last token, or "".
 * @param {() => Promise<void>} onToken Runs after the new token is stored.
 */
export function createSignInForm(reason, onToken) {
  const provider = configuredProvider();
  if (provider && isReturningFromProvider()) {
    void completeSignIn(provider, onToken);
    return { element: h("div.card.sign-in", h("p", { role: "status" }, "Signing in…")), focus() {} };
  }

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
    !provider && h("h1", "Sign in"),
    field("Token", token, hint),
    !provider && errorBox(reason),
    provider ? h("button", "Use the token") : h("button.primary", "Sign in"),
  ]);
  if (!provider) return { element: h("div.card.sign-in", form), focus: () => token.focus() };

  const providerButton = h("button.primary", `Sign in with ${new URL(provider.issuer).hostname}`);
  const providerForm = actionForm(
    () => beginSignIn(provider),
    [h("h1", "Sign in"), errorBox(reason), providerButton],
  );
  return { element: h("div.card.sign-in", providerForm, form), focus: () => providerButton.focus() };
}

/**
 * @param {Provider} provider
 * @param {() => Promise<void>} onToken
 */
async function completeSignIn(provider, onToken) {
  try {
    setToken(await finishSignIn(provider));
    // The provider may know a user whom the server gives no access. They must be able to sign in as another.
    await get("whoami");
  } catch (error) {
    signOut(errorMessage(error));
    return;
  }
  await onToken();
}
