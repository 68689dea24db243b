// `node:repl`, which imports but throws when it is used.

import { defaultExport, unsupportedExports } from "./internal/exports.ts";
import * as namespace from "./repl.ts";

const missing = unsupportedExports("repl", "a script has no terminal, so ask for input with a gate");

export const { REPLServer, Recoverable, start, writer } = missing;

export default defaultExport(namespace);
