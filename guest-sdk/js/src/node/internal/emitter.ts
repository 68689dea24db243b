// `EventEmitter`, from the npm package `events`. This module adds what Node has gained since that package's
// last release: `errorMonitor` and `captureRejections`.

import EventEmitter, { type EventName, type Listener } from "events/events.js";
import { codedError } from "./errors.ts";
import { nextTick } from "./next-tick.ts";

export const errorMonitor = Symbol("events.errorMonitor");
export const captureRejectionSymbol = Symbol.for("nodejs.rejection");

/** The emitters that turn a listener's rejection into an `error` event. */
const capturing = new WeakSet<EventEmitter>();
const { init: libraryInit } = EventEmitter;
const { emit: libraryEmit, listenerCount: libraryListenerCount } = EventEmitter.prototype;

function onRejection(emitter: EventEmitter, error: unknown, name: EventName, values: unknown[]): void {
  const handler = Reflect.get(emitter, captureRejectionSymbol);
  if (typeof handler === "function") return handler.call(emitter, error, name, ...values);
  // A listener for `error` that rejects must not cause another `error` event.
  capturing.delete(emitter);
  try {
    emitter.emit("error", error);
  } finally {
    capturing.add(emitter);
  }
}

function emitCapturing(emitter: EventEmitter, name: EventName, values: unknown[]): boolean {
  const listeners = emitter.rawListeners(name);
  for (const listener of listeners) {
    const result = listener.apply(emitter, values) as PromiseLike<unknown> | undefined;
    if (typeof result?.then !== "function") continue;
    result.then(undefined, (error) => nextTick(onRejection, emitter, error, name, values));
  }
  return listeners.length > 0;
}

Object.assign(EventEmitter.prototype, {
  emit(this: EventEmitter, name: EventName, ...values: unknown[]): boolean {
    if (name === "error") {
      libraryEmit.call(this, errorMonitor, ...values);
      if (libraryListenerCount.call(this, name) === 0) {
        const [error] = values;
        if (error instanceof Error) throw error;
        const shown = typeof error === "string" ? `'${error}'` : String(error);
        const unhandled = codedError(Error, "ERR_UNHANDLED_ERROR", `Unhandled error. (${shown})`);
        throw Object.assign(unhandled, { context: error });
      }
    }
    return capturing.has(this) ? emitCapturing(this, name, values) : libraryEmit.call(this, name, ...values);
  },

  listenerCount(this: EventEmitter, name: EventName, listener?: Listener): number {
    if (!listener) return libraryListenerCount.call(this, name);
    return this.listeners(name).filter((other) => other === listener).length;
  },
});

/** The package's constructor ignores its options, so this one takes its place, with the same prototype. */
function Emitter(this: EventEmitter, options?: { captureRejections?: boolean }): void {
  libraryInit.call(this);
  if (options?.captureRejections ?? Reflect.get(Emitter, "captureRejections")) capturing.add(this);
}
Object.defineProperties(Emitter, {
  name: { value: "EventEmitter" },
  prototype: { value: EventEmitter.prototype },
  defaultMaxListeners: Object.getOwnPropertyDescriptor(EventEmitter, "defaultMaxListeners")!,
});
Object.assign(Emitter, { init: libraryInit, listenerCount: EventEmitter.listenerCount });
EventEmitter.prototype.constructor = Emitter;

export default Emitter as unknown as typeof EventEmitter;
