// `node:events`.

import type { EventName, Listener } from "events/events.js";
import { callbacksOf } from "../web/event-target.ts";
import * as namespace from "./events.ts";
import { AsyncResource } from "./internal/async-resource.ts";
import Emitter, { captureRejectionSymbol, errorMonitor } from "./internal/emitter.ts";
import { abortError, invalidType } from "./internal/errors.ts";
import { defaultExport } from "./internal/exports.ts";

type EventEmitter = InstanceType<typeof Emitter>;
type Source = EventEmitter | EventTarget;
type Options = { signal?: AbortSignal; close?: string[] };

export { Emitter as EventEmitter, captureRejectionSymbol, errorMonitor };
export const { defaultMaxListeners, init, listenerCount } = Emitter;
export const captureRejections = false;
export const usingDomains = false;

/** Returns a function that removes the listener. */
function listen(source: Source, name: EventName, listener: Listener): () => void {
  if ("on" in source) {
    source.on(name, listener);
    return () => source.removeListener(name, listener);
  }
  if (!("addEventListener" in source)) throw invalidType("emitter", "an instance of EventEmitter", source);
  source.addEventListener(name as string, listener);
  return () => source.removeEventListener(name as string, listener);
}

/** Listens for an event, for an error and for an abort. Returns a function that removes all the listeners. */
function subscribe(
  source: Source,
  name: EventName,
  signal: Options["signal"],
  onEvent: Listener,
  fail: Listener,
) {
  if (signal?.aborted) throw abortError(signal);
  const removers = [listen(source, name, onEvent)];
  if (name !== "error" && "on" in source) removers.push(listen(source, "error", fail));
  if (signal) removers.push(listen(signal, "abort", () => fail(abortError(signal))));
  return (): void => removers.forEach((remove) => remove());
}

export function once(source: Source, name: EventName, { signal }: Options = {}): Promise<unknown[]> {
  return new Promise((resolve, reject) => {
    const onEvent = (...values: unknown[]): void => {
      unsubscribe();
      resolve(values);
    };
    const unsubscribe = subscribe(source, name, signal, onEvent, (error) => {
      unsubscribe();
      reject(error);
    });
  });
}

export function on(source: Source, name: EventName, options: Options = {}): AsyncIterableIterator<unknown[]> {
  // A set gives up its oldest item at once, but an array would move all its other items.
  const events = new Set<unknown[]>();
  const readers: PromiseWithResolvers<IteratorResult<unknown[]>>[] = [];
  let failure: { error: unknown } | undefined;
  let isDone = false;

  function finish(): IteratorResult<unknown[]> {
    isDone = true;
    for (const remove of removers) remove();
    for (const reader of readers.splice(0)) reader.resolve({ value: undefined, done: true });
    return { value: undefined, done: true };
  }
  function onEvent(...value: unknown[]): void {
    if (readers.length) readers.shift()!.resolve({ value, done: false });
    else events.add(value);
  }
  function fail(error: unknown): void {
    if (readers.length) readers.shift()!.reject(error);
    else failure = { error };
    finish();
  }
  const removers = [subscribe(source, name, options.signal, onEvent, fail)];
  for (const closing of options.close ?? []) removers.push(listen(source, closing, finish));

  return {
    async next() {
      const [oldest] = events;
      if (events.delete(oldest)) return { value: oldest, done: false };
      if (failure) {
        const { error } = failure;
        failure = undefined;
        throw error;
      }
      if (isDone) return finish();
      readers.push(Promise.withResolvers());
      return readers.at(-1)!.promise;
    },
    return: async () => finish(),
    async throw(error) {
      fail(error);
      return finish();
    },
    [Symbol.asyncIterator]() {
      return this;
    },
  };
}

export function addAbortListener(signal: AbortSignal, listener: Listener): Disposable {
  if (signal.aborted) queueMicrotask(listener);
  else signal.addEventListener("abort", listener, { once: true });
  return { [Symbol.dispose]: () => signal.removeEventListener("abort", listener) };
}

export function getEventListeners(source: Source, name: EventName): Listener[] {
  return "listeners" in source ? source.listeners(name) : (callbacksOf(source, String(name)) as Listener[]);
}

/** An `EventTarget` never warns about its number of listeners, so it has no maximum to get or set. */
export function getMaxListeners(source: Source): number {
  return "getMaxListeners" in source ? source.getMaxListeners() : Emitter.defaultMaxListeners;
}

export function setMaxListeners(count: number, ...sources: Source[]): void {
  if (sources.length === 0) Emitter.defaultMaxListeners = count;
  for (const source of sources) if ("setMaxListeners" in source) source.setMaxListeners(count);
}

export class EventEmitterAsyncResource extends Emitter {
  readonly asyncResource = new AsyncResource();

  override emit(name: EventName, ...values: unknown[]): boolean {
    return this.asyncResource.runInAsyncScope(super.emit, this, name, ...values) as boolean;
  }

  emitDestroy(): void {}
}

export default Object.assign(Emitter, defaultExport(namespace));
