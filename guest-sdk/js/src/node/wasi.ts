// `node:wasi`, which imports but throws when it is used.

import { defaultExport, unsupportedExports } from "./internal/exports.ts";
import * as namespace from "./wasi.ts";

const missing = unsupportedExports("wasi", "make the WebAssembly program a tool of its own");

export const { WASI } = missing;

export default defaultExport(namespace);
