// The module that users import as "loom". `../loom.d.ts` documents it.

import type * as api from "loom";
import { Definition, type Role } from "./definition.ts";
import { Failure } from "./failure.ts";

function definer<R extends Role>(role: R): api.Definer<R> {
  const define = (description: never, run: never): unknown => new Definition(role, description, run);
  return define as api.Definer<R>;
}

export const flow: typeof api.flow = definer("flow");
export const tool: typeof api.tool = definer("tool");
export const entity = ((description: never, options: never): unknown =>
  new __loom.entity(description, options)) as typeof api.entity;
export const projection = ((id: never, options: never): unknown =>
  new __loom.projection(id, options)) as typeof api.projection;
// Some senders put a byte order mark at the start of a body.
export const parseJson: typeof api.parseJson = (text) =>
  __loom.parseJson(String(text).replace(/^\uFEFF/, ""));
export { Failure };
