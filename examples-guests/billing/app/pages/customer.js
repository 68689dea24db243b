// The account goes through the back end. The invoice comes straight from Loom, with a scoped token.

import { element, onPress, poll, post } from "./common.js";

const view = /** @type {import("loom-client/view").LoomView} */ (document.querySelector("loom-view"));
const choice = element("invoice");
const timeZone = Intl.DateTimeFormat().resolvedOptions().timeZone;

/** @param {number} cents */
const dollars = (cents) => `$${(cents / 100).toFixed(2)}`;

// One element shows the chosen invoice, because a browser opens only six connections to a server.
function showInvoice() {
  view.setAttribute("execution", choice.value);
  // The element calls this function again when the token expires, or when `execution` changes.
  view.token = async () => (await post("/invoice-token", { invoice: choice.value })).token;
  element("invoices").hidden = false;
}

/** @param {import("../billing.ts").Overview} overview */
function showAccount({ account, invoices }) {
  const totals = `${dollars(account.paidCents)} paid, ${dollars(account.unpaidCents)} unpaid`;
  element("status").textContent = `${account.name}, with a ${account.card} card: ${totals}`;
  if (invoices.length === choice.length) return;
  choice.replaceChildren(...invoices.map((id, index) => new Option(`No. ${invoices.length - index}`, id)));
  showInvoice();
}

choice.addEventListener("change", showInvoice);
onPress((button) =>
  post(button.value, { plan: element("plan").value, card: element("card").value, timeZone }),
);
await poll("/overview", showAccount);
