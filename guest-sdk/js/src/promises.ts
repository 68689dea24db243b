// The promises that a flow makes by hand, with `new Promise` or `Promise.withResolvers`.
//
// Such a promise often wraps an operation and forgets that it can fail, as in
// `new Promise((go) => ctx.receive("x").then(go))`. JavaScript cannot interrupt an `await`, so the
// flow would hang there and its `finally` blocks would never run. This module keeps the `reject` of
// each pending one, so that the flow's event loop can deliver a failure that has no other way in.

/** The language's own constructor. The SDK's promises use it, so that they are not tracked. */
export const NativePromise: PromiseConstructor = Promise;

type Settle = (value: unknown) => void;

/** A promise that the flow made by hand. */
export interface Wrapper {
  reject: Settle;
}

/** Rejected promises that have no handler, with their reasons, oldest first. */
export const unhandled = new Map<Promise<unknown>, unknown>();

/** The wrappers that have not settled, oldest first. */
const pending = new Set<Wrapper>();
/** The wrapper that waits for a promise, a failure or a call of a `resolve` function. */
const owners = new WeakMap<object, Wrapper>();
/** The promises in `unhandled` that a wrapper waits for. */
const dropped = new Map<Promise<unknown>, Wrapper>();
/** The wrapper whose executor is running. */
let current: Wrapper | undefined;
/** The wrappers that were pending when the execution's cancellation arrived, oldest first. */
let cancelled: { failure: unknown; wrappers: Wrapper[] } | undefined;
let hasDeadlocked = false;

/** The wrapper that `callback` resolves, or else the one whose executor is running. */
export function wrapperOf(callback?: unknown): Wrapper | undefined {
  return owners.get(callback as object) ?? current;
}

/** Says that `wrapper` must fail if nothing handles this failure, or this promise's rejection. */
export function link(source: object, wrapper: Wrapper | undefined): void {
  if (wrapper) owners.set(source, wrapper);
}

export function onRejection(promise: Promise<unknown>, reason: unknown, isHandled: boolean): void {
  if (isHandled) return forget(promise);
  unhandled.set(promise, reason);
  const wrapper = owners.get(promise) ?? owners.get(reason as object);
  if (wrapper) dropped.set(promise, wrapper);
}

function forget(promise: Promise<unknown>): void {
  unhandled.delete(promise);
  dropped.delete(promise);
}

function passOn(rejected: Promise<unknown>, wrapper: Wrapper): void {
  const reason = unhandled.get(rejected);
  forget(rejected);
  wrapper.reject(reason);
}

/** Rejects a wrapper whose work failed with no handler. Returns false if there is none. */
export function passOnDroppedFailure(): boolean {
  if (dropped.size === 0) return false;
  for (const [promise, wrapper] of dropped) {
    if (pending.has(wrapper)) {
      passOn(promise, wrapper);
      return true;
    }
    dropped.delete(promise);
  }
  return false;
}

/** Rejects the wrapper that `callback` resolves. Returns false if it is any other function. */
export function rejectInPlaceOf(callback: unknown, failure: unknown): boolean {
  const wrapper = owners.get(callback as object);
  if (!wrapper || !pending.has(wrapper)) return false;
  wrapper.reject(failure);
  return true;
}

export function noteCancellation(failure: unknown): void {
  cancelled ??= { failure, wrappers: [...pending] };
}

/**
 * Rejects one wrapper that the cancellation has not reached, and returns false if there is none.
 * The newest goes first, so that an inner cleanup ends before an outer one begins.
 */
export function interrupt(hasTimers: boolean): boolean {
  if (!cancelled) return false;
  cancelled.wrappers = cancelled.wrappers.filter((wrapper) => pending.has(wrapper));
  // A wrapper that is newer than the cancellation belongs to a cleanup, which may be waiting for a timer.
  if (hasTimers && pending.size > cancelled.wrappers.length) return false;
  const newest = cancelled.wrappers.pop();
  newest?.reject(cancelled.failure);
  return newest !== undefined;
}

/**
 * Unwinds a flow that has nothing open, by rejecting its newest wrapper. The reason is the latest
 * failure that nothing handled, as that is the likely cause. Throws if the flow cannot be unwound.
 */
export function breakDeadlock(): void {
  const newest = [...pending].at(-1);
  const rejected = [...unhandled.keys()].at(-1);
  if (newest && rejected) return passOn(rejected, newest);
  const error = new Error(
    "the flow is deadlocked: it awaits something, but has no step, child, gate, timer or receive open",
  );
  // Only once, or a flow that catches the error and waits again would never end.
  if (!newest || hasDeadlocked) throw error;
  hasDeadlocked = true;
  newest.reject(error);
}

function track(
  executor: (resolve: Settle, reject: Settle) => unknown,
  resolve: Settle,
  reject: Settle,
): void {
  const wrapper: Wrapper = {
    reject(reason) {
      pending.delete(wrapper);
      reject(reason);
    },
  };
  const fulfil: Settle = (value) => {
    pending.delete(wrapper);
    resolve(value);
  };
  pending.add(wrapper);
  link(fulfil, wrapper);
  const outer = current;
  current = wrapper;
  try {
    const work = executor(fulfil, wrapper.reject);
    if (work instanceof NativePromise) link(work, wrapper);
  } catch (error) {
    wrapper.reject(error);
  } finally {
    current = outer;
  }
}

/** Replaces the global `Promise` with a constructor that tracks what it makes. */
export function trackWrappers(): void {
  function Tracked(executor: Parameters<typeof track>[0]): unknown {
    if (typeof executor !== "function") throw new TypeError("new Promise takes a function");
    return Reflect.construct(NativePromise, [track.bind(undefined, executor)], new.target);
  }
  Object.setPrototypeOf(Tracked, NativePromise);
  Object.defineProperty(Tracked, "name", { value: "Promise" });
  Tracked.prototype = NativePromise.prototype;
  // The promises that these make pass failures on by themselves. `withResolvers` is inherited, and tracked.
  for (const name of ["all", "allSettled", "any", "race", "reject", "resolve", "try"] as const) {
    const value = function (this: unknown, ...values: unknown[]): unknown {
      return Reflect.apply(NativePromise[name], this === Tracked ? NativePromise : this, values);
    };
    Object.defineProperty(Tracked, name, { value, writable: true, configurable: true });
  }
  Object.assign(globalThis, { Promise: Tracked });
}
