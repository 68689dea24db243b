// What a test gets when a file imports "loom". Flows run in the test server, so a definition here only has to
// know its id. It keeps its function too, so that a test can call a tool's code directly.

export { Failure } from "../errors.ts";
export { parseJson } from "../json.ts";

type Description = string | { id: string };

function idOf(description: Description): string {
  const id = typeof description === "string" ? description : description?.id;
  if (typeof id !== "string") throw new TypeError("a definition needs an id as its first argument");
  return id;
}

export function flow(description: Description, run: unknown): object {
  return { role: "flow", id: idOf(description), run };
}

export function tool(description: Description, run: unknown): object {
  return { role: "tool", id: idOf(description), run };
}

export function entity(description: Description): object {
  return { role: "flow", id: idOf(description) };
}
