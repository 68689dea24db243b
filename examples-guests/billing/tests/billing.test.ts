// Runs the real flows on a test server, with mocks in place of the worker, and with time skipped.

import { Client, Failure } from "loom-client";
import { TestServer } from "loom-client/testing";
import { afterAll, expect, test } from "vitest";
import { invoiceToken, overview, scheduleOf, subscribe } from "../app/billing.ts";
import type { Api, ChargeInput, EmailInput, EmailLinkInput } from "../build/api.ts";

const patiently = { timeout: 60_000 };
const charges: ChargeInput[] = [];
const emails: EmailInput[] = [];
const links: EmailLinkInput["link"][] = [];
const server = await TestServer.start<Api>({
  startTime: "2030-01-15T00:00:00Z",
  mocks: {
    charge(_ctx, charge) {
      if (charge.card === "declined") throw Failure.permanent("card_declined", "the card was declined");
      charges.push(charge);
    },
    email: (_ctx, email) => void emails.push(email),
    emailLink: (_ctx, { link }) => void links.push(link),
  },
});
afterAll(() => server.stop());
const loom = server.client;

/** Returns an overdue invoice, and a client with the token that the customer's page would get for it. */
async function overdueInvoice(customer: string) {
  await loom.entity("account", customer).open({ name: customer, card: "declined" });
  const invoice = await loom.start("invoice", { customer, plan: "basic", period: "March" });
  await expect.poll(() => emails.some((email) => email.customer === customer), patiently).toBe(true);
  const { token } = await invoiceToken(loom, customer, invoice.id);
  return { invoice, browser: new Client({ url: server.url, token }) };
}

test("a customer is billed at once, and then at nine on the first in their own time zone", async () => {
  const form = { name: "Ada", card: "good", plan: "pro", timeZone: "Asia/Tokyo" } as const;
  await subscribe(loom, "ada", form);
  await subscribe(loom, "ada", form);
  await server.advance("20d");
  await loom.schedules.delete(scheduleOf("ada"));

  // On a busy machine, `advance` may return before a mock has answered.
  const receipt = { customer: "ada", text: "Thank you for paying $29.00." };
  await expect.poll(() => emails, patiently).toEqual([receipt, receipt]);
  const { account, invoices } = await overview(loom, "ada");
  const bills = await Promise.all(invoices.map((id) => loom.execution(id).result()));
  expect(bills).toMatchObject([{ period: "2030-02-01T00:00:00Z", status: "paid" }, { status: "paid" }]);
  expect(account.paidCents).toBe(5800);
});

test("a declined card gets three reminders, and the invoice stays unpaid", async () => {
  const account = loom.entity("account", "bob");
  await account.open({ name: "Bob", card: "declined" });
  const bill = await loom.run("invoice", { customer: "bob", plan: "basic", period: "March" });

  expect(bill.status).toBe("unpaid");
  expect(emails.filter((email) => email.customer === "bob")).toHaveLength(3);
  expect(await account.summary()).toMatchObject({ paidCents: 0, unpaidCents: 900 });
});

test("two clicks on Pay now take the money once", async () => {
  const account = loom.entity("account", "cy");
  await account.open({ name: "Cy", card: "declined" });
  const invoice = await loom.start("invoice", { customer: "cy", plan: "basic", period: "March" });
  await server.advance("1d");
  await account.changeCard("good");
  charges.length = 0;

  // The later click is refused if the invoice has already ended.
  await Promise.allSettled([invoice.request("payNow"), invoice.request("payNow")]);
  expect((await invoice.result()).status).toBe("paid");
  expect(charges).toEqual([{ card: "good", cents: 900 }]);
});

test("a customer's token presses the buttons of her invoice, and reaches nothing else", async () => {
  const { invoice, browser } = await overdueInvoice("dee");
  const other = (await overdueInvoice("eve")).invoice;

  const frame = await browser.views.get("invoice", { execution: invoice.id });
  // A component's id is its place in views/invoice.json. This one is the coupon's form.
  await browser.views.act(frame, "root-2-1", { values: { coupon: "HALF" } });
  expect(JSON.stringify(await browser.views.get("invoice", { execution: invoice.id }))).toContain("$4.50");

  await expect(invoiceToken(loom, "dee", other.id)).rejects.toThrow("no such invoice");
  const notFound = { code: "not-found" };
  await expect(browser.views.get("invoice", { execution: other.id })).rejects.toMatchObject(notFound);
  await expect(browser.execution(other.id).request("payNow")).rejects.toMatchObject(notFound);
  await expect(browser.views.get("revenue")).rejects.toMatchObject({ code: "forbidden" });
});

test("a customer cannot approve her own waiver, and paying closes the manager's link", async () => {
  const { invoice, browser } = await overdueInvoice("fay");
  const hers = browser.execution(invoice.id);
  await hers.request("askForWaiver", { reason: "I was abroad" });
  await expect.poll(() => links, patiently).toMatchObject([{ for: "meg@example.com" }]);
  const url = links[0].url!;
  expect(await (await fetch(url)).text()).toContain("I was abroad");
  await expect(hers.answer("waiver", { approved: true })).rejects.toMatchObject({ code: "forbidden" });

  await loom.entity("account", "fay").changeCard("good");
  await hers.request("payNow");
  expect((await invoice.result()).status).toBe("paid");
  expect((await fetch(url)).status).toBe(410);
});

test("a payment adds to the revenue of its plan", async () => {
  const query = { where: { plan: "pro" }, sum: ["cents"] };
  const before = await loom.projections.totals("revenue", query);
  await loom.entity("account", "gus").open({ name: "Gus", card: "good" });
  await loom.run("invoice", { customer: "gus", plan: "pro", period: "March" });

  const after = await loom.projections.totals("revenue", query);
  expect(after.total.sums.cents).toBe(Number(before.total.sums.cents) + 2900);
});
