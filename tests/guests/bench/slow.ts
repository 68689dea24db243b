import { flow, tool } from "loom";

/** Calls the tool `vendor`, which is a `url` tool. */
export const slow = flow("slow", (ctx) => ctx.step("vendor", null));

export const fetcher = tool("fetcher", async (_, url: string) => (await fetch(url)).json());

export const fetching = flow("fetching", (ctx, input: { prompt: string }) => ctx.step(fetcher, input.prompt));

export const limited = flow("limited", () => null);
