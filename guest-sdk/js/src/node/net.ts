// `node:net`. Only the functions that check an address work.

import { defaultExport, unsupportedExports } from "./internal/exports.ts";
import * as namespace from "./net.ts";

const missing = unsupportedExports(
  "net",
  "a script cannot open sockets, so use `fetch` in a tool, or an HTTP client",
);

export function isIPv4(text: string): boolean {
  const parts = String(text).split(".");
  return parts.length === 4 && parts.every((part) => /^(0|[1-9]\d*)$/.test(part) && Number(part) < 256);
}

export function isIPv6(text: string): boolean {
  const address = /^([\da-f:.]+)(%[\da-z.:-]+)?$/i.exec(text)?.[1];
  return address !== undefined && URL.canParse(`http://[${address}]`);
}

export function isIP(text: string): number {
  if (isIPv4(text)) return 4;
  return isIPv6(text) ? 6 : 0;
}

export const { BlockList, Server, Socket, SocketAddress, Stream, connect, createConnection } = missing;
export const { createServer, getDefaultAutoSelectFamily, getDefaultAutoSelectFamilyAttemptTimeout } = missing;
export const { setDefaultAutoSelectFamily, setDefaultAutoSelectFamilyAttemptTimeout } = missing;

export default defaultExport(namespace);
