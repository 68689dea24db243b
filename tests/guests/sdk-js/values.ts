// Values and times that must arrive as they were meant, or be refused.

import { type Context, flow, parseJson, tool } from "loom";

export const echo = tool("echo", (_, value: unknown) => value);
export const due = tool("due", () => new Date("2100-01-01T09:00:00Z"));
export const counted = tool("counted", (_, count = 5) => count);

class Secretive {
  #cents = 1;
  add(): number {
    return ++this.#cents;
  }
}

class Derived {
  cents = 1;
  get euros(): number {
    return this.cents / 100;
  }
}

class Plain {
  cents = 1;
  format = (): string => `${this.cents}`;
}

/** Makes the call, and gives the message of the `TypeError` that refuses it. */
async function refusal(call: () => unknown): Promise<string> {
  try {
    const result = call() as { abandon?(): void };
    if (result?.abandon) result.abandon();
    else await result;
    return "accepted";
  } catch (error) {
    return error instanceof TypeError ? error.message : `not a TypeError: ${error}`;
  }
}

/** Each place that takes a duration. */
function takers(ctx: Context): Record<string, (duration: any) => unknown> {
  return {
    sleep: (duration) => ctx.sleep(duration),
    timeout: (duration) => ctx.timeout(duration, ctx.step(echo, 1)),
    gate: (timeout) => ctx.gate("g", { timeout }),
    step: (timeout) => ctx.step(echo, 1, { timeout }),
    backoff: (backoff) => ctx.step(echo, 1, { retry: { backoff } }),
    signal: (ms) => AbortSignal.timeout(ms),
  };
}

/** Gives the calls that were not refused for the right reason. */
export const refusals = flow("refusals", async (ctx, kind: "times" | "months" | "values") => {
  const wrong: string[] = [];
  const expect = async (why: string, name: string, value: unknown, call: (value: any) => unknown) => {
    const message = await refusal(() => call(value));
    if (!message.includes(why)) wrong.push(`${name}(${String(value)}): ${message}`);
  };
  const nonsense = [NaN, Infinity, -Infinity, "", " ", true, false, [], new Date(NaN)];
  if (kind === "times") {
    const texts = ["5", "1/2/2100", "2100-02-30", "2100-01-01T09:00:00", "2100-01-01T25:00Z"];
    for (const time of [null, undefined, ...nonsense, ...texts])
      await expect("is not a time", "sleepUntil", time, (it) => ctx.sleepUntil(it));
    await expect("if these are seconds", "sleepUntil", 4102444800, (it) => ctx.sleepUntil(it));
    for (const [name, call] of Object.entries(takers(ctx))) {
      for (const duration of [null, new Date(), "1 30s", ...nonsense])
        await expect("is not a duration", name, duration, call);
      await expect("is negative", name, -1, call);
    }
    // A delay of `Infinity` is allowed, and means never.
    for (const delay of [new Date(), ...nonsense.filter((it) => it !== Infinity)])
      await expect("and milliseconds", "setTimeout", delay, (it) => clearTimeout(setTimeout(() => {}, it)));
    await expect("`maxAttempts` cannot be", "retry", NaN, (it) =>
      ctx.step(echo, 1, { retry: { maxAttempts: it } }),
    );
  } else if (kind === "months") {
    for (const [name, call] of Object.entries(takers(ctx)))
      for (const text of ["5M", "1h 5M"]) await expect("is ambiguous", name, text, call);
    for (const text of ["5m", "5months", "5ms"]) await expect("accepted", "sleep", text, takers(ctx).sleep);
  } else {
    const instances = [new Secretive(), new Derived(), Object.create({ cents: 1 }), new WeakMap()];
    for (const value of [
      ...instances,
      new Set([1]),
      new Float64Array(1),
      new Number(NaN),
      Symbol("a"),
      () => 1,
    ])
      await expect("JSON cannot hold", "step", value, (it) => ctx.step(echo, [it]));
    await expect("must be text", "receive", undefined, (it) => ctx.receive(it));
    await expect("must be text", "gate", {}, (it) => ctx.gate("g", { correlationKey: it }));
  }
  return wrong;
});

export const kept = flow("kept", async (ctx) => [
  await ctx.step(echo, [new Plain(), new URL("loom:a"), Object.create(null), 7n]),
  await ctx.step("counted"),
  parseJson("\uFEFF[]"),
]);

export const patient = flow("patient", async (ctx) => {
  ctx.sleepUntil("2100-01-01").abandon();
  ctx.sleepUntil("2100-01-01T10:00+01:00").abandon();
  await ctx.sleepUntil(await ctx.step(due));
});
