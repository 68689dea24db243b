import { flow, tool } from "loom";

/** @typedef {{ name: string }} Person */

const inputSchema = { type: "object", properties: { name: { type: "string" } }, required: ["name"] };

export const greet = tool("greet", (_, /** @type {Person} */ person) => `Hello, ${person.name}!`);

export const hello = flow({ id: "hello", inputSchema }, async (ctx, /** @type {Person} */ person) => {
  return await ctx.step(greet, person);
});
