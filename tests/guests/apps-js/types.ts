// Checked by tsc and never run: the types of requests, topics, entities and projections.

import { type Context, type Operation, type ProjectionEvent, entity, flow, projection, tool } from "loom";
import { z } from "zod";

type Same<A, B> = (<T>() => T extends A ? 1 : 2) extends <T>() => T extends B ? 1 : 2 ? true : false;
/** `is<T>()(value)` compiles only if `value` has exactly the type `T`. */
declare function is<Expected>(): <T>(
  value: T,
  ...wrong: Same<T, Expected> extends true ? [] : [never]
) => void;
declare function helper(ctx: Context): void;

const Day = z.iso.date().transform((text) => new Date(text));

flow("undeclared", async (ctx) => {
  ctx.handle("plain", (by: number) => by);
  ctx.handle("nothing", () => {});
  ctx.handle("unknown", (payload) => is<unknown>()(payload));
  ctx.handle("parsed", (day) => is<Date>()(day), { schema: Day });
  ctx.handle("checked", (by: number) => by, { schema: { type: "number" } });
  // @ts-expect-error -- text arrives
  ctx.handle("date", (day: Date) => day);
  // @ts-expect-error -- the schema gives a Date
  ctx.handle("other", (day: string) => day, { schema: Day });
  is<void>()(
    await ctx.timeout(
      "1h",
      ctx.until(() => true),
    ),
  );
  is<string>()(await ctx.call<Date>("other", "when"));
  is<string[]>()((await ctx.publish("order.placed", {}, { id: "7" })).executions);
  ctx.setAttributes({ customer: "c-7", count: 1, isOpen: true, old: null });
  // @ts-expect-error -- an attribute cannot be a list
  ctx.setAttributes({ tags: [] });
});

const declared = flow(
  {
    id: "declared",
    inputSchema: z.number(),
    requests: {
      move: { inputSchema: Day, outputSchema: z.string() },
      count: { inputSchema: { type: "number" } },
    },
    topics: { day: Day, note: { type: "string" } },
  },
  async (ctx, input) => {
    is<number>()(input);
    helper(ctx);
    ctx.handle("move", async (day) => (is<Date>()(day), ""));
    ctx.handle("count", (by: number) => by);
    ctx.handle("extra", (text: string) => text);
    // @ts-expect-error -- the output must be text
    ctx.handle("move", () => 1);
    // @ts-expect-error -- the schema gives a Date
    ctx.handle("move", (day: string) => day);
    is<Date>()(await ctx.receive("day"));
    is<unknown>()(await ctx.receive("note"));
    is<string>()(await ctx.receive<string>("note"));
    return 1;
  },
);
flow(
  { id: "topics", topics: { day: Day } },
  async (ctx, input: string) => is<Date>()(await ctx.receive("day")) ?? input,
);
// @ts-expect-error -- a tool has no topics
tool({ id: "topics", topics: {} }, () => {});
tool("signal", (ctx) => fetch("", { signal: ctx.signal }).then(() => null));

const account = entity("account", {
  initial: { cents: 0, notes: [] as string[] },
  handlers: {
    add: (ctx, state, by: number) => {
      helper(ctx);
      is<string>()(ctx.key);
      is<string[]>()(state.notes);
      return (state.cents += by);
    },
    tip: (_, state, by: number = 1) => (state.cents += by),
    reset: async (_, state) => void (state.cents = 0),
    ping: () => "pong",
    due: { inputSchema: Day, run: (_, state, day) => (is<Date>()(day), is<number>()(state.cents), day) },
    note: { inputSchema: { type: "string" }, run: (_, state, note: string) => state.notes.push(note) },
    receipt: { outputSchema: z.object({ currency: z.string().default("EUR") }), run: () => ({}) },
  },
  queries: {
    get: (state) => state.cents,
    over: { inputSchema: z.number(), run: (state, limit) => state.cents > limit },
  },
});

export async function calls(ctx: Context): Promise<void> {
  is<number>()(await ctx.child(declared, 1));
  const proxy = ctx.entity(account, "a");
  is<Operation<number>>()(proxy.add(1, { id: "deposit" }));
  is<number>()(await proxy.tip());
  is<number>()(await proxy.tip(2));
  is<null>()(await proxy.reset());
  is<string>()(await proxy.ping());
  is<string>()(await proxy.due("2030-01-31"));
  is<number>()(await proxy.note(""));
  is<{ currency: string }>()(await proxy.receipt());
  is<number>()(await proxy.get());
  is<boolean>()(await proxy.over(1));
  is<unknown>()(await ctx.entity("account", "a").anything(1));
  // @ts-expect-error -- it takes a number
  await proxy.add("1");
  // @ts-expect-error -- it needs a payload
  await proxy.add();
  // @ts-expect-error -- it takes no payload
  await proxy.reset(1);
  // @ts-expect-error -- the schema takes text
  await proxy.due(new Date());
  // @ts-expect-error -- there is no such handler
  await proxy.subtract(1);
  // @ts-expect-error -- an entity is not a child
  await ctx.child(account);
}

entity("parsed", {
  initial: {},
  stateSchema: z.object({ plan: z.enum(["free", "pro"]).default("free") }),
  handlers: { upgrade: (_, state) => is<"free" | "pro">()(state.plan) },
});
// @ts-expect-error -- the initial state does not fit
entity("unfit", { initial: { n: "" }, stateSchema: z.object({ n: z.number() }), handlers: {} });
// @ts-expect-error -- a handler could not change a number
entity("primitive", { initial: 0, handlers: {} });
// @ts-expect-error -- the state is kept as JSON
entity("date", { initial: { at: new Date() }, handlers: {} });
// @ts-expect-error -- text arrives
entity("payload", { initial: {}, handlers: { at: (_, __, day: Date) => day } });
// @ts-expect-error -- the output does not fit
entity("output", { initial: {}, handlers: { at: { outputSchema: z.string(), run: () => 1 } } });
// @ts-expect-error -- a query cannot change the state
entity("query", { initial: { n: 0 }, handlers: {}, queries: { set: (state) => (state.n = 1) } });

const paid = projection("paid", {
  initial: { cents: 0 },
  on: { PAID: (state, event: ProjectionEvent<number>) => ({ cents: state.cents + event.payload }) },
});
is<{ cents: number }>()(paid.fold([{ type: "PAID", payload: 7 }]));
// @ts-expect-error -- a handler returns the next state
projection("nothing", { initial: { n: 0 }, on: { A: (state) => void state.n++ } });
// @ts-expect-error -- the next state has the type of the initial one
projection("other", { initial: { n: 0 }, on: { A: () => ({ n: "" }) } });
// @ts-expect-error -- a handler cannot wait
projection("slow", { initial: { n: 0 }, on: { A: async (state) => state } });
// @ts-expect-error -- the state is kept as JSON
projection("date", { initial: { at: new Date() }, on: {} });
// @ts-expect-error -- a projection is not a child
flow("parent", (ctx) => ctx.child(paid));
