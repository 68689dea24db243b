// The Rust probe's flows, call for call, so that their journals can be compared.

import { type Context, Failure, type Flow, flow, tool } from "loom";

export * from "./projections.ts";

export const echo = tool("echo", (_, input: unknown) => input);
export const double = tool("double", (_, n: number) => n * 2);
export const undo = tool("undo", (ctx, what: number) => ctx.emit("probe.undone", what));
export const nap = tool(
  "nap",
  (_, ms: number) => new Promise<number>((resolve) => setTimeout(resolve, ms, ms)),
);

export const flaky = tool("flaky", (ctx, succeedOn: number) => {
  if (ctx.attempt.number < succeedOn) throw Failure.transient("busy", "not yet", { retryAfter: 5 });
  return ctx.attempt.number;
});

export const decline = tool("decline", () => {
  throw Failure.permanent("declined", "the card was declined", {
    data: { OverLimit: { limit: 2n ** 64n - 1n } },
  });
});

export const whoami = tool("whoami", (ctx) => {
  const { executionId, stepId, number, idempotencyKey } = ctx.attempt;
  ctx.progress("looking");
  ctx.emit("probe.tool", stepId);
  return { execution: executionId, step: stepId, attempt: number, keyed: idempotencyKey !== "" };
});

const failureOf = (work: Promise<unknown>) =>
  work.then(
    () => null,
    (failure: Failure) => failure,
  );
const code = async (work: Promise<unknown>) => (await failureOf(work))?.root.code ?? null;
const after = (ctx: Context, ms: number) => ctx.sleep(ms).then(() => ms);

export const big = flow("big", async (ctx, n: bigint) => ctx.decide("n", await ctx.step("echo", n)));

export const records = flow("records", async (ctx) => {
  const carrier = ctx.decide("carrier", "post", "it is the cheapest");
  const route = ctx.patched("new-route") ? "new" : "old";
  ctx.emit("probe.routed", { carrier, route });
  const steps = [
    await ctx.step(whoami),
    await ctx.step(whoami),
    await ctx.step(whoami, undefined, { id: "third" }),
  ];
  return [ctx.executionId, carrier, route, steps];
});

export const clock = flow("clock", async (ctx) => {
  const start = Date.now();
  await ctx.sleep(20);
  const relative = Date.now() - start >= 20;
  await ctx.sleepUntil(new Date(start + 60));
  const absolute = Date.now() - start >= 60;
  await new Promise((resolve) => setTimeout(resolve, 20));
  return [relative, absolute, Date.now() - start >= 80];
});

export const entropy = flow("entropy", async (ctx) => {
  const [random, uuid, start] = [Math.random(), crypto.randomUUID(), Date.now()];
  await new Promise((resolve) => setTimeout(resolve, 50));
  return ctx.step(echo, [random, uuid, Date.now() - start, Math.random()]);
});

export const ask = flow("ask", async (ctx, timeout: number) => {
  try {
    const answerSchema = { type: "integer", minimum: 0 };
    return await ctx.gate("number", {
      view: "Pick a number",
      correlationKey: "ticket-7",
      timeout,
      answerSchema,
    });
  } catch (error) {
    if (error instanceof Failure && error.isTimeout) return null;
    throw error;
  }
});

export const countdown = flow<number, string>("countdown", (ctx, left) =>
  left === 0 ? ctx.executionId : ctx.continueAsNew(left - 1),
);

export const renamed = flow({ id: "other-name", version: "2.1.0" }, (_, flag: boolean) => !flag);

export const joined = flow("joined", (ctx) =>
  Promise.all([ctx.step(double, 1), ctx.step(double, 2), after(ctx, 10)]),
);

export const race = flow("race", async (ctx, ms: number) => {
  const winner = await ctx.select({ answer: ctx.gate<string>("go"), timer: ctx.sleep(ms) });
  return [winner.name === "answer" ? winner.value : "timer", await ctx.step(double, 21)];
});

export const unordered = flow("unordered", async (ctx) => {
  const fired: number[] = [];
  await Promise.all([300, 100, 200].map(async (ms) => fired.push(await after(ctx, ms))));
  return fired;
});

export const wide = flow("wide", async (ctx, steps: number) => {
  const outputs = await Promise.all(Array.from({ length: steps }, (_, n) => ctx.step(double, n + 1)));
  return outputs.reduce((a, b) => a + b, 0);
});

export const bounded = flow("bounded", async (ctx) => {
  let [running, peak] = [0, 0];
  const results = await ctx.parallel(3, [60, 10, 40, 20, 50, 30], async (ms) => {
    peak = Math.max(peak, ++running);
    return after(ctx, ms).finally(() => running--);
  });
  return [results, peak];
});

