import { flow } from "loom";

export const research = flow("research", async (ctx, question: string) => {
  const agent = { models: ["claude"], tools: ["rate"], maxTurns: 5 };
  return await ctx.child("loom.agent", { agent, prompt: question });
});
