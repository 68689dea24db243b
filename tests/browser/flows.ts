// The flows and tools of the project that the browser tests deploy.

import { Failure, flow, projection, tool } from "loom";

const pause = (ms: number) => new Promise((resolve) => setTimeout(resolve, ms));

/** Makes a tool that takes long enough to get a visible bar in the waterfall. */
const slowTool = (id: string, ms: number, output: unknown) => tool(id, () => pause(ms).then(() => output));

export const reserve = slowTool("reserve", 300, { warehouse: "AMS-2" });
export const score = slowTool("score", 450, { risk: 0.12 });
export const ship = slowTool("ship", 20, { tracking: "3SABC1042" });
export const echo = tool("echo", (_, value: unknown) => value);

export const charge = tool("charge", async (ctx) => {
  await pause(180);
  if (ctx.attempt.number < 3) throw Failure.transient("provider_busy", "the payment provider is busy");
  return { payment: "pay_8f31" };
});

export const transfer = tool("transfer", () => {
  throw Failure.unknown("no_answer", "the bank took the request and did not answer");
});

/** Reports progress until the test writes a file. */
export const write = tool("write", async (ctx) => {
  while (ctx.readDir("/signals").length === 0) {
    ctx.progress("<b>word</b> ");
    await pause(50);
  }
  return "written";
});

export const screening = flow("screening", (ctx, customer: string) => ctx.step(score, customer));

const answerSchema = {
  type: "object",
  properties: { approved: { type: "boolean", title: "Approve" }, note: { type: "string", title: "Note" } },
  required: ["approved"],
};

export const order = flow("order", async (ctx, order: { customer: string; total: string }) => {
  await Promise.all([ctx.step(reserve, order), ctx.child(screening, order.customer)]);
  await ctx.sleep(250);
  await ctx.step(charge, order);
  ctx.surface().set("stage", "awaiting approval");
  const view = { ...order, risk: 0.12, reason: "over the limit for a first order" };
  const answer = await ctx.gate<{ approved: boolean }>("approval", { view, answerSchema, timeout: "3d" });
  if (!answer.approved) throw Failure.permanent("rejected", "the order was rejected");
  return { answer, ...((await ctx.step(ship, order)) as object) };
});

export const ask = flow("ask", (ctx, options: object) => ctx.gate("question", options));

export const hostile = flow("hostile", async (ctx, text: string) => {
  const name = text.replaceAll("/", "");
  await ctx.step(echo, { [text]: text }, { id: name });
  ctx.emit(name, text);
  ctx.surface().set("text", text);
  const properties = { [text]: { description: text, enum: [text] } };
  await ctx.gate(name, { view: text, answerSchema: { type: "object", properties } });
  throw Failure.permanent(text, text, { data: text });
});

export const payout = flow("payout", (ctx) => ctx.step(transfer, null));

export const draft = flow("draft", (ctx) => Promise.all([ctx.step(write, null), ctx.gate("title")]));

export const tab = flow("tab", async (ctx, total: number) =>
  ctx.continueAsNew(total + (await ctx.receive<number>("add"))),
);

/** Every step but the last is denied, because a debug build journals a denied step five times as fast. */
export const long = flow("long", async (ctx, steps: number) => {
  for (let step = 1; step < steps; step++) await ctx.step("unlisted", step).catch(() => {});
  return await ctx.step(echo, "the last");
});

/** The migration test changes this text and deploys again. */
const RULES = "old rules";

export const claim = flow("claim", async (ctx, citesRules: boolean) => {
  await ctx.step(echo, citesRules ? RULES : "any rules");
  return [await ctx.gate("review"), RULES];
});

export const note = flow("note", () => "noted");

/** Reports its input as progress until the test writes a file. */
export const say = tool("say", async (ctx, text: string) => {
  while (ctx.readDir("/signals").length === 0) {
    ctx.progress(text);
    await pause(100);
  }
});

export const shop = flow("shop", async (ctx, { text, speaks }: { text: string; speaks?: boolean }) => {
  const notes: unknown[] = [];
  ctx.surface().set("text", text);
  ctx.surface().set("notes", 0);
  ctx.surface().append("lines", { text, at: 1_800_000_000_000 });
  ctx.emit("SOLD", { product: text, cents: 1200 });
  ctx.handle("note", (note: unknown) => ctx.surface().set("notes", notes.push(note)));
  if (speaks) await ctx.step(say, text);
  const view = { customer: text, total: "1249.00 EUR", lines: [{ item: text, quantity: 2 }] };
  const yesOrNo = { ...answerSchema, properties: { approved: { type: "boolean" } } };
  return { answer: await ctx.gate("approval", { view, answerSchema: yesOrNo }), notes };
});

/** The parent and the child each run a step with the id `say#0`. */
export const family = flow("family", (ctx) =>
  Promise.all([ctx.step(say, "parent "), ctx.child(shop, { text: "child ", speaks: true })]),
);

export const sales = projection("sales", {
  initial: { product: "", cents: 0 },
  on: { SOLD: (_, event) => event.payload },
});

export const broken = projection("broken", {
  initial: 0,
  on: {
    SOLD: () => {
      throw new Error("<b>no such product</b>");
    },
  },
});
