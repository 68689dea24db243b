// `node:http2`, which imports but throws when it is used.

import * as http2Constants from "unenv/node/internal/http2/constants";
import * as namespace from "./http2.ts";
import { defaultExport, unsupportedExports } from "./internal/exports.ts";

const missing = unsupportedExports("http2", "use `fetch` in a tool, or the package's transport for HTTP/1.1");

export const constants = { ...http2Constants };
export const sensitiveHeaders = Symbol("sensitiveHeaders");

export const { Http2ServerRequest, Http2ServerResponse, connect, createSecureServer, createServer } = missing;
export const { getDefaultSettings, getPackedSettings, getUnpackedSettings, performServerHandshake } = missing;

export default defaultExport(namespace);
