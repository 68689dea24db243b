import { Failure, entity, flow, projection, tool } from "loom";

const text = { type: "string" };
const integer = { type: "integer" };
const Order = { type: "object", properties: { item: text, cents: integer }, required: ["item", "cents"] };

export const order = flow(
  { id: "order", inputSchema: Order, outputSchema: text },
  (ctx, { cents }: { cents: number }) => ctx.step("charge", cents),
);

export const trial = flow("trial", async (ctx) => {
  let phase = "free";
  ctx.handle("phase", () => phase);
  ctx.handle("charge", () => ctx.step("charge", 1));
  ctx.handle("nap", () => ctx.sleep("1h").then(() => "rested"));
  await ctx.sleep("30d");
  phase = "paid";
  await ctx.step("charge", 900);
  await ctx.sleep("30d");
  return "ended";
});

export const cart = flow(
  { id: "cart", requests: { add: { inputSchema: text, outputSchema: integer } }, topics: { close: text } },
  async (ctx) => {
    const items: string[] = [];
    ctx.handle("add", (item: string) => items.push(item));
    ctx.handle("refuse", () => Promise.reject(Failure.permanent("no", "it is refused", { data: 7 })));
    ctx.handle("wait", () => ctx.receive("go"));
    return { items, note: await ctx.receive("close") };
  },
);

export const counter = entity("counter", {
  initial: { n: 0 },
  handlers: {
    add: { inputSchema: integer, outputSchema: integer, run: (_, state, by: number) => (state.n += by) },
  },
  queries: { get: (state) => state.n },
});

export const echo = flow("echo", (_, input: unknown) => input);

export const refuse = flow("refuse", () => {
  throw Failure.permanent("sold-out", "none is left", { data: { left: 0 } });
});

export const review = flow("review", async (ctx) => [
  await ctx.gate("approval", { view: "first" }),
  await ctx.gate("approval", { view: "second", correlationKey: ctx.executionId }),
]);

export const ticker = flow("ticker", async (ctx, count: number) => {
  for (let tick = 0; tick < count; tick++) ctx.surface().append("seen", await ctx.receive("tick"));
  return count;
});

export const work = flow("work", (ctx, steps: [tool: string, input: unknown][]) =>
  Promise.all(steps.map(([name, input]) => ctx.step(name, input))),
);

export const relay = flow("relay", async (ctx) => ctx.step("double", await ctx.receive("go")));

export const double = tool("double", (ctx, value: number) => {
  ctx.progress("halfway");
  return value * 2;
});

export const charge = tool("charge", () => "the real tool ran");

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
