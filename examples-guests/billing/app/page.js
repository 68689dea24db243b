// Runs in the browser. It adds only text nodes to the page, so nothing that a user types becomes markup.

// The id is opaque, because Loom does not encrypt ids. It is in the address, so it survives a reload.
location.hash ||= crypto.randomUUID();
const customer = location.hash.slice(1);
const timeZone = Intl.DateTimeFormat().resolvedOptions().timeZone;

/** @param {string} id */
const element = (id) => /** @type {HTMLInputElement} */ (document.getElementById(id));
/** @param {number} cents */
const dollars = (cents) => `$${(cents / 100).toFixed(2)}`;

/** Posts the form's fields and `more`. @param {string} path @param {object} more */
async function post(path, more = {}) {
  const fields = Object.fromEntries(["name", "plan", "card", "coupon"].map((id) => [id, element(id).value]));
  const body = JSON.stringify({ customer, timeZone, ...fields, ...more });
  const response = await fetch(path, {
    method: "POST",
    headers: { "content-type": "application/json" },
    body,
  });
  const answer = await response.json();
  if (!response.ok) throw new Error(answer.error);
  return answer;
}

/** @param {string} label @param {string} path @param {object} more */
function button(label, path, more = {}) {
  const node = document.createElement("button");
  node.textContent = label;
  node.addEventListener("click", () => {
    element("error").textContent = "";
    post(path, more).catch((error) => (element("error").textContent = error.message));
  });
  return node;
}

/** @param {import("./billing.ts").Overview} overview */
function show({ account, invoices }) {
  const totals = `${dollars(account.paidCents)} paid, ${dollars(account.unpaidCents)} unpaid`;
  element("account").textContent = `${account.name}, with a ${account.card} card: ${totals}`;
  const rows = invoices.map(({ id, period, cents, status }) => {
    const row = document.createElement("tr");
    for (const text of [period, dollars(cents), status]) row.insertCell().append(text);
    if (status === "overdue") {
      row.insertCell().append(button("Pay now", "/pay-now", { invoice: id }));
      row.insertCell().append(button("Apply coupon", "/apply-coupon", { invoice: id }));
      row.insertCell().append(button("Waive", "/waive", { invoice: id, reason: "goodwill" }));
    }
    return row;
  });
  element("invoices").replaceChildren(...rows);
}

element("actions").append(
  button("Subscribe", "/subscribe"),
  button("Change card", "/change-card"),
  button("Bill now", "/bill-now"),
  button("Unsubscribe", "/unsubscribe"),
);
for (let shown = ""; ; await new Promise((resume) => setTimeout(resume, 1000))) {
  try {
    const overview = await post("/overview");
    // Replacing a button between the press and the release would lose the click.
    if (JSON.stringify(overview) !== shown) show(overview);
    shown = JSON.stringify(overview);
  } catch (error) {
    element("account").textContent = /** @type {Error} */ (error).message;
    shown = "";
  }
}
