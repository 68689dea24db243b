import { flow, tool } from "loom";

interface Person {
  name: string;
}

const inputSchema = { type: "object", properties: { name: { type: "string" } }, required: ["name"] };

export const greet = tool("greet", (_, person: Person) => `Hello, ${person.name}!`);

export const hello = flow({ id: "hello", inputSchema }, async (ctx, person: Person) => {
  return await ctx.step(greet, person);
});
