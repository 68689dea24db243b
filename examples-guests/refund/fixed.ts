// New refunds are capped before they are shown for approval. Those that were shown already are capped after.

import { flow } from "loom";
import { cap, pay, type Refund } from "./refund.ts";

export const refund = flow("refund", async (ctx, { order, cents }: Refund) => {
  const isNew = ctx.patched("cap-first");
  if (isNew) cents = await ctx.step(cap, { order, cents });
  await ctx.gate("approval", { view: { order, cents } });
  if (!isNew) cents = await ctx.step(cap, { order, cents });
  return ctx.step(pay, { order, cents });
});
