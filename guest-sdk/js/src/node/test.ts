// `node:test`, which imports but throws when it is used.

import { defaultExport, unsupportedExports } from "./internal/exports.ts";
import * as namespace from "./test.ts";

const missing = unsupportedExports("test", "test flows with `loom test`");

export const { after, afterEach, before, beforeEach, describe, it, mock, run, suite, test } = missing;

export default defaultExport(namespace);
