// What the interpreter calls. It is loaded once, into the image that every instance starts from.

import { Context } from "./context.ts";
import { Definition, type Role, type Run } from "./definition.ts";
import { asFailure, explain, isCancellation, toWire } from "./failure.ts";
import { installGlobals } from "./globals.ts";
import { flowLoop } from "./handles.ts";
// oxlint-disable-next-line import/no-unassigned-import -- so that it is in the image too
import "./index.ts";
import { block, changes } from "./loop.ts";
import { onRejection, unhandled } from "./promises.ts";
import { toolContext, toolLoop } from "./tool.ts";
import { encode } from "./values.ts";

type Ending = Record<string, string | WireFailure>;

__loom.onRejection = onRejection;
installGlobals();

/** What the script's first module exports for `role`. A plain default function is a flow named after the file. */
async function exported(role: Role, entry: string): Promise<Definition[]> {
  const exports: Exports = await import(entry);
  const all = new Set(Object.values(exports).filter((value) => value instanceof Definition));
  if (typeof exports.default === "function") {
    all.add(new Definition("flow", entry.replace(/\.\w+$/, ""), exports.default as Run));
  }
  return [...all].filter((definition) => definition.role === role);
}

export function describe(role: Role, entry: string): string {
  try {
    // With no `take`, as there is no network until a tool is called.
    const definitions = block({ ...toolLoop(), take: undefined }, () => exported(role, entry));
    const ids = new Set<string>();
    for (const { id } of definitions) {
      if (ids.size === ids.add(id).size) throw new Error(`two ${role}s have the id \`${id}\`; rename one`);
    }
    return encode(definitions.map((definition) => definition.describe()));
  } catch (error) {
    const text = explain(error);
    // When a message has no frames of the script's, the host adds the interpreter's own.
    throw text.includes("\n    at ") ? text : `${text}\n    at ${entry}`;
  }
}

/**
 * Runs the script's top level, and returns what runs one of its flows or tools. If that asks nothing
 * of the host, it is done once, for an image.
 */
export function load(role: Role, entry: string): (id: string, input: string) => Ending {
  const [ctx, loop] = role === "flow" ? [new Context(), flowLoop()] : [toolContext, toolLoop()];
  const definitions = new Map<string, Definition>();
  try {
    for (const it of block(loop, () => exported(role, entry))) definitions.set(it.id, it);
  } catch (error) {
    return () =>
      ended(() => {
        throw error;
      });
  }
  return (id, input) =>
    ended(() => {
      const output = block(loop, async () => {
        const definition = definitions.get(id);
        if (!definition) throw new Error(`this script has no ${role} \`${id}\``);
        const run = (ctx: unknown): unknown => definition.run(ctx, __loom.parseJson(input));
        if (ctx instanceof Context) return await ctx.runFlow(run);
        const result = await run(ctx);
        while (changes.size) await Promise.allSettled(changes);
        return result;
      });
      return "end" in ctx ? ctx.end(output) : { completed: encode(output) };
    });
}

function ended(run: () => Ending): Ending {
  try {
    return run();
  } catch (error) {
    return { failed: toWire(asFailure(error)) };
  } finally {
    for (const reason of unhandled.values()) {
      if (!isCancellation(reason)) __loom.print(`nothing awaited this failure: ${explain(reason)}`);
    }
  }
}
