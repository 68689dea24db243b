// The global object as an event target. It gets the events `error`, `unhandledrejection` and `rejectionhandled`.

import { immediates } from "../immediates.ts";
import { unhandledRejections } from "../promises.ts";
import { EventTarget, callbacksOf, dispatch } from "../web/event-target.ts";
import { type ErrorEvent, Event } from "../web/event.ts";
import { defineInterface, isObject, toOptions } from "../web/idl.ts";

export const { addEventListener, removeEventListener, dispatchEvent } = EventTarget.prototype;

// A script replaces these with its own functions.
export const onerror = null;
export const onunhandledrejection = null;
export const onrejectionhandled = null;

export class PromiseRejectionEvent extends Event {
  readonly #promise: object;
  readonly #reason: unknown;

  constructor(type: string, init: PromiseRejectionEventInit) {
    super(type, init);
    const { promise, reason } = toOptions(init);
    if (!isObject(promise)) throw new TypeError("the event needs a `promise`");
    this.#promise = promise;
    this.#reason = reason;
  }

  get promise(): object {
    return this.#promise;
  }

  get reason(): unknown {
    return this.#reason;
  }
}
defineInterface(PromiseRejectionEvent);

function handlerFor(type: string): ((...values: unknown[]) => unknown) | undefined {
  const handler: unknown = Reflect.get(globalThis, `on${type}`);
  return typeof handler === "function" ? handler.bind(globalThis) : undefined;
}

function callRejectionHandler(event: Event): void {
  if (handlerFor(event.type)?.(event) === false) event.preventDefault();
}

addEventListener("unhandledrejection", callRejectionHandler);
addEventListener("rejectionhandled", callRejectionHandler);
addEventListener("error", (event: ErrorEvent) => {
  const { message, filename, lineno, colno, error } = event;
  if (handlerFor("error")?.(message, filename, lineno, colno, error) === true) event.preventDefault();
});

/** True if the script listens for `type`. This module's own listener does not count. */
function isWanted(type: string): boolean {
  return handlerFor(type) !== undefined || callbacksOf(globalThis, type).length > 1;
}

/** The promises for which `unhandledrejection` was dispatched. */
const announced = new WeakSet<object>();

function announceUnhandled(promise: Promise<unknown>, reason: unknown): void {
  if (!unhandledRejections.has(promise)) return;
  announced.add(promise);
  const event = new PromiseRejectionEvent("unhandledrejection", { promise, reason, cancelable: true });
  if (!dispatch(globalThis, event)) unhandledRejections.delete(promise);
}

const recordRejection = __loom.onRejection;
__loom.onRejection = (promise, reason, isHandled) => {
  recordRejection(promise, reason, isHandled);
  if (isHandled && announced.delete(promise)) {
    immediates.add(() =>
      dispatch(globalThis, new PromiseRejectionEvent("rejectionhandled", { promise, reason })),
    );
  } else if (!isHandled && (isWanted("unhandledrejection") || isWanted("rejectionhandled"))) {
    immediates.add(() => announceUnhandled(promise, reason));
  }
};
