// `http.Agent`. The host opens and reuses connections, so an agent only holds its options.

import EventEmitter from "./emitter.ts";

/** This is not a class, because older packages inherit from it with `Agent.call(this)`. */
export function Agent(this: Exports, options: Exports = {}): void {
  Reflect.apply(EventEmitter, this, []);
  const { keepAlive = false, keepAliveMsecs = 1000, maxSockets = Infinity, maxFreeSockets = 256 } = options;
  Object.assign(this, { options: { ...options }, keepAlive, keepAliveMsecs, maxSockets, maxFreeSockets });
  Object.assign(this, { protocol: "http:", defaultPort: 80, requests: {}, sockets: {}, freeSockets: {} });
}
Object.setPrototypeOf(Agent.prototype, EventEmitter.prototype);
Agent.prototype.destroy = (): void => {};
Agent.defaultMaxSockets = Infinity;
