// `node:dgram`, which imports but throws when it is used.

import * as namespace from "./dgram.ts";
import { defaultExport, unsupportedExports } from "./internal/exports.ts";

const missing = unsupportedExports(
  "dgram",
  "a script cannot open sockets, so use `fetch` in a tool, or an HTTP client",
);

export const { Socket, createSocket } = missing;

export default defaultExport(namespace);
