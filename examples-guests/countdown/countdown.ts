import { flow } from "loom";

export const countdown = flow("countdown", async (ctx, from: number) => {
  for (let left = from; left > 0; left--) {
    console.log(left);
    await ctx.sleep("1s");
  }
  return "liftoff";
});
