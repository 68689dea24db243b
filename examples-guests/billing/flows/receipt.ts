// Subscribes to the event `invoice.paid` in loom.toml. The invoice does not know that this flow exists.

import { flow } from "loom";
import { z } from "zod";

export const receipt = flow(
  { id: "receipt", inputSchema: z.object({ customer: z.string(), cents: z.int() }) },
  async (ctx, { customer, cents }) => {
    await ctx.step("email", { customer, text: `Thank you for paying $${(cents / 100).toFixed(2)}.` });
  },
);
