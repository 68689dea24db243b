// One execution for each invoice. It charges the card, and reminds the customer while the card is declined.

import { Failure, flow } from "loom";
import { z } from "zod";
import { account } from "./account.ts";

const PRICES = { basic: 900, pro: 2900 };
const PERCENT_OFF = new Map([["HALF", 50]]);
const REMINDERS = 3;

const Bill = z.object({
  period: z.string(),
  cents: z.int(),
  coupon: z.string().nullable(),
  status: z.enum(["charging", "overdue", "paid", "waived", "unpaid"]),
});
type Bill = z.infer<typeof Bill>;

export const invoice = flow(
  {
    id: "invoice",
    inputSchema: z.object({ customer: z.string(), plan: z.enum(["basic", "pro"]), period: z.string() }),
    outputSchema: Bill,
    requests: {
      payNow: { outputSchema: Bill },
      applyCoupon: { inputSchema: z.string().max(20), outputSchema: Bill },
    },
    topics: { waive: z.object({ reason: z.string().min(1).max(200) }) },
  },
  async (ctx, { customer, plan, period }) => {
    const owner = ctx.entity(account, customer);
    const bill: Bill = { period, cents: PRICES[plan], coupon: null, status: "charging" };

    // The page polls the surface, which neither wakes this flow nor adds to its log.
    function update(changes: Partial<Bill>): void {
      ctx.surface().set("", Object.assign(bill, changes));
    }

    async function charge(): Promise<void> {
      update({ status: "charging" });
      try {
        const { card } = await owner.summary();
        await ctx.step("charge", { card, cents: bill.cents });
        update({ status: "paid" });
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
    ctx.handle("applyCoupon", (coupon) => {
      const percent = PERCENT_OFF.get(coupon);
      if (percent === undefined) throw Failure.permanent("bad_coupon", `there is no coupon ${coupon}`);
      return ifOverdue(() => update({ coupon, cents: Math.round((PRICES[plan] * (100 - percent)) / 100) }));
    });

    const isOpen = (): boolean => bill.status === "charging" || bill.status === "overdue";
    await charge();
    for (let reminder = 1; reminder <= REMINDERS && isOpen(); reminder++) {
      await ctx.step("email", { customer, text: `Reminder ${reminder}: your card was declined.` });
      const winner = await ctx.select({
        closed: ctx.until(() => !isOpen()),
        waived: ctx.receive("waive"),
        due: ctx.sleep("3d"),
      });
      if (winner.name === "waived") await ifOverdue(() => update({ status: "waived" }));
      if (winner.name === "due") await ifOverdue(charge);
    }
    await ifOverdue(() => update({ status: "unpaid" }));

    const isPaid = bill.status === "paid";
    if (bill.status !== "waived") await owner.record({ cents: bill.cents, isPaid });
    if (isPaid) await ctx.publish("invoice.paid", { customer, cents: bill.cents });
    return bill;
  },
);
