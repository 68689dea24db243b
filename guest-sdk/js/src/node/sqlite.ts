// `node:sqlite`, which imports but throws when it is used.

import { defaultExport, unsupportedExports } from "./internal/exports.ts";
import * as namespace from "./sqlite.ts";

const missing = unsupportedExports("sqlite", "call a database's HTTP API with `fetch` in a tool");

export const { DatabaseSync, StatementSync, backup } = missing;

export default defaultExport(namespace);
