// `node:child_process`, which imports but throws when it is used.

import * as namespace from "./child_process.ts";
import { defaultExport, unsupportedExports } from "./internal/exports.ts";

const missing = unsupportedExports(
  "child_process",
  "a script cannot start programs, so call a service with `fetch` in a tool",
);

export const { ChildProcess, exec, execFile, execFileSync, execSync, fork, spawn, spawnSync } = missing;

export default defaultExport(namespace);
