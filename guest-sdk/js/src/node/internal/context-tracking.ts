// Carries the asynchronous context across `await`, `then`, microtasks and timers.
//
// QuickJS has no hook around a promise's reactions. But it runs them in the order in which they were added. So
// just before any code adds a reaction, this module adds a "marker", which is a reaction that restores the
// current context. QuickJS gives notice of each new reaction in one of three ways:
//
// - `then` creates a promise whose parent is the one that gets the reaction.
// - `await` of a plain promise reads its `constructor`.
// - `await` of any other value creates a promise with no parent, and adds the reaction to that.
//
// The last looks like any other new promise, so every promise with no parent gets a marker. QuickJS counts that
// marker as a handler. This module therefore reports the unhandled rejections of those promises itself.

import { immediates } from "../../immediates.ts";
import { type EventLoop, currentLoop } from "../../loop.ts";
import { NativePromise } from "../../promises.ts";
import { type AsyncContext, EMPTY_CONTEXT, bindContext, currentContext, enterContext } from "./context.ts";
import { checkFunction } from "./errors.ts";

interface PromiseState {
  /** The context in which the promise was created. */
  context: AsyncContext;
  /** True if the promise has a marker, but no reaction of the script's is known. */
  looksUnhandled: boolean;
  isReported?: boolean;
  /** True if the promise follows a thenable, and so may have been created by `await`. */
  hasAdopted?: boolean;
}

const states = new WeakMap<Promise<unknown>, PromiseState>();
const loopsWithContext = new WeakSet<EventLoop>();
/** Adding a reaction creates a promise, which must not be tracked in turn. */
let isAddingReaction = false;
/** The state of the promise whose last reaction has just run. */
let lastFinished: PromiseState | undefined;

function addReaction(...values: Parameters<Native["addReaction"]>): void {
  isAddingReaction = true;
  try {
    __loom.addReaction(...values);
  } finally {
    isAddingReaction = false;
  }
}

/** Prepares for the reaction that is about to be added to `promise`. */
function beforeReaction(promise: Promise<unknown>): void {
  const context = currentContext;
  const marker = (): void => enterContext(context);
  addReaction(promise, marker, marker);
  const state = states.get(promise);
  if (!state?.looksUnhandled) return;
  state.looksUnhandled = false;
  if (state.isReported) __loom.onRejection(promise, undefined, true);
}

function onPromiseCreated(promise: Promise<unknown>, parent: Promise<unknown> | undefined): void {
  if (isAddingReaction) return;
  const state: PromiseState = { context: currentContext, looksUnhandled: !parent };
  states.set(promise, state);
  if (parent) return beforeReaction(parent);
  const marker = (): void => enterContext(state.context);
  addReaction(promise, marker, (reason) => {
    marker();
    if (!state.looksUnhandled || (state.hasAdopted && runAwaitReaction(state))) return;
    state.isReported = true;
    __loom.onRejection(promise, reason, false);
  });
}

/**
 * Runs the job after a promise's marker, and returns true if that job resumed an `await`. If it did not, it
 * was the reaction that `onThenableAdopted` added.
 */
function runAwaitReaction(state: PromiseState): boolean {
  __loom.runOneJob();
  return lastFinished !== state;
}

function onThenableAdopted(promise: Promise<unknown>): void {
  const state = states.get(promise);
  enterContext(state?.context ?? EMPTY_CONTEXT);
  if (!state?.looksUnhandled || state.hasAdopted) return;
  state.hasAdopted = true;
  const finish = (): void => void (lastFinished = state);
  addReaction(promise, finish, finish);
}

/** Makes the timers of the running event loop keep their context. Call this before entering a new context. */
export function trackTimers(): void {
  if (loopsWithContext.has(currentLoop)) return;
  loopsWithContext.add(currentLoop);
  const { setTimer } = currentLoop;
  currentLoop.setTimer = (ms, fire, ...rest) => setTimer(ms, bindContext(fire), ...rest);
}

function trackImmediates(): void {
  const { add, delete: remove } = Set.prototype;
  const boundCallbacks = new WeakMap<() => void, () => void>();
  immediates.add = (callback) => {
    boundCallbacks.set(callback, bindContext(callback));
    return add.call(immediates, boundCallbacks.get(callback));
  };
  immediates.delete = (callback) => remove.call(immediates, boundCallbacks.get(callback) ?? callback);
}

/** Call this before the script runs, because an `await` that is already waiting has no marker. */
export function startTracking(): void {
  Object.assign(__loom, { onPromiseCreated, onThenableAdopted });
  Object.defineProperty(NativePromise.prototype, "constructor", {
    get(this: Promise<unknown>) {
      if (__loom.className(this) === "Promise") beforeReaction(this);
      return NativePromise;
    },
    set(this: object, value: unknown) {
      Object.defineProperty(this, "constructor", { value, writable: true, configurable: true });
    },
  });
  const enqueue = queueMicrotask;
  globalThis.queueMicrotask = (callback) => {
    checkFunction("callback", callback);
    enqueue(bindContext(callback));
  };
  const { runJobs } = __loom;
  __loom.runJobs = () => {
    runJobs();
    enterContext(EMPTY_CONTEXT);
  };
  trackImmediates();
  __loom.watchPromises();
}
