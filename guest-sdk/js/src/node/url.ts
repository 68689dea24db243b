// `node:url`. The legacy API comes from the npm package `unenv`, which has a port of Node's own code.

import legacy from "unenv/node/url";
import { defaultExport } from "./internal/exports.ts";
import { toUnicode } from "./punycode.ts";
import * as namespace from "./url.ts";

export const { URL, URLSearchParams } = globalThis;
export const { Url, fileURLToPath, format, parse, pathToFileURL, resolve, resolveObject, urlToHttpOptions } =
  legacy;

export function domainToASCII(domain: string): string {
  return URL.canParse(`http://${domain}`) ? new URL(`http://${domain}`).hostname : "";
}

export function domainToUnicode(domain: string): string {
  return toUnicode(domainToASCII(domain));
}

export default defaultExport(namespace);
