// The SDK's entry point: the interpreter calls `load`.
//
// This folder is the part of a script's runtime that is written in TypeScript: the module "loom", an
// event loop for flows, another for tools, and the web's globals and Node's modules. It reaches the host only
// through `__loom`, which `native.d.ts` declares.
//
// This module and its imports run once, before the interpreter is saved in the snapshot that every
// instance starts from. So their top levels must not read the clock, random numbers or the environment.

import { Context } from "./context.ts";
import { useDeclarations } from "./declarations.ts";
import { Definition, type Role, type Run } from "./definition.ts";
import { asFailure, formatError, printUnhandledRejections, toWire } from "./failure.ts";
import { installGlobals } from "./globals.ts";
import { blockOn, pendingWrites } from "./loop.ts";
import { flowLoop } from "./operations.ts";
import { onRejection } from "./promises.ts";
import { installSorting } from "./sorting.ts";
import { type Step, runSteps } from "./top-level.ts";
import { toolContext, toolLoop } from "./tool.ts";
import { encode } from "./values.ts";

/** How a flow or tool ended. The interpreter reads this. */
type Ending = { completed: string } | { continued: string } | { failed: WireFailure };

__loom.onRejection = onRejection;
installGlobals();
installSorting();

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

function checkDistinctIds(definitions: Definition[]): void {
  const kinds = new Map<string, string>();
  for (const { id, kind } of definitions) {
    const earlier = kinds.get(id);
    if (earlier !== undefined) {
      const both = earlier === kind ? `two ${kind}s` : `a ${earlier} and a ${kind}`;
      throw new Error(`${both} have the id \`${id}\`; rename one of them`);
    }
    kinds.set(id, kind);
  }
}

/** Returns the JSON that describes the script's flows or tools to the host. */
function describe(role: Role, entry: string): string {
  try {
    // The loop has no `readResponse`, because there is no network until a tool is called.
    const loop = { ...toolLoop(), readResponse: undefined };
    const definitions = blockOn(loop, () => importDefinitions(role, entry));
    checkDistinctIds(definitions);
    return encode(definitions.map((definition) => definition.describe()));
  } catch (error) {
    const text = formatError(error);
    // The message needs at least one stack frame, or the host appends the interpreter's own frames.
    throw text.includes("\n    at ") ? text : `${text}\n    at ${entry}`;
  }
}

/** The calls that the interpreter makes on a loaded script. */
interface Loaded {
  describe(): string;
  run(id: string, input: string): Ending;
}

/** Runs the script's top level, except for `failedSteps`. The host takes its snapshot after this. */
export function load(role: Role, entry: string, steps: Step[], failedSteps: number[]): Loaded {
  const ctx = role === "flow" ? new Context() : toolContext;
  const loop = role === "flow" ? flowLoop() : toolLoop();
  let definitions: Map<string, Definition> | undefined;
  const findDefinitions = (): Map<string, Definition> => {
    const all = blockOn(loop, () => importDefinitions(role, entry));
    return new Map(all.map((definition) => [definition.id, definition]));
  };

  runSteps(steps, failedSteps, (name) => blockOn(loop, () => import(name)));
  const entryStep = steps.findIndex((step) => step.module === entry);
  if (failedSteps.every((step) => step > entryStep)) definitions = findDefinitions();

  const run = (id: string, input: string): Ending =>
    runToEnding(() => {
      const definition = (definitions ?? findDefinitions()).get(id);
      if (!definition) throw new Error(`this script has no ${role} \`${id}\``);
      if (definition.serve) return { completed: definition.serve(loop, input) };
      useDeclarations(definition.declarations);
      const call = (ctx: unknown): unknown => definition.run(ctx, __loom.parseJson(input));
      const output = blockOn(loop, () => (ctx instanceof Context ? ctx.runFlow(call) : call(ctx)));
      while (pendingWrites.size) blockOn(loop, () => Promise.allSettled(pendingWrites));
      return "toEnding" in ctx ? ctx.toEnding(output) : { completed: encode(output) };
    });
  return { describe: () => describe(role, entry), run };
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
    printUnhandledRejections();
  }
}
