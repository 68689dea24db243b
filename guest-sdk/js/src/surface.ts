// `ctx.surface`. Each change to a surface is one `SURFACE_PATCH` event.

import type { Surface } from "loom";
import { encode } from "./values.ts";

export function surface(name: string): Surface {
  const patch = (op: string, path: string, value?: unknown): void =>
    __loom.emit("SURFACE_PATCH", encode({ surface: name, op, path, value }));
  return {
    set: (path, value) => patch("set", path, value ?? null),
    merge: (path, fields) => patch("merge", path, fields),
    append: (path, item) => patch("append", path, item ?? null),
    remove: (path) => patch("remove", path),
    increment: (path, by = 1) => patch("increment", path, by),
  };
}
