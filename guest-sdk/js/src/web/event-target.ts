// `EventTarget`. Targets do not form a tree, so an event reaches only the target that dispatches it.

import { formatError } from "../failure.ts";
import { ErrorEvent, Event, stateOf } from "./event.ts";
import { defineInterface, isObject, requireArguments } from "./idl.ts";

type Callback = ((event: never) => unknown) | { handleEvent(event: never): unknown };

interface ListenerOptions {
  capture?: boolean;
  once?: boolean;
  passive?: boolean;
  signal?: EventTarget & { aborted: boolean };
}

interface Listener {
  isOnce: boolean;
  isPassive: boolean;
}

/** The listeners for one type of event, oldest first. Those that capture are called before the others. */
interface Listeners {
  capturing: Map<Callback, Listener>;
  bubbling: Map<Callback, Listener>;
}

/** This is not a private field, because the global object and `performance` are event targets too. */
const listenersByTarget = new WeakMap<object, Map<string, Listeners>>();
let isReportingError = false;

function listenersOf(
  target: object | undefined,
  type: string,
  isCapturing: unknown,
): Map<Callback, Listener> {
  const byType = listenersByTarget.getOrInsertComputed(target ?? globalThis, () => new Map());
  const listeners = byType.getOrInsertComputed(type, () => ({ capturing: new Map(), bubbling: new Map() }));
  return isCapturing ? listeners.capturing : listeners.bubbling;
}

/** Lists the callbacks that listen for `type`, as `getEventListeners` of `node:events` does. */
export function callbacksOf(target: object, type: string): Callback[] {
  return [...listenersOf(target, type, true).keys(), ...listenersOf(target, type, false).keys()];
}

function callListeners(target: object, event: Event, listeners: Map<Callback, Listener>): void {
  const state = stateOf(event);
  if (state.isStopped) return;
  // A listener that is added meanwhile is not called, and nor is one that is removed meanwhile.
  for (const [callback, listener] of Array.from(listeners)) {
    if (listeners.get(callback) !== listener) continue;
    if (listener.isOnce) listeners.delete(callback);
    state.isInPassiveListener = listener.isPassive;
    try {
      if (typeof callback === "function") callback.call(target, event as never);
      else callback.handleEvent(event as never);
    } catch (error) {
      reportError(error);
    }
    state.isInPassiveListener = false;
    if (state.isStoppedImmediately) return;
  }
}

/** Calls the listeners for `event`. Returns false if one of them cancelled it. */
export function dispatch(target: object, event: Event, isTrusted = true): boolean {
  const state = stateOf(event);
  if (state.currentTarget)
    throw new DOMException("the event is being dispatched already", "InvalidStateError");
  Object.assign(state, { target, currentTarget: target, isTrusted });
  const listeners = listenersByTarget.get(target)?.get(state.type);
  if (listeners) {
    callListeners(target, event, listeners.capturing);
    callListeners(target, event, listeners.bubbling);
  }
  Object.assign(state, { currentTarget: null, isStopped: false, isStoppedImmediately: false });
  return !state.isCancelled;
}

/** Tells the global object's `error` listeners about an error, and prints it unless one of them cancels that. */
export function reportError(error: unknown): void {
  requireArguments(arguments.length, 1);
  // An error in such a listener is only printed, or the listener would be called without end.
  if (!isReportingError) {
    isReportingError = true;
    try {
      const message = error instanceof Error ? error.message : formatError(error);
      if (!dispatch(globalThis, new ErrorEvent("error", { error, message, cancelable: true }))) return;
    } finally {
      isReportingError = false;
    }
  }
  __loom.print(`nothing caught this error: ${formatError(error)}`);
}

export class EventTarget {
  addEventListener(type: string, callback: Callback | null, options: ListenerOptions | boolean = {}): void {
    requireArguments(arguments.length, 2);
    const { capture, once, passive, signal }: ListenerOptions = isObject(options)
      ? options
      : { capture: options };
    if (signal !== undefined && typeof signal?.addEventListener !== "function") {
      throw new TypeError("`signal` must be an abort signal");
    }
    if (callback === null || callback === undefined || signal?.aborted) return;
    if (!isObject(callback))
      throw new TypeError("a listener must be a function, or an object with `handleEvent`");
    const listeners = listenersOf(this, `${type}`, capture);
    if (listeners.has(callback)) return;
    const listener = { isOnce: Boolean(once), isPassive: Boolean(passive) };
    listeners.set(callback, listener);
    signal?.addEventListener(
      "abort",
      () => listeners.get(callback) === listener && listeners.delete(callback),
    );
  }

  removeEventListener(
    type: string,
    callback: Callback | null,
    options: ListenerOptions | boolean = {},
  ): void {
    requireArguments(arguments.length, 2);
    const listeners = listenersOf(this, `${type}`, isObject(options) ? options.capture : options);
    if (callback) listeners.delete(callback);
  }

  dispatchEvent(event: Event): boolean {
    if (!(event instanceof Event)) throw new TypeError("only an event can be dispatched");
    return dispatch(this ?? globalThis, event, false);
  }
}
defineInterface(EventTarget);

/** Adds a property such as `onabort`, which holds one listener. `onSet` is called when it gets a listener. */
export function defineHandler<T extends object>(
  prototype: T,
  type: string,
  onSet?: (target: T) => void,
): void {
  const handlers = new WeakMap<object, unknown>();

  function callHandler(this: object, event: Event): void {
    const handler = handlers.get(this);
    if (typeof handler === "function" && handler.call(this, event) === false) event.preventDefault();
  }

  Object.defineProperty(prototype, `on${type}`, {
    get(this: T): unknown {
      return handlers.get(this) ?? null;
    },
    set(this: T, handler: unknown) {
      if (isObject(handler)) {
        handlers.set(this, handler);
        EventTarget.prototype.addEventListener.call(this, type, callHandler);
        onSet?.(this);
      } else {
        handlers.delete(this);
        listenersOf(this, type, false).delete(callHandler);
      }
    },
    enumerable: true,
    configurable: true,
  });
}
