// `node:dns/promises`, which imports but throws when it is used.

import { defaultExport, unsupportedExports } from "../internal/exports.ts";
import * as namespace from "./promises.ts";

const missing = unsupportedExports(
  "dns/promises",
  "the host resolves names, so give the name to `fetch` in a tool",
);

export * from "unenv/node/internal/dns/constants";

export const { Resolver, getDefaultResultOrder, getServers, lookup, lookupService, resolve } = missing;
export const { resolve4, resolve6, resolveAny, resolveCaa, resolveCname, resolveMx, resolveNaptr } = missing;
export const { resolveNs, resolvePtr, resolveSoa, resolveSrv, resolveTxt, reverse } = missing;
export const { setDefaultResultOrder, setServers } = missing;

export default defaultExport(namespace);
