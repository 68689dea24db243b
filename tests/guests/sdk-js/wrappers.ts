// Flows that wait through promises made by hand, which forget that an operation can fail.

import { type Context, Failure, flow, tool } from "loom";

const DAY = 86_400_000;

export const echo = tool("echo", (_, value: unknown) => value);
export const decline = tool("decline", () => {
  throw Failure.permanent("declined", "the card was declined");
});
export const waiting = flow("waiting", (ctx) => ctx.gate("never"));

const pause = (ms: number) => new Promise((go) => setTimeout(go, ms));

/** Runs `work`, and then a cleanup that takes a timer and a step. */
async function guarded(ctx: Context, name: string, work: () => Promise<unknown>): Promise<void> {
  try {
    await work();
    ctx.emit("went on");
  } finally {
    await pause(1);
    ctx.emit("cleaned", await ctx.step(echo, name));
  }
}

/** Keeps an operation open whatever happens, so that the flow is never found deadlocked. */
async function listen(ctx: Context): Promise<never> {
  for (;;) await ctx.receive("other").catch(() => {});
}

const waits: Record<string, (ctx: Context) => Promise<unknown>> = {
  receive: (ctx) => new Promise((go) => ctx.receive("x").then(go)),
  gate: (ctx) => new Promise((go) => void ctx.gate("g").then((answer) => go(answer))),
  sleep: (ctx) => new Promise((go) => ctx.sleep(DAY).then(go)),
  child: (ctx) => new Promise((go) => ctx.child(waiting).then(go)),
  timeout: () => pause(DAY),
  callback: () => new Promise((go) => setTimeout(() => go(1), DAY)),
  stuck: (ctx) => {
    void ctx.receive("x").catch(() => {});
    return new Promise(() => {});
  },
  ticking: () => {
    setInterval(() => {}, DAY);
    return new Promise(() => {});
  },
  listening: (ctx) => {
    void listen(ctx);
    return waits.receive(ctx);
  },
  resolvers: (ctx) => {
    void listen(ctx);
    const { promise, resolve } = Promise.withResolvers();
    void ctx.receive("x").then(resolve);
    return promise;
  },
  limited: (ctx) => ctx.timeout(2 * DAY, (ctx) => waits.receive(ctx)),
  nested: (ctx) => new Promise((go) => void guarded(ctx, "inner", () => waits.callback(ctx)).then(go)),

  step: (ctx) => new Promise((go) => ctx.step(decline).then(go)),
  stepBeside: (ctx) => {
    void listen(ctx);
    return new Promise((go) => void ctx.step(decline).then(String).then(go));
  },
  laterStep: (ctx) => {
    const work = ctx.step(echo, 1).then(() => ctx.step(decline));
    return new Promise((go) => void work.then(go));
  },
  deadlock: () => new Promise(() => {}),
};

export const wrapped = flow("wrapped", (ctx, name: string) => guarded(ctx, name, () => waits[name](ctx)));

/** What must not change. */
export const ordinary = flow("ordinary", async (ctx) => {
  class Later extends Promise<number> {}
  const native = (async () => 1)();
  const handled = new Promise((go) => ctx.step(decline).then(go, () => ctx.step(echo, "plan B").then(go)));
  return [
    native instanceof Promise && Promise.resolve(native) === native,
    Later.resolve(1).then() instanceof Later,
    await new Later((go) => go(2)),
    await new Promise(() => JSON.parse("{")).catch((error) => error.name),
    await handled,
  ];
});

export const undo = tool("undo", (ctx, what: string) => ctx.emit("undone", what));

/** Sagas that are abandoned: by a timeout, by a `select`, by the saga around them, and by the flow's end. */
export const abandoned = flow("abandoned", async (ctx) => {
  const stall =
    (name: string, compensator = "undo") =>
    (ctx: Context) =>
      ctx.saga(async (ctx) => {
        await ctx.step(echo, name, { undo: compensator });
        await ctx.gate("never");
      });
  const outcome = (work: Promise<unknown>) =>
    work.catch((failure: Failure) => [failure.code, failure.failedCompensations.length]);
  const quick = async (ctx: Context) => ctx.decide("quick", 1);
  const outcomes = [
    await outcome(ctx.timeout(1, stall("timeout"))),
    await outcome(ctx.select({ slow: stall("select"), quick })),
    await outcome(ctx.select({ slow: stall("failing", "decline"), quick })),
  ];
  const outer = ctx.saga(async (ctx) => {
    ctx.onFailure(undo, "outer");
    await Promise.all([stall("inner")(ctx), ctx.step(decline)]);
  });
  outcomes.push(await outcome(outer));
  void stall("last")(ctx);
  return outcomes;
});
