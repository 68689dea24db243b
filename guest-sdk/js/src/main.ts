// The SDK's entry point: the interpreter calls `describe` and `load`.
//
// This folder is the part of a script's runtime that is written in TypeScript: the module "loom", an
// event loop for flows, another for tools, and the web's globals in `web/`. It reaches the host only
// through `__loom`, which `native.d.ts` declares.
//
// This module and its imports run once, before the interpreter saves the memory image that every
// instance starts from. So their top levels must not read the clock, random numbers or the environment.

import { Context } from "./context.ts";
import { Definition, type Role, type Run } from "./definition.ts";
import { asFailure, formatError, isCancellation, toWire } from "./failure.ts";
import { installGlobals } from "./globals.ts";

import { blockOn, pendingWrites } from "./loop.ts";
import { flowLoop } from "./operations.ts";
import { onRejection, unhandledRejections } from "./promises.ts";
import { toolContext, toolLoop } from "./tool.ts";
import { encode } from "./values.ts";

/** How a flow or tool ended. The interpreter reads this. */
type Ending = { completed: string } | { continued: string } | { failed: WireFailure };

__loom.onRejection = onRejection;
installGlobals();

/**
 * Returns the flows or the tools that the entry module exports. If its default export is a plain
 * function, that is a flow named after the file.
 */
async function importDefinitions(role: Role, entry: string): Promise<Definition[]> {
  const exports: Exports = await import(entry);
  const all = new Set(Object.values(exports).filter((value) => value instanceof Definition));
  if (typeof exports.default === "function") {
    all.add(new Definition("flow", entry.replace(/\.\w+$/, ""), exports.default as Run));
  }
  return [...all].filter((definition) => definition.role === role);
}

/** Returns the JSON that describes the script's flows or tools to the host. */
export function describe(role: Role, entry: string): string {
  try {
    // The loop has no `readResponse`, because there is no network until a tool is called.
    const loop = { ...toolLoop(), readResponse: undefined };
    const definitions = blockOn(loop, () => importDefinitions(role, entry));
    const ids = new Set<string>();
    for (const { id } of definitions) {
      if (ids.has(id)) throw new Error(`two ${role}s have the id \`${id}\`; rename one of them`);
      ids.add(id);
    }
    return encode(definitions.map((definition) => definition.describe()));
  } catch (error) {
    const text = formatError(error);
    // The message needs at least one stack frame, or the host appends the interpreter's own frames.
    throw text.includes("\n    at ") ? text : `${text}\n    at ${entry}`;
  }
}

/**
 * Runs the script's top level, and returns a function that runs one of the script's flows or tools.
 * If the top level makes no call to the host, this runs only once and its result is saved in an image.
 */
export function load(role: Role, entry: string): (id: string, input: string) => Ending {
  const ctx = role === "flow" ? new Context() : toolContext;
  const loop = role === "flow" ? flowLoop() : toolLoop();
  const definitions = new Map<string, Definition>();
  try {
    for (const definition of blockOn(loop, () => importDefinitions(role, entry))) {
      definitions.set(definition.id, definition);
    }
  } catch (error) {
    // The top level threw, so every call fails with its error.
    return () =>
      runToEnding(() => {
        throw error;
      });
  }
  return (id, input) =>
    runToEnding(() => {
      const output = blockOn(loop, async () => {
        const definition = definitions.get(id);
        if (!definition) throw new Error(`this script has no ${role} \`${id}\``);
        const run = (ctx: unknown): unknown => definition.run(ctx, __loom.parseJson(input));
        if (ctx instanceof Context) return await ctx.runFlow(run);
        const result = await run(ctx);
        while (pendingWrites.size) await Promise.allSettled(pendingWrites);
        return result;
      });
      return "toEnding" in ctx ? ctx.toEnding(output) : { completed: encode(output) };
    });
}

/**
 * Calls `run`, and turns an exception into a failed ending. Then prints each rejection that nothing
 * handled.
 */
function runToEnding(run: () => Ending): Ending {
  try {
    return run();
  } catch (error) {
    return { failed: toWire(asFailure(error)) };
  } finally {
    for (const reason of unhandledRejections.values()) {
      if (!isCancellation(reason)) __loom.print(`nothing awaited this failure: ${formatError(reason)}`);
    }
  }
}
