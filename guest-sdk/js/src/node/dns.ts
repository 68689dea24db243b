// `node:dns`, which imports but throws when it is used.

import * as namespace from "./dns.ts";
import { defaultExport, unsupportedExports } from "./internal/exports.ts";

const missing = unsupportedExports("dns", "the host resolves names, so give the name to `fetch` in a tool");

export * from "unenv/node/internal/dns/constants";
export { default as promises } from "./dns/promises.ts";

export const { Resolver, getDefaultResultOrder, getServers, lookup, lookupService, resolve } = missing;
export const { resolve4, resolve6, resolveAny, resolveCaa, resolveCname, resolveMx, resolveNaptr } = missing;
export const { resolveNs, resolvePtr, resolveSoa, resolveSrv, resolveTxt, reverse } = missing;
export const { setDefaultResultOrder, setServers } = missing;

export default defaultExport(namespace);