export const boundedFailure = flow("bounded_failure", async (ctx) => {
  const trace: string[] = [];
  const work = ctx.parallel(2, [200, 10, 20], async (ms) => {
    trace.push(`start ${ms}`);
    trace.push(`end ${await after(ctx, ms)}`);
    throw Failure.permanent(`failed_${ms}`, "on purpose");
  });
  return [await code(work), trace];
});

export const deadlock = flow("deadlock", () => new Promise(() => {}));

export const staleReceive = flow("stale_receive", async (ctx) => {
  const early = await failureOf(ctx.timeout(10, ctx.receive("note")));
  await ctx.gate("go");
  return [early?.isTimeout, await ctx.receive("note"), await ctx.receive("note")];
});

export const setAside = flow("set_aside", async (ctx) => {
  const old = ctx.receive<string>("note");
  const early = await Promise.race([old, ctx.sleep(10)]);
  if (early) return [early, "too early"];
  await ctx.gate("go");
  return [await ctx.receive("note"), await old];
});

export const retries = flow("retries", async (ctx) => {
  const retry = { maxAttempts: 3, backoff: "10ms" };
  const recovered = await ctx.step(flaky, 3, { id: "warm-up", retry, timeout: "5s" });
  const exhausted = await code(ctx.step(flaky, 4, { retry }));
  return [recovered, exhausted, await code(ctx.step(nap, 2000, { retry: { maxAttempts: 1 }, timeout: 50 }))];
});

export const declining = flow("declining", (ctx) => ctx.step(decline));

export const typed = flow("typed", async (ctx) => {
  const failures = [await failureOf(ctx.step(decline)), await failureOf(ctx.child(declining))];
  return failures.map((it) => [
    it!.root.code,
    (it!.root.data as { OverLimit: { limit: bigint } }).OverLimit.limit,
  ]);
});

function giveUp(): never {
  throw Failure.permanent("gave_up", "on purpose", { data: 7 });
}

async function report(work: Promise<unknown>): Promise<unknown> {
  const failure = await failureOf(work);
  const failed = failure?.failedCompensations.map((also) => also.root.code);
  return failure && [failure.code, failure.root.data ?? null, failed, failure.isCancelled];
}

export const unwind = flow("unwind", (ctx) =>
  report(
    ctx.saga(async (ctx) => {
      await ctx.step(double, 1, { undo });
      ctx.onFailure(decline);
      await ctx.step(double, 2, { undo });
      giveUp();
    }),
  ),
);

export const droppedStep = flow("dropped_step", (ctx) =>
  report(ctx.saga((ctx) => Promise.all([ctx.step(nap, 100, { undo }), Promise.try(giveUp)]))),
);

export const cancelBody = flow("cancel_body", async (ctx) => {
  const work = ctx.timeout("1h", (ctx) =>
    ctx.saga(async (ctx) => {
      await ctx.step(double, 1, { undo });
      await ctx.step(double, 2, { undo });
      await ctx.gate("hold");
    }),
  );
  ctx.emit("probe.report", await report(work));
});

export const cancelCompensator = flow("cancel_compensator", async (ctx, ms: number) => {
  const body = async (ctx: Context) => {
    ctx.onFailure(undo, 1);
    ctx.onFailure(nap, ms);
    giveUp();
  };
  ctx.emit("probe.report", await report(ctx.saga(body)));
});

export const doubling = flow("doubling", async (ctx, n: number) => [
  ctx.executionId,
  await ctx.step(double, n),
]);
export const waiting: Flow<void, string> = flow("waiting", (ctx) => ctx.gate<string>("go"));

export const family = flow("family", async (ctx) => {
  const granted = await ctx.child(doubling, 21, { id: "first", grants: ["double"] });
  return [granted, await code(ctx.child(doubling, 1, { grants: [] })), await ctx.child(countdown, 2)];
});

export const forget = flow("forget", (ctx) => {
  ctx.child(waiting, undefined, { id: "background", detached: true }).abandon();
});

export const impatient = flow("impatient", (ctx) => {
  const wait = (id: string, detached: boolean) =>
    code(ctx.timeout(50, ctx.child(waiting, undefined, { id, detached })));
  return Promise.all([wait("attached", false), wait("detached", true)]);
});

export const publish = flow("publish", (ctx) => {
  const ui = ctx.surface();
  ui.set("title", "Order");
  ui.merge("totals", { items: 1 });
  ui.append("log", "packed");
  ui.increment("totals.items", 2);
  ui.remove("title");
});
