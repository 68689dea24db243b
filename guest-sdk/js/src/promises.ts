// Tracks manual promises, which are those that a flow creates with `new Promise` or `Promise.withResolvers`.
//
// A manual promise often wraps an operation and ignores its failure, as in
// `new Promise((resolve) => ctx.receive("x").then(resolve))`. JavaScript cannot interrupt an `await`,
// so after a failure the flow would hang there, and its `finally` blocks would never run. This module
// keeps the `reject` function of each pending manual promise. The flow's event loop calls it to deliver
// a failure that cannot reach the flow in any other way.

/** The original `Promise` constructor. The SDK uses it for its own promises, so that they are not tracked. */
export const NativePromise: PromiseConstructor = Promise;

type Settle = (value: unknown) => void;

export interface ManualPromise {
  reject: Settle;
}

/** Maps each rejected promise that has no handler to its reason, oldest first. */
export const unhandledRejections = new Map<Promise<unknown>, unknown>();

/** The manual promises that have not settled, oldest first. */
const pending = new Set<ManualPromise>();
/** Maps a promise, a failure or a `resolve` function to the manual promise that depends on it. */
const dependents = new WeakMap<object, ManualPromise>();
/** Maps a promise in `unhandledRejections` to the manual promise that depends on it, if there is one. */
const rejectionsToForward = new Map<Promise<unknown>, ManualPromise>();
/** The manual promise whose executor is running. */
let executing: ManualPromise | undefined;
/** The execution's cancellation, and the manual promises that were pending when it arrived, oldest first. */
let cancellation: { failure: unknown; toReject: ManualPromise[] } | undefined;
let hasDeadlocked = false;

/**
 * Returns the manual promise whose `resolve` function is `callback`, or else the one whose executor is
 * running.
 */
export function manualPromiseFor(callback?: unknown): ManualPromise | undefined {
  return dependents.get(callback as object) ?? executing;
}

/** Records that `dependent` must be rejected if nothing handles `source`, which is a failure or a promise. */
export function setDependent(source: object, dependent: ManualPromise | undefined): void {
  if (dependent) dependents.set(source, dependent);
}

/** The interpreter calls this when a promise is rejected with no handler, and again if it gets a handler. */
export function onRejection(promise: Promise<unknown>, reason: unknown, isHandled: boolean): void {
  if (isHandled) return markHandled(promise);
  unhandledRejections.set(promise, reason);
  const dependent = dependents.get(promise) ?? dependents.get(reason as object);
  if (dependent) rejectionsToForward.set(promise, dependent);
}

function markHandled(promise: Promise<unknown>): void {
  unhandledRejections.delete(promise);
  rejectionsToForward.delete(promise);
}

function forwardRejection(rejected: Promise<unknown>, dependent: ManualPromise): void {
  const reason = unhandledRejections.get(rejected);
  markHandled(rejected);
  dependent.reject(reason);
}

/**
 * Rejects one manual promise that depends on an unhandled failure. Returns false if there is no such
 * promise.
 */
export function forwardUnhandledFailure(): boolean {
  if (rejectionsToForward.size === 0) return false;
  for (const [rejected, dependent] of rejectionsToForward) {
    if (pending.has(dependent)) {
      forwardRejection(rejected, dependent);
      return true;
    }
    rejectionsToForward.delete(rejected);
  }
  return false;
}

/**
 * If `callback` is the `resolve` function of a pending manual promise, rejects that promise and returns
 * true.
 */
export function rejectByResolver(callback: unknown, failure: unknown): boolean {
  const manual = dependents.get(callback as object);
  if (!manual || !pending.has(manual)) return false;
  manual.reject(failure);
  return true;
}

export function noteCancellation(failure: unknown): void {
  cancellation ??= { failure, toReject: [...pending] };
}

/**
 * Rejects one manual promise that has been pending since before the cancellation. Returns false if it
 * rejected nothing. The newest goes first, so that an inner cleanup ends before an outer cleanup begins.
 */
export function deliverCancellation(hasTimers: boolean): boolean {
  if (!cancellation) return false;
  cancellation.toReject = cancellation.toReject.filter((manual) => pending.has(manual));
  // A manual promise that is newer than the cancellation belongs to a cleanup, which may be waiting for a
  // timer.
  if (hasTimers && pending.size > cancellation.toReject.length) return false;
  const newest = cancellation.toReject.pop();
  newest?.reject(cancellation.failure);
  return newest !== undefined;
}

/**
 * Unwinds a flow that is waiting but has no open handle, by rejecting its newest manual promise.
 *
 * The reason is the latest unhandled rejection if there is one, because that is the likely cause.
 * Throws if the flow cannot be unwound.
 */
export function breakDeadlock(): void {
  const newest = [...pending].at(-1);
  const rejected = [...unhandledRejections.keys()].at(-1);
  if (newest && rejected) return forwardRejection(rejected, newest);
  const error = new Error(
    "the flow is deadlocked: it awaits something, but has no step, child, gate, timer or receive open",
  );
  // The flow gets this error only once, unless a request has ended since. Otherwise a flow that catches it
  // and waits again would never end.
  if (!newest || hasDeadlocked) throw error;
  hasDeadlocked = true;
  newest.reject(error);
}

/** Lets `breakDeadlock` reject another promise. Call this when a request ends, which is progress. */
export function forgetDeadlock(): void {
  hasDeadlocked = false;
}

/** Stops tracking the manual promises that are pending, because nothing will wait for them again. */
export function forgetManualPromises(): void {
  hasDeadlocked = false;
  if (pending.size > 0) pending.clear();
}

/** Runs the user's `executor`, and keeps its promise in `pending` until it is resolved or rejected. */
function runExecutor(
  executor: (resolve: Settle, reject: Settle) => unknown,
  nativeResolve: Settle,
  nativeReject: Settle,
): void {
  const manual: ManualPromise = {
    reject(reason) {
      pending.delete(manual);
      nativeReject(reason);
    },
  };
  const resolve: Settle = (value) => {
    pending.delete(manual);
    nativeResolve(value);
  };
  pending.add(manual);
  setDependent(resolve, manual);
  const outer = executing;
  executing = manual;
  try {
    const result = executor(resolve, manual.reject);
    if (result instanceof NativePromise) setDependent(result, manual);
  } catch (error) {
    manual.reject(error);
  } finally {
    executing = outer;
  }
}

/** Replaces the global `Promise` with a constructor that tracks the promises that it creates. */
export function trackManualPromises(): void {
  function TrackedPromise(executor: Parameters<typeof runExecutor>[0]): unknown {
    if (typeof executor !== "function") throw new TypeError("new Promise takes a function");
    return Reflect.construct(NativePromise, [runExecutor.bind(undefined, executor)], new.target);
  }
  Object.setPrototypeOf(TrackedPromise, NativePromise);
  Object.defineProperty(TrackedPromise, "name", { value: "Promise" });
  TrackedPromise.prototype = NativePromise.prototype;
  // These methods forward failures by themselves, so they create untracked promises.
  // `withResolvers` is inherited unchanged, so its promises are tracked.
  for (const name of ["all", "allSettled", "any", "race", "reject", "resolve", "try"] as const) {
    const value = function (this: unknown, ...values: unknown[]): unknown {
      return Reflect.apply(NativePromise[name], this === TrackedPromise ? NativePromise : this, values);
    };
    Object.defineProperty(TrackedPromise, name, { value, writable: true, configurable: true });
  }
  Object.assign(globalThis, { Promise: TrackedPromise });
}
