// Flows that handle requests and take messages on declared topics.

import { Failure, flow } from "loom";
import { z } from "zod";

export const cart = flow("cart", async (ctx) => {
  const items: string[] = [];
  let isClosed = false;
  ctx.handle("add", (item) => items.push(item), { schema: z.string().trim().min(1) });
  ctx.handle("close", () => (isClosed = true));
  await ctx.until(() => isClosed);
  return items;
});

export const meter = flow(
  {
    id: "meter",
    requests: { total: { outputSchema: z.number() } },
    topics: { reading: z.object({ watts: z.number().refine((watts) => watts % 10 === 0) }) },
  },
  async (ctx) => {
    let total = 0;
    ctx.handle("total", () => total);
    while (total < 100) total += (await ctx.receive("reading")).watts;
    return total;
  },
);

export const linker = flow(
  { id: "linker", topics: { link: z.string().transform((text) => JSON.parse(text) as unknown) } },
  (ctx) => ctx.receive("link"),
);

type Ending = "return" | "fail" | "continue" | "finish";

/** The handler `hold` runs until a message on the topic of its payload arrives. */
export const desk = flow(
  {
    id: "desk",
    requests: { even: { inputSchema: z.int().refine((it) => it % 2 === 0, "it is odd") } },
  },
  async (ctx, done: string[] = []) => {
    let ending: Ending | undefined;
    let isLocked = false;
    ctx.handle("count", () => done.length);
    ctx.handle("even", (it) => it / 2);
    ctx.handle("default", (it: number = 5) => it);
    ctx.handle("map", () => new Map());
    ctx.handle("refuse", () => Promise.reject(Failure.permanent("refused", "it is refused", { data: 7 })));
    ctx.handle("end", (how: Ending) => void (ending = how));
    ctx.handle("never", () => ctx.until(() => false));
    ctx.handle("stranded", () => new Promise(() => {}));
    ctx.handle("renew", () => ctx.continueAsNew(done));
    ctx.handle("hold", async (topic: string) => {
      await ctx.receive(topic);
      return done.push(topic);
    });
    ctx.handle("lock", async (topic: string) => {
      await ctx.until(() => !isLocked);
      isLocked = true;
      await ctx.receive(topic);
      isLocked = false;
      return done.push(topic);
    });
    await ctx.until(() => ending);
    if (ending === "fail") throw Failure.permanent("closed", "the desk is closed");
    if (ending === "continue") return ctx.continueAsNew(done);
    if (ending === "return") return done;
    await ctx.finishRequests();
    return ctx.continueAsNew([...done, "copied"]);
  },
);

/** The cancelled handler makes the flow's condition true, and the flow must still learn of the cancellation. */
export const watcher = flow("watcher", async (ctx) => {
  let hasEnded = false;
  ctx.handle("hold", () => ctx.receive("never").finally(() => (hasEnded = true)));
  const seen = await ctx.until(() => hasEnded).catch((error: Failure) => error.code);
  // The cancellation arrives once, so these work.
  await ctx.until(() => hasEnded);
  await ctx.sleep(1);
  ctx.emit("cleaned", seen);
});

export const idle = flow("idle", (ctx) => ctx.until(() => false));

export const conditions = flow("conditions", async (ctx) => {
  const message = (error: Error): string => error.message;
  let isLate = false;
  setTimeout(() => (isLate = true), 1);
  await ctx.until(() => isLate);
  return [
    await ctx
      .timeout(
        1,
        ctx.until(() => false),
      )
      .catch(message),
    await ctx.until(() => JSON.parse("{")).catch((error: Error) => error.name),
    await ctx.until(async () => true).catch(message),
  ];
});

export const branch = flow("branch", async (ctx) => {
  await ctx.select({
    stop: ctx.receive("stop"),
    serve: (ctx) => {
      ctx.handle("hold", () => ctx.receive("never"));
      return ctx.until(() => false);
    },
  });
  return await ctx.receive("end");
});

export const subscriber = flow("subscriber", (_, event: unknown) => event);
