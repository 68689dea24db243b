// `node:vm`, which imports but throws when it is used.

import { defaultExport, unsupportedExports } from "./internal/exports.ts";
import * as namespace from "./vm.ts";

const missing = unsupportedExports(
  "vm",
  "use `new Function`, or the tool loom.sandbox for code that you do not trust",
);

export const constants = {};

export const { Script, compileFunction, createContext, createScript, isContext, measureMemory } = missing;
export const { runInContext, runInNewContext, runInThisContext } = missing;

export default defaultExport(namespace);
