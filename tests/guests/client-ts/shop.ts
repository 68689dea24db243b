// The flows that the client's tests drive.

import { entity, Failure, flow, projection, tool } from "loom";
import { z } from "zod";

export const total = tool("total", (_ctx, cents: number[]) => cents.reduce((sum, item) => sum + item, 0));

export const charge = tool("charge", (_ctx, _cents: number): { paymentId: string } => {
  throw Failure.permanent("not_mocked", "the real tool has run");
});

export const order = flow(
  {
    id: "order",
    inputSchema: z.object({ customer: z.string(), cents: z.array(z.number()) }),
    outputSchema: z.object({ paymentId: z.string(), paidAt: z.number() }),
  },
  async (ctx, input) => {
    const cents = await ctx.step(total, input.cents);
    await ctx.sleep("3d");
    const { paymentId } = await ctx.step(charge, cents);
    return { paymentId, paidAt: Date.now() };
  },
);

export const cart = flow(
  {
    id: "cart",
    outputSchema: z.array(z.string()),
    requests: { add: { inputSchema: z.string(), outputSchema: z.number() } },
    topics: { close: z.object({ note: z.string() }) },
  },
  async (ctx) => {
    const items: string[] = [];
    ctx.handle("add", async (item) => {
      if (item === "unicorn") throw Failure.permanent("sold_out", "none is left", { data: { item } });
      if (item === "piano") await ctx.sleep("2h");
      ctx.surface().append("items", item);
      return items.push(item);
    });
    const { note } = await ctx.receive("close");
    return [...items, note];
  },
);

/** Opens the same gate `rounds` times. */
export const review = flow("review", async (ctx, rounds: number) => {
  const answers: unknown[] = [];
  for (let round = 0; round < rounds; round++) {
    const correlationKey = `${ctx.executionId}-${round}`;
    answers.push(await ctx.gate("approval", { view: { round }, timeout: "7d", correlationKey }));
  }
  return answers;
});

export const echo = flow("echo", (_ctx, value: unknown) => value);

export const counter = entity("counter", {
  initial: { n: 0 },
  handlers: {
    add: { inputSchema: z.number(), outputSchema: z.number(), run: (_ctx, state, by) => (state.n += by) },
  },
  queries: { get: (state) => state.n },
});

/** Runs one step of a worker's tool for each input, all at once. */
export const job = flow("job", async (ctx, { tool, inputs }: { tool: string; inputs: unknown[] }) => {
  return await Promise.all(inputs.map((input) => ctx.step(tool, input)));
});

interface Payment {
  cents: number;
  plan: string;
}

export const subscription = flow("subscription", async (ctx) => {
  ctx.handle("pay", (payment: Payment) => {
    if (payment.cents < 0) throw Failure.permanent("negative", "the amount is negative");
    ctx.emit("PAID", payment);
    ctx.surface().increment("cents", payment.cents);
    return "thanks";
  });
  ctx.handle("credit", () => "credited");
  ctx.surface().set("cents", 0);
  return await ctx.gate("close", { view: "Close it?" });
});

export const revenue = projection("revenue", {
  initial: { cents: 0, plan: "free" },
  on: { PAID: (state, { payload }) => ({ cents: state.cents + payload.cents, plan: payload.plan }) },
});

export const shout = tool("shout", (ctx, text: string) => ctx.progress(text));

export const parent = flow("parent", async (ctx) => {
  await ctx.receive("go");
  await ctx.step(shout, "own");
  await ctx.child(child);
});

export const child = flow("child", (ctx) => ctx.step(shout, "child's"));
