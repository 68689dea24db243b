// Everything that the web application asks of Loom. The types come from `loom client`.

import type { AccountOpenInput, InvoiceInput, InvoiceOutput, ProjectClient } from "../build/api.ts";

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

/** Returns a customer's account and invoices, newest first. Reading them adds nothing to any log. */
export async function overview(loom: ProjectClient, customer: string) {
  const account = await loom.entity("account", customer).summary();
  const invoices: (InvoiceOutput & { id: string })[] = [];
  for await (const { executionId } of loom.list({ flow: "invoice", attributes: { customer } })) {
    const { published, state } = await loom.execution(executionId).surface("ui");
    if (published) invoices.push({ id: executionId, ...(state as InvoiceOutput) });
  }
  return { account, invoices };
}
