// The flows and entities that test the host's handling of requests, events and attributes.

import { Failure, entity, flow } from "loom";

const text = { type: "string" };
const secret = { type: "object", properties: { pin: { type: "string", "x-sensitive": true } } };

export const counter = entity("counter", {
  initial: { n: 0 },
  handlers: {
    add: { inputSchema: { type: "integer" }, run: (_, state, by: number) => (state.n += by) },
    slow: async (ctx, state) => {
      state.n += 100;
      await ctx.gate("go");
      return state.n;
    },
    // Passes the request on to the first of `keys`.
    relay: (ctx, _, keys: string[]): unknown =>
      keys.length ? ctx.entity("counter", keys[0]).relay(keys.slice(1)) : "end",
    peek: (ctx, _, key: string): unknown => ctx.entity("counter", key).get(),
    hog: () => {
      const kept = [];
      for (;;) kept.push(new Uint8Array(1 << 20).fill(1));
    },
    viaChild: (ctx) => ctx.child("bump", ctx.key),
    grow: (_, state, bytes: number) => void Object.assign(state, { filler: "x".repeat(bytes) }),
  },
  queries: { get: (state) => state.n, version: () => "VERSION-1" },
});

export const vault = entity("vault", {
  initial: { pin: "" },
  stateSchema: secret,
  handlers: {
    swap: {
      inputSchema: secret,
      outputSchema: secret,
      run: (_, state, next: { pin: string }) => {
        const old = { pin: state.pin };
        state.pin = next.pin;
        return old;
      },
    },
  },
  queries: { peek: { outputSchema: secret, run: (state) => state } },
});

export const bump = flow("bump", (ctx, key: string) => ctx.entity(counter, key).add(1));

export const rotate = flow("rotate", (ctx, key: string) =>
  ctx.entity(vault, key).swap({ pin: "pin-by-flow" }),
);

export const desk = flow({ id: "desk", topics: { note: text } }, async (ctx, served: number) => {
  let next: "continue" | "end" | undefined;
  ctx.handle("count", () => ++served, { schema: { type: "null" } });
  ctx.handle("refuse", () => Promise.reject(Failure.permanent("no", "not today")));
  ctx.handle("note", () => ctx.receive("note"));
  ctx.handle("finish", (how: "continue" | "end") => void (next = how));
  await ctx.until(() => next !== undefined);
  return next === "continue" ? ctx.continueAsNew(served) : served;
});

export const ask = flow("ask", (ctx, call: { to: string; name: string }) =>
  ctx.call(call.to, call.name).catch((failure: Failure) => failure.code),
);

export const impatient = flow("impatient", async (ctx, to: string) => {
  await ctx.select({ reply: ctx.call(to, "note"), enough: ctx.receive("enough") });
});

const order = { type: "object", required: ["n"], properties: { n: { type: "integer" } } };

export const ship = flow({ id: "ship", inputSchema: order }, (_, input: { n: number }) => input.n);

export const bill = flow("bill", (_, input: unknown) => input);

export const place = flow("place", (ctx, input: unknown) => ctx.publish("order.placed", input));

export const tagged = flow("tagged", async (ctx, input: { again?: unknown }) => {
  ctx.setAttributes((await ctx.receive("set")) as Record<string, string | null>);
  return input.again ? ctx.continueAsNew({}) : "done";
});
