// Everything that the web application asks of Loom. The types come from `loom client`.

import type { AccountOpenInput, InvoiceInput, ProjectClient } from "../build/api.ts";

export type Subscription = AccountOpenInput & { plan: InvoiceInput["plan"]; timeZone: string };
export type Overview = Awaited<ReturnType<typeof overview>>;

export const scheduleOf = (customer: string): string => `bill-${customer}`;

/** Opens an account and bills it now and every month. If this fails halfway, calling it again is safe. */
export async function subscribe(loom: ProjectClient, customer: string, form: Subscription): Promise<void> {
  await loom.entity("account", customer).open({ name: form.name, card: form.card });
  await loom.schedules.set(scheduleOf(customer), {
    flow: "invoice",
    input: { customer, plan: form.plan, period: "${scheduledAt}" },
    cron: "0 9 1 * *",
    timeZone: form.timeZone,
    subject: customer,
    // The defaults would skip a month while an invoice is overdue, or after a long outage.
    overlap: "allow",
    catchUp: "all",
  });
  await loom.schedules.run(scheduleOf(customer), { id: "first" });
}

/** Returns the ids of a customer's invoices, newest first. */
export async function invoicesOf(loom: ProjectClient, customer: string): Promise<string[]> {
  const ids = [];
  for await (const { executionId } of loom.list({ flow: "invoice", attributes: { customer } })) {
    ids.push(executionId);
  }
  return ids;
}

/** Returns a customer's account and invoices. Reading them adds nothing to any log. */
export async function overview(loom: ProjectClient, customer: string) {
  const account = await loom.entity("account", customer).summary();
  return { account, invoices: await invoicesOf(loom, customer) };
}

/** Mints the token with which a customer's browser shows one of her invoices, and presses its buttons. */
export async function invoiceToken(loom: ProjectClient, customer: string, invoice: string) {
  // Loom does not know whose invoice this is, so this check is what keeps customers apart.
  if (!(await invoicesOf(loom, customer)).includes(invoice)) throw new RangeError("you have no such invoice");
  return loom.mintToken({
    execution: invoice,
    // The token has no `answer`, so the customer cannot approve her own waiver.
    allow: ["watch", "call"],
    only: ["payNow", "applyCoupon", "askForWaiver"],
    expires: "10m",
    for: customer,
  });
}
