// The inputs of the built-in tools behind `ctx.call`, `ctx.entity` and `ctx.publish`.

import type * as api from "loom";
import { type Callee, makeTask, nameOf } from "./task.ts";
import { checkName, checkOptions } from "./values.ts";

/** The chain that handles a request: an execution's id, or an entity's flow and key. */
type Target = { to: string } | { entity: string; key: string };

/** `await` and `JSON.stringify` call these methods on any object that has them, so no handler can have such a name. */
export const RESERVED_NAMES: readonly string[] = ["then", "toJSON"];

export function callTask(
  target: Target,
  name: string,
  payload: unknown,
  options?: api.CallOptions,
): WireTask {
  checkName("a request's name", name);
  checkOptions("a call", options, ["id"]);
  return makeTask("loom.call", { ...target, name: String(name), payload: checkedPayload(payload) }, options);
}

export function publishTask(type: string, payload: unknown, options?: api.PublishOptions): WireTask {
  checkName("an event's type", type);
  const { id, subject } = checkOptions("publish", options, ["id", "subject"]);
  if (id !== undefined) checkName("an event's id", id);
  const event = { type: String(type), payload: checkedPayload(payload), id: id?.toString(), subject };
  return makeTask("loom.publish", event);
}

/** JSON would silently leave out a field that holds a function. */
function checkedPayload(payload: unknown): unknown {
  if (typeof payload === "function") throw new TypeError("JSON cannot hold a function; call it");
  return payload ?? null;
}

/** Returns an object whose every method passes a request of that name to `run`. */
export function entityProxy(callee: Callee, key: string, run: (task: WireTask) => unknown): object {
  checkName("an entity's key", key);
  const target = { entity: nameOf(callee, "entity"), key: String(key) };
  const get = (_: object, name: string | symbol): unknown => {
    if (typeof name === "symbol" || RESERVED_NAMES.includes(name)) return undefined;
    return (payload: unknown, options?: api.CallOptions) => run(callTask(target, name, payload, options));
  };
  return new Proxy({}, { get });
}
