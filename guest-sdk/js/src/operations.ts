// A flow's event loop. It presents the host's handles to the flow as promises and timers.
//
// The loop takes one completion from the host at a time, and only when the job queue is empty. The log
// records the order of completions, so every promise combinator behaves on replay as it did originally.

import type * as api from "loom";
import { conditions, failNewestCondition, firstEndedCondition } from "./conditions.ts";
import { type Failure, fromWire } from "./failure.ts";
import { immediates, runImmediates } from "./immediates.ts";
import type { EventLoop } from "./loop.ts";
import * as promises from "./promises.ts";
import type { Saga } from "./saga.ts";

/** Maps each open handle to the function that takes its completion. */
const openHandles = new Map<number, (completion: Completion) => void>();
/**
 * How many open handles belong to operations. The rest belong to `setTimeout` or `accept`, which cannot
 * report a failure.
 */
let openOperationCount = 0;
/**
 * The state of the execution's cancellation. It is `undefined` until the cancellation arrives. It is
 * the failure while only `setTimeout` or `accept` has received it, and any new operation then fails with
 * it. It is "delivered" once the flow's code has been given the failure.
 */
let cancellation: Failure | "delivered" | undefined;

/** The receives that nothing awaits any more. The loop abandons them, or each would swallow a message. */
const unawaitedReceives = new Set<{ abandon(): void }>();

/** The first `loom.cancelled` that the host has handed over. */
let hostCancellation: WireFailure | undefined;
/** Runs before the loop waits for the host. If it returns true, the flow has more to do first. */
let beforeWait: (() => boolean) | undefined;

export function setBeforeWait(callback: () => boolean): void {
  beforeWait = callback;
}

export function receivedCancellation(): WireFailure | undefined {
  return hostCancellation;
}

/** Records a cancellation that arrived on a handle which the flow's code does not await. */
export function noteUndeliveredCancellation(failure: Failure): void {
  cancellation ??= failure;
  promises.noteCancellation(failure);
}

/** Makes the loop pass the completion of `handle` to `callback`. */
export function onCompletion(handle: number, callback: (completion: Completion) => void): void {
  openHandles.set(handle, callback);
}

/** True if the host has something to wait for. */
export function hasHostHandles(): boolean {
  return openHandles.size > conditions.size;
}

export function abandonHandle(handle: number): void {
  openHandles.delete(handle);
  if (!conditions.delete(handle)) __loom.abandon(handle);
}

/** Drops every timer, callback and manual promise. The caller must have abandoned the operations. */
export function abandonEverything(): void {
  if (openHandles.size > 0) for (const handle of openHandles.keys()) abandonHandle(handle);
  // A step that `staysOpen` was still counted.
  openOperationCount = 0;
  if (immediates.size > 0) immediates.clear();
  promises.forgetManualPromises();
}

function complete(completion: Completion): void {
  const callback = openHandles.get(completion.handle);
  openHandles.delete(completion.handle);
  if (completion.handle < 0) conditions.delete(completion.handle);
  callback?.(completion);
}

/**
 * Fails every condition at the first sign of a cancellation. If this waited, a cancelled handler could make a
 * condition true, and the code that awaits it would never learn of the cancellation.
 */
function cancelConditions(failure: WireFailure): void {
  for (const handle of conditions.keys()) complete({ handle, failure });
}

/**
 * A group of operations that are abandoned together. The flow, each saga and each function branch has a
 * scope.
 */
export class Scope {
  /** The open operations of this scope and of the scopes nested in it. */
  readonly operations = new Set<Operation<unknown>>();
  /** The sagas that have neither ended nor been undone, in this scope or a nested scope, oldest first. */
  readonly sagas = new Set<Saga>();
  /** This scope, followed by each scope around it. The last is the flow's own. */
  readonly selfAndAncestors: Scope[];
  #isAbandoned = false;

  constructor(parent?: Scope) {
    this.selfAndAncestors = parent ? [this, ...parent.selfAndAncestors] : [this];
  }

  get isAbandoned(): boolean {
    return this.#isAbandoned || (this.selfAndAncestors[1]?.isAbandoned ?? false);
  }

  abandon(): void {
    this.#isAbandoned = true;
    if (this.operations.size === 0) return;
    for (const operation of this.operations) operation.abandon();
  }
}

