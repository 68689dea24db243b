// `node:domain`, which imports but throws when it is used.

import * as namespace from "./domain.ts";
import { defaultExport, unsupportedExports } from "./internal/exports.ts";

const missing = unsupportedExports("domain", "use try and catch, or AsyncLocalStorage");

export const active = null;

export const { Domain, create, createDomain } = missing;

export default defaultExport(namespace);
