// `node:diagnostics_channel`. Packages publish to these channels. Loom itself publishes nothing.

import * as namespace from "./diagnostics_channel.ts";
import type { AnyFunction } from "./internal/async-resource.ts";
import { checkFunction } from "./internal/errors.ts";
import { defaultExport } from "./internal/exports.ts";
import { nextTick } from "./internal/next-tick.ts";

type Name = string | symbol;
type Storage = { run(store: unknown, callback: () => unknown): unknown };
type Trace = { result?: unknown; error?: unknown };
type Channels = Record<(typeof TRACE_EVENTS)[number], Channel>;

const TRACE_EVENTS = ["start", "end", "asyncStart", "asyncEnd", "error"] as const;
const channels = new Map<Name, Channel>();

export class Channel {
  readonly name: Name;
  #subscribers: AnyFunction[] = [];
  /** Maps each bound `AsyncLocalStorage` to the function that makes its store from a message. */
  readonly #storages = new Map<Storage, AnyFunction>();

  constructor(name: Name) {
    this.name = name;
  }

  get hasSubscribers(): boolean {
    return this.#subscribers.length > 0 || this.#storages.size > 0;
  }

  subscribe(subscriber: AnyFunction): void {
    checkFunction("subscription", subscriber);
    this.#subscribers = [...this.#subscribers, subscriber];
  }

  unsubscribe(subscriber: AnyFunction): boolean {
    const index = this.#subscribers.indexOf(subscriber);
    if (index !== -1) this.#subscribers = this.#subscribers.toSpliced(index, 1);
    return index !== -1;
  }

  publish(message: unknown): void {
    for (const subscriber of this.#subscribers) {
      try {
        subscriber(message, this.name);
      } catch (error) {
        // As on Node, the error is uncaught, and does not reach the publisher.
        nextTick(() => {
          throw error;
        });
      }
    }
  }

  bindStore(storage: Storage, transform: AnyFunction = (message) => message): void {
    this.#storages.set(storage, transform);
  }

  unbindStore(storage: Storage): boolean {
    return this.#storages.delete(storage);
  }

  runStores(message: unknown, callback: AnyFunction, receiver?: unknown, ...values: unknown[]): unknown {
    let run = (): unknown => {
      this.publish(message);
      return callback.apply(receiver, values);
    };
    for (const [storage, transform] of this.#storages) {
      const inner = run;
      run = () => storage.run(transform(message), inner);
    }
    return run();
  }
}

class TracingChannel {
  declare start: Channel;
  declare end: Channel;
  declare asyncStart: Channel;
  declare asyncEnd: Channel;
  declare error: Channel;

  constructor(source: string | Channels) {
    for (const event of TRACE_EVENTS) {
      this[event] = typeof source === "string" ? channel(`tracing:${source}:${event}`) : source[event];
    }
  }

  get hasSubscribers(): boolean {
    return TRACE_EVENTS.some((event) => this[event].hasSubscribers);
  }

  subscribe(handlers: Record<string, AnyFunction>): void {
    for (const event of TRACE_EVENTS) if (handlers[event]) this[event].subscribe(handlers[event]);
  }

  unsubscribe(handlers: Record<string, AnyFunction>): boolean {
    const events = TRACE_EVENTS.filter((event) => handlers[event]);
    return events.map((event) => this[event].unsubscribe(handlers[event])).every(Boolean);
  }

  #fail(trace: Trace, error: unknown): void {
    trace.error = error;
    this.error.publish(trace);
  }

  /** Publishes `start` and `end` around `run`. */
  #trace(trace: Trace, run: () => unknown): unknown {
    return this.start.runStores(trace, () => {
      try {
        return run();
      } catch (error) {
        this.#fail(trace, error);
        throw error;
      } finally {
        this.end.publish(trace);
      }
    });
  }

  traceSync(traced: AnyFunction, trace: Trace = {}, receiver?: unknown, ...values: unknown[]): unknown {
    if (!this.hasSubscribers) return traced.apply(receiver, values);
    return this.#trace(trace, () => (trace.result = traced.apply(receiver, values)));
  }

  tracePromise(traced: AnyFunction, trace: Trace = {}, receiver?: unknown, ...values: unknown[]): unknown {
    if (!this.hasSubscribers) return traced.apply(receiver, values);
    const follow = async (promise: unknown): Promise<unknown> => {
      try {
        return (trace.result = await promise);
      } catch (error) {
        this.#fail(trace, error);
        throw error;
      } finally {
        this.asyncStart.publish(trace);
        this.asyncEnd.publish(trace);
      }
    };
    return this.#trace(trace, () => follow(traced.apply(receiver, values)));
  }

  traceCallback(
    traced: AnyFunction,
    position = -1,
    trace: Trace = {},
    receiver?: unknown,
    ...values: unknown[]
  ): unknown {
    if (!this.hasSubscribers) return traced.apply(receiver, values);
    const callback = values.at(position) as AnyFunction;
    checkFunction("callback", callback);
    const tracedCallback = (...results: unknown[]): unknown => {
      const [error, result] = results;
      if (error) this.#fail(trace, error);
      else trace.result = result;
      try {
        return this.asyncStart.runStores(trace, callback, undefined, ...results);
      } finally {
        this.asyncEnd.publish(trace);
      }
    };
    return this.#trace(trace, () => traced.apply(receiver, values.with(position, tracedCallback)));
  }
}

export function channel(name: Name): Channel {
  if (!channels.has(name)) channels.set(name, new Channel(name));
  return channels.get(name)!;
}

export const hasSubscribers = (name: Name): boolean => channels.get(name)?.hasSubscribers ?? false;
export const subscribe = (name: Name, subscriber: AnyFunction): void => channel(name).subscribe(subscriber);
export const unsubscribe = (name: Name, subscriber: AnyFunction): boolean =>
  channel(name).unsubscribe(subscriber);
export const tracingChannel = (source: string | Channels): TracingChannel => new TracingChannel(source);

export default defaultExport(namespace);
