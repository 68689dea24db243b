// `node:tls`, which imports but throws when it is used.

import { defaultExport, unsupportedExports } from "./internal/exports.ts";
import * as namespace from "./tls.ts";

const missing = unsupportedExports(
  "tls",
  "a script cannot open sockets, so use `fetch` in a tool, or an HTTP client",
);

export * from "unenv/node/internal/tls/constants";
export const rootCertificates: string[] = [];

export const { SecureContext, Server, TLSSocket, checkServerIdentity, connect } = missing;
export const { convertALPNProtocols, createSecureContext, createSecurePair, createServer } = missing;
export const { getCiphers } = missing;

export default defaultExport(namespace);
