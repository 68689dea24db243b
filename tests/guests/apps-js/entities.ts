// Entities, and flows that call them.

import { Failure, entity, flow } from "loom";
import { z } from "zod";
import { echo } from "./tools.ts";

export const counter = entity("counter", {
  initial: { n: 0 },
  handlers: { add: (ctx, state, by: number) => (state.n += by) },
  queries: { get: (state) => state.n },
});

export const tally = flow("tally", async (ctx, key: string) => {
  const total = await ctx.entity(counter, key).add(2);
  await ctx.publish("tally.changed", { key, total });
  ctx.setAttributes({ counter: key });
  return total;
});

export const wallet = entity("wallet", {
  initial: { cents: 0 },
  stateSchema: z.object({ cents: z.int().min(0) }),
  handlers: {
    pay: {
      inputSchema: z.int().refine((cents) => cents % 5 === 0, "round it to 5 cents"),
      run: (ctx, state, cents) => (state.cents -= cents),
    },
  },
});

interface Notes {
  items: unknown[];
  title?: string;
}

/** Each handler changes the state first, so a test can see whether the change was kept. */
export const notes = entity("notes", {
  initial: { items: [], title: "untitled" } as Notes,
  handlers: {
    async add(ctx, state, item: unknown = "default") {
      state.items.push(item);
      return [ctx.key, await ctx.step(echo, state.items.length)];
    },
    async refuse(ctx, state) {
      state.items.push("refused");
      await ctx.step(echo, null);
      throw Failure.permanent("refused", "it is refused", { data: 7 });
    },
    undo: (ctx, state) =>
      ctx.saga(async (ctx) => {
        state.items.push("undone");
        await ctx.step(echo, "compensate", { undo: echo });
        throw new Error("the saga fails");
      }),
    keepMap: (_, state) => void state.items.push(new Map()),
    grow: (_, state) => void state.items.push("x".repeat(20_000)),
    async deadlock(ctx, state) {
      state.items.push("stuck");
      await ctx.until(() => false);
    },
    handle: (ctx) => ctx.handle("more", () => {}),
    leaveOpen(ctx, state) {
      void ctx.receive("late").then((message) => state.items.push(message));
      setTimeout(() => ctx.emit("timer.fired"), 1);
    },
    spoil(_, state) {
      state.items = [new Date(0)];
      delete state.title;
    },
    inspect: (_, state) => [typeof state.items[0], state.title],
    async wait(ctx, state) {
      state.items.push("waiting");
      return await ctx.receive("go");
    },
  },
  queries: {
    all: (state) => state.items,
    at: (state, index: number = 0) => state.items[index],
  },
});

export const caller = flow("caller", async (ctx, target: string) => {
  // Neither `await` nor an async function's `return` may take the proxy for a promise.
  const proxy = await Promise.resolve(ctx.entity(notes, "called"));
  const refusal = await proxy.refuse().catch((error: Failure) => [error.code, error.data]);
  const added = await proxy.add("from a flow", { id: "add" });
  return {
    refusal,
    added,
    all: await ctx.entity("notes", "called").all(),
    count: await ctx.call(target, "count"),
  };
});
