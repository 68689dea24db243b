import { flow, tool } from "loom";

export const echo = tool("echo", (_, item: { i: number }) => item);

export const serial = flow("serial", async (ctx, steps: number) => {
  const outputs = [];
  for (let i = 0; i < steps; i++) outputs.push(await ctx.step(echo, { i }));
  return outputs;
});
