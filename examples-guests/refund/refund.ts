// A flow with a bug: it refunds more than was paid. fixed.ts mends it, also for refunds that are waiting.

import { flow, tool } from "loom";

export type Refund = { order: string; cents: number };

export const cap = tool("cap", (_, { cents }: Refund) => Math.min(cents, 900));
export const pay = tool("pay", (_, { order, cents }: Refund) => `refunded ${cents} on ${order}`);

export const refund = flow("refund", async (ctx, { order, cents }: Refund) => {
  await ctx.gate("approval", { view: { order, cents } });
  return ctx.step(pay, { order, cents });
});
