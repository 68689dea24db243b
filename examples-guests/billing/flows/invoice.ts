// One execution for each invoice. It charges the card, and reminds the customer while the card is declined.

import { Failure, flow } from "loom";
import { z } from "zod";
import { account } from "./account.ts";
import type { Payment } from "./revenue.ts";

const PRICES = { basic: 900, pro: 2900 };
const PERCENT_OFF = new Map([["HALF", 50]]);
const REMINDERS = 3;
const MANAGER = "meg@example.com";
const TONES = { charging: "info", overdue: "warning", paid: "success", waived: "neutral", unpaid: "danger" };

const Bill = z.object({
  period: z.string(),
  cents: z.int(),
  coupon: z.string().nullable(),
  status: z.enum(["charging", "overdue", "paid", "waived", "unpaid"]),
});
type Bill = z.infer<typeof Bill>;

const dollars = (cents: number): string => `$${(cents / 100).toFixed(2)}`;

export const invoice = flow(
  {
    id: "invoice",
    inputSchema: z.object({ customer: z.string(), plan: z.enum(["basic", "pro"]), period: z.string() }),
    outputSchema: Bill,
    requests: {
      payNow: { outputSchema: Bill },
      // A form sends an object, with a key for each field.
      applyCoupon: { inputSchema: z.object({ coupon: z.string().max(20) }), outputSchema: Bill },
      askForWaiver: { inputSchema: z.object({ reason: z.string().min(1).max(200) }), outputSchema: Bill },
    },
  },
  async (ctx, { customer, plan, period }) => {
    const owner = ctx.entity(account, customer);
    const bill: Bill = { period, cents: PRICES[plan], coupon: null, status: "charging" };
    let waiverReason: string | undefined;

    // views/invoice.json draws this surface. The customer can read all of it, so it holds nothing for staff.
    const ui = ctx.surface();
    ui.set("", { plan, period: period.split("T")[0] });
    function update(changes: Partial<Bill>): void {
      const { status, cents } = Object.assign(bill, changes);
      const isOverdue = status === "overdue";
      ui.merge("", { amount: dollars(cents), status, tone: TONES[status], isOverdue });
    }

    async function charge(): Promise<void> {
      update({ status: "charging" });
      try {
        const { card } = await owner.summary();
        await ctx.step("charge", { card, cents: bill.cents });
        update({ status: "paid" });
        ctx.emit("PAID", { plan, cents: bill.cents } satisfies Payment);
      } catch (error) {
        update({ status: "overdue" });
        if (!(error instanceof Failure && error.code === "card_declined")) throw error;
      }
    }

    // Handlers run alongside each other and the loop below. This lock keeps them from charging twice.
    async function ifOverdue(change: () => void | Promise<void>): Promise<Bill> {
      await ctx.until(() => bill.status !== "charging");
      if (bill.status === "overdue") await change();
      return bill;
    }

    ctx.handle("payNow", () => ifOverdue(charge));
    ctx.handle("applyCoupon", ({ coupon }) => {
      const percent = PERCENT_OFF.get(coupon);
      if (percent === undefined) throw Failure.permanent("bad_coupon", `there is no coupon ${coupon}`);
      return ifOverdue(() => update({ coupon, cents: Math.round((PRICES[plan] * (100 - percent)) / 100) }));
    });
    ctx.handle("askForWaiver", ({ reason }) => ifOverdue(() => void (waiverReason ??= reason)));

    const isOpen = (): boolean => bill.status === "charging" || bill.status === "overdue";
    const closed = () => ctx.until(() => !isOpen());

    async function remind(): Promise<void> {
      for (let reminder = 1; reminder <= REMINDERS && isOpen(); reminder++) {
        await ctx.step("email", { customer, text: `Reminder ${reminder}: your card was declined.` });
        await ctx.select({ closed: closed(), due: ctx.sleep("3d") });
        await ifOverdue(charge);
      }
      await ifOverdue(() => update({ status: "unpaid" }));
    }

    async function reviewWaiver(): Promise<void> {
      await ctx.until(() => waiverReason !== undefined || !isOpen());
      if (!isOpen()) return;
      ui.set("waiver", "You have asked a manager to waive this invoice.");
      // The gate must be open before the step that mails its link. The link's page shows the gate's `view`.
      const answer = ctx.gate("waiver", {
        view: { customer, plan, amount: dollars(bill.cents), reason: waiverReason },
        answerSchema: z.object({ approved: z.boolean() }),
      });
      await ctx.step("emailLink", {
        text: `Customer ${customer} asks you to waive an invoice.`,
        link: { gate: "waiver", for: MANAGER, expires: "10d" },
      });
      // If the invoice closes first, the gate is abandoned, which closes the manager's link.
      const winner = await ctx.select({ closed: closed(), answer });
      if (winner.name === "closed") return ui.remove("waiver");
      const { approved } = winner.value;
      ui.set("waiver", `A manager has ${approved ? "approved" : "refused"} your request for a waiver.`);
      if (approved) await ifOverdue(() => update({ status: "waived" }));
    }

    await charge();
    // The reminders go on while the manager decides.
    await Promise.all([remind(), reviewWaiver()]);

    const isPaid = bill.status === "paid";
    if (bill.status !== "waived") await owner.record({ cents: bill.cents, isPaid });
    if (isPaid) await ctx.publish("invoice.paid", { customer, cents: bill.cents });
    return bill;
  },
);
