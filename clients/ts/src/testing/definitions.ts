// What a test gets when a file imports "loom". Flows run in the test server, so a definition here only has to
// know its id. It keeps its function too, so that a test can call a tool's code directly. A projection can fold
// events.

import { copyJson } from "../json.ts";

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

interface SampleEvent {
  type: string;
}

interface ProjectionOptions {
  initial: unknown;
  on: Record<string, (state: unknown, event: SampleEvent) => unknown>;
}

function isObject(value: unknown): boolean {
  return typeof value === "object" && value !== null && !Array.isArray(value);
}

/** Its `fold` follows the rules of the SDK's, so that a unit test fails wherever the server would. */
export function projection(id: string, { initial, on }: ProjectionOptions): object {
  const handlers = new Map(Object.entries(on));
  const apply = (state: unknown, event: SampleEvent): unknown => {
    const handler = handlers.get(event.type);
    if (!handler) return state;
    const label = `the handler of \`${event.type}\``;
    const returned = handler(state, event);
    if (returned instanceof Promise) {
      throw new TypeError(`${label} cannot be async, because it only computes the next state`);
    }
    const next = copyJson(returned);
    if (next === undefined || (isObject(initial) && !isObject(next))) {
      const what = next === undefined ? "nothing" : "a value that is not an object";
      throw new TypeError(`${label} returned ${what}; it must return the next state`);
    }
    return next;
  };
  const fold = (events: Iterable<SampleEvent>, state: unknown = initial): unknown => {
    const defaults = { payload: null, timestamp: 0, executionId: "", flow: "" };
    const complete = Array.from(events, (event, sequence) => ({ ...defaults, sequence, ...event }));
    return (copyJson(complete) as SampleEvent[]).reduce(apply, copyJson(state));
  };
  return { id: idOf(id), fold };
}
