// `node:http`. Its client runs on `fetch`, so only a tool can use it.

import * as namespace from "./http.ts";
import { defaultExport, unsupportedExports } from "./internal/exports.ts";
import { Agent } from "./internal/http-agent.ts";
import { type ClientRequest, startRequest } from "./internal/http-request.ts";

export { METHODS, STATUS_CODES, maxHeaderSize } from "unenv/node/internal/http/constants";
export { ClientRequest, validateHeaderName, validateHeaderValue } from "./internal/http-request.ts";
export { IncomingMessage } from "./internal/http-response.ts";
export { Agent };
export const globalAgent: object = Reflect.construct(Agent, []);
export const { OutgoingMessage, Server, ServerResponse, createServer, setMaxIdleHTTPParsers } =
  unsupportedExports("http", "a script cannot listen, so receive requests with a webhook");

export const request = (...values: unknown[]): ClientRequest => startRequest("http:", values);
export const get = (...values: unknown[]): ClientRequest => request(...values).end();

export default defaultExport(namespace);
