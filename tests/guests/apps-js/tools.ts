// Tools that watch `ctx.signal`, and a flow that calls any tool.

import { flow, tool } from "loom";

export const echo = tool("echo", (_, input: unknown) => input);

export const download = tool("download", async (ctx, url: string) => {
  try {
    const response = await fetch(`${url}/file`, { signal: ctx.signal });
    return await response.text();
  } finally {
    if (ctx.signal.aborted) await fetch(`${url}/release`);
  }
});

export const listen = tool("listen", async (ctx, url: string) => {
  const aborted = new Promise((resolve) => ctx.signal.addEventListener("abort", resolve));
  await fetch(`${url}/listening`);
  await aborted;
  return (ctx.signal.reason as Error).name;
});

export const spin = tool("spin", async (ctx, url: string) => {
  await fetch(`${url}/spinning`);
  while (!ctx.signal.aborted);
  return "stopped";
});

/** Nothing listens to the signal, so its poll must not keep this tool waiting. */
export const stuck = tool("stuck", (ctx) => new Promise(() => ctx.signal.throwIfAborted()));

export const use = flow("use", async (ctx, { name, url }: { name: string; url: string }) => {
  ctx.emit("output", await ctx.step(name, url));
});
