// Making a `<loom-view>` that uses the session's token.

import { currentToken } from "inspector/api/session.js";
import { LoomView } from "inspector/view/loom-view.js";

/** @param {Record<string, string>} attributes */
export function viewElement(attributes) {
  const view = new LoomView();
  // The server's URL is relative to the page, because a proxy may add a prefix.
  for (const [name, value] of Object.entries({ server: ".", ...attributes })) view.setAttribute(name, value);
  view.token = () => currentToken() ?? "";
  return view;
}
