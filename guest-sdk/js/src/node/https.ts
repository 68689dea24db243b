// `node:https`. Its client runs on `fetch`, so only a tool can use it.

import * as namespace from "./https.ts";
import { defaultExport, unsupportedExports } from "./internal/exports.ts";
import { Agent as HttpAgent } from "./internal/http-agent.ts";
import { type ClientRequest, startRequest } from "./internal/http-request.ts";

export function Agent(this: Exports, options?: Exports): void {
  HttpAgent.call(this, options);
  Object.assign(this, { protocol: "https:", defaultPort: 443 });
}
Object.setPrototypeOf(Agent.prototype, HttpAgent.prototype);

export const globalAgent: object = Reflect.construct(Agent, []);
export const { Server, createServer } = unsupportedExports(
  "https",
  "a script cannot listen, so receive requests with a webhook",
);

export const request = (...values: unknown[]): ClientRequest => startRequest("https:", values);
export const get = (...values: unknown[]): ClientRequest => request(...values).end();

export default defaultExport(namespace);
