// Runs the real flows on a test server, with mocks in place of the worker, and with time skipped.

import { Failure } from "loom-client";
import { TestServer } from "loom-client/testing";
import { afterAll, expect, test } from "vitest";
import { overview, scheduleOf, subscribe } from "../app/billing.ts";
import type { Api, ChargeInput, EmailInput } from "../build/api.ts";

const charges: ChargeInput[] = [];
const emails: EmailInput[] = [];
const server = await TestServer.start<Api>({
  startTime: "2030-01-15T00:00:00Z",
  mocks: {
    charge(_ctx, charge) {
      if (charge.card === "declined") throw Failure.permanent("card_declined", "the card was declined");
      charges.push(charge);
    },
    email: (_ctx, email) => void emails.push(email),
  },
});
afterAll(() => server.stop());
const loom = server.client;

test("a customer is billed at once, and then at nine on the first in their own time zone", async () => {
  const form = { name: "Ada", card: "good", plan: "pro", timeZone: "Asia/Tokyo" } as const;
  await subscribe(loom, "ada", form);
  await subscribe(loom, "ada", form);
  await server.advance("20d");
  await loom.schedules.delete(scheduleOf("ada"));

  // On a busy machine, `advance` may return before a mock has answered.
  const receipt = { customer: "ada", text: "Thank you for paying $29.00." };
  await expect.poll(() => emails, { timeout: 60_000 }).toEqual([receipt, receipt]);
  const { account, invoices } = await overview(loom, "ada");
  expect(invoices).toMatchObject([{ period: "2030-02-01T00:00:00Z", status: "paid" }, { status: "paid" }]);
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