/** Tells an `Operation` how to make its call to the host. */
export interface HostCall {
  /** Names a step or a child in messages. A gate, timer or receive has no label. */
  label?: string;
  isDetached?: boolean;
  /** Makes the call, and returns its handle. */
  open(): number;
  /** Makes the call again after it was abandoned. Only a call that is safe to repeat has this. */
  reopen?(): number;
  /** True if completing the call consumes a message, which is lost if nothing awaits the result. */
  consumesMessage?: boolean;
  /** True if the handle stays open when the operation is abandoned, so that `onOutcome` is still called. */
  staysOpen?: boolean;
  onOutcome?(output: unknown, failure: Failure | undefined): void;
  /** Turns the host's output into the result. If this gives `undefined`, the call is made again. */
  accept?(output: unknown): Promise<{ value: unknown } | undefined>;
}

type Handler<T, A> = ((value: T) => A | PromiseLike<A>) | null;

/**
 * A promise that counts its waiters. A promise that `then` derives from a receive is counted too, and is
 * a waiter of its source only while something waits for it. So a receive can tell when its whole chain
 * has lost a race.
 */
class CountedPromise<T> extends Promise<T> {
  static override get [Symbol.species](): PromiseConstructor {
    return promises.NativePromise;
  }

  #waiters = 0;
  /** The promise that this promise was derived from. */
  #source: CountedPromise<unknown> | undefined;
  #hasLeftSource = false;

  /** True for a derived promise, because only the chain of a receive has those. */
  protected get consumesMessage(): boolean {
    return true;
  }

  protected get isAwaited(): boolean {
    return this.#waiters > 0;
  }

  protected onWaiterAdded(): void {
    if (this.#hasLeftSource) this.#source?.addWaiter();
    this.#hasLeftSource = false;
  }

  protected onLastWaiterRemoved(): void {
    if (!this.#hasLeftSource) this.#source?.removeWaiter();
    this.#hasLeftSource = true;
  }

  addWaiter(): void {
    this.#waiters++;
    this.onWaiterAdded();
  }

  removeWaiter(): void {
    if (--this.#waiters <= 0) this.onLastWaiterRemoved();
  }

  // oxlint-disable-next-line unicorn/no-thenable -- this class is a promise
  override then<A = T, B = never>(
    onFulfilled?: Handler<T, A>,
    onRejected?: Handler<unknown, B>,
  ): Promise<A | B> {
    this.addWaiter();
    const result = super.then(onFulfilled, onRejected);
    const next = this.consumesMessage ? this.#derive(result) : result;
    promises.setDependent(next, promises.manualPromiseFor(onFulfilled));
    return next;
  }

  #derive<R>(result: Promise<R>): CountedPromise<R> {
    const derived = new CountedPromise<R>((resolve, reject) => result.then(resolve, reject));
    derived.#source = this as CountedPromise<unknown>;
    return derived;
  }
}

type Resolvers<T> = { resolve(value: T): void; reject(error: unknown): void };

export class Operation<T> extends CountedPromise<T> implements api.Operation<T> {
  readonly call: HostCall;
  readonly #scope: Scope;
  /** The `new Promise` whose executor created this operation, if there is one. */
  readonly #manualPromise = promises.manualPromiseFor();
  /** Cleared when a call that `staysOpen` is abandoned, so that the promise never settles. */
  #resolvers: Resolvers<T> | undefined;
  /** While the call is open, this is its handle. */
  #state: number | "abandoned" | "settled" = "abandoned";

  constructor(scope: Scope, call: HostCall) {
    let resolvers: Resolvers<T> | undefined;
    super((resolve, reject) => (resolvers = { resolve, reject }));
    this.call = call;
    this.#scope = scope;
    this.#resolvers = resolvers;
    this.#open(call.open);
  }

  #open(openHandle: () => number): void {
    if (this.#scope.isAbandoned) return;
    if (typeof cancellation === "object") return this.#settle(undefined, cancellation);
    this.#state = openHandle();
    openOperationCount++;
    for (const scope of this.#scope.selfAndAncestors) scope.operations.add(this as Operation<unknown>);
    openHandles.set(this.#state, ({ output, failure }) => {
      this.#close();
      const value = __loom.parseJson(output ?? "null");
      if (failure || !this.call.accept) return this.#settle(value, failure && fromWire(failure));
      this.#state = "settled";
      this.call
        .accept(value)
        .then((accepted) => (accepted ? this.#settle(accepted.value, undefined) : this.#open(openHandle)))
        .catch((error: unknown) => this.#resolvers?.reject(error));
    });
  }

  #close(): void {
    this.#state = "abandoned";
    openOperationCount--;
    for (const scope of this.#scope.selfAndAncestors) scope.operations.delete(this as Operation<unknown>);
  }

  #settle(output: unknown, failure: Failure | undefined): void {
    this.#state = "settled";
    if (failure?.isCancelled) {
      cancellation = "delivered";
      promises.noteCancellation(failure);
    }
    // If nothing awaits this operation yet, the flow may still await it later and handle the failure.
    if (failure && this.isAwaited) promises.setDependent(failure, this.#manualPromise);
    this.call.onOutcome?.(output, failure);
    if (failure) this.#resolvers?.reject(failure);
    else this.#resolvers?.resolve(output as T);
  }

  abandon(): void {
    if (typeof this.#state !== "number") return;
    if (this.call.staysOpen) {
      this.#resolvers = undefined;
      return;
    }
    abandonHandle(this.#state);
    this.#close();
  }

  protected override get consumesMessage(): boolean {
    return this.call.consumesMessage === true;
  }

  /** Reopens the call if it was abandoned. */
  protected override onWaiterAdded(): void {
    unawaitedReceives.delete(this);
    const wasAbandoned = this.#state === "abandoned" || !this.#resolvers;
    if (!wasAbandoned || this.#scope.isAbandoned) return;
    const { label, reopen } = this.call;
    if (!reopen) {
      throw new Error(
        `${label} was abandoned, so it cannot be awaited; to await it after it loses a race, use Promise.race`,
      );
    }
    this.#open(reopen);
  }

  protected override onLastWaiterRemoved(): void {
    if (this.consumesMessage) unawaitedReceives.add(this);
  }
}

/**
 * Patches the combinators that can settle early, so that they then stop counting as waiters of their
 * inputs.
 */
function patchCombinators(): void {
  for (const name of ["race", "any", "all"] as const) {
    const original: (inputs: unknown[]) => Promise<unknown> = Promise[name];
    const patched = function (this: PromiseConstructor, values: Iterable<unknown>): Promise<unknown> {
      const inputs = [...values];
      const result = original.call(this, inputs);
      const counted = inputs.filter((input) => input instanceof CountedPromise);
      if (counted.length === 0) return result;
      return result.finally(() => counted.forEach((promise) => promise.removeWaiter()));
    };
    Object.assign(Promise, { [name]: patched });
  }
}

/** Returns the event loop for a flow. This also patches and replaces the global `Promise`. */
export function flowLoop(): EventLoop {
  patchCombinators();
  promises.trackManualPromises();
  return {
    setTimer(ms: number, fire: () => void, callback?: unknown): () => void {
      const deadline = Date.now() + ms;
      let handle = __loom.sleep(ms);
      const onTimer = ({ failure }: Completion): void => {
        if (!failure) return fire();
        const error = fromWire(failure);
        if (!error.isCancelled) throw error;
        noteUndeliveredCancellation(error);
        // `new Promise((resolve) => setTimeout(resolve, ms))` is a sleep, so it fails as `ctx.sleep` does.
        if (promises.rejectByResolver(callback, error)) {
          cancellation = "delivered";
          return;
        }
        // Any other callback has no way to receive a failure, so its timer restarts with the same deadline.
        handle = __loom.sleepUntil(deadline);
        openHandles.set(handle, onTimer);
      };
      openHandles.set(handle, onTimer);
      return () => {
        if (openHandles.has(handle)) abandonHandle(handle);
      };
    },

    tick(): void {
      if (runImmediates()) return;
      if (unawaitedReceives.size > 0) {
        for (const receive of unawaitedReceives) receive.abandon();
        unawaitedReceives.clear();
      }
      if (promises.forwardUnhandledFailure()) return;
      // One condition ends at a time, so it still holds when the code that awaits it resumes.
      const ended = conditions.size > 0 ? firstEndedCondition() : undefined;
      if (ended !== undefined) return complete({ handle: ended });
      if (openOperationCount === conditions.size && promises.deliverCancellation(hasHostHandles())) {
        cancellation = "delivered";
        return;
      }
      if (beforeWait?.()) return;
      if (openHandles.size === conditions.size) {
        return conditions.size > 0 ? failNewestCondition() : promises.breakDeadlock();
      }
      const completion = __loom.next();
      if (completion.failure?.code === "loom.cancelled" && !hostCancellation) {
        hostCancellation = completion.failure;
        cancelConditions(hostCancellation);
      }
      complete(completion);
    },
  };
}
