// A flow's event loop: the host's handles, as promises and timers.
//
// One completion is taken at a time, and only when no job can run. The log records that order, so
// any combinator behaves on replay as it did the first time.

import type * as api from "loom";
import { type Failure, fromWire } from "./failure.ts";
import type { Loop } from "./loop.ts";
import * as promises from "./promises.ts";
import type { Saga } from "./saga.ts";

const open = new Map<number, (completion: Completion) => void>();
/** How many of those belong to operations, which can fail, and not to `setTimeout`. */
let operations = 0;
/** The execution's cancellation: the failure while it has struck only timeouts, then "heard". */
let cancellation: Failure | "heard" | undefined;

/** Receives that nothing awaits any more. Left open, they would swallow a message. */
const unawaited = new Set<{ abandon(): void }>();

function close(handle: number): void {
  open.delete(handle);
  __loom.abandon(handle);
}

/** Operations that are abandoned together. */
export class Scope {
  /** Those that are open, here or in a scope within. */
  readonly members = new Set<Operation<unknown>>();
  /** The sagas that have neither ended nor been undone, here or in a scope within, oldest first. */
  readonly sagas = new Set<Saga>();
  /** This one and those around it. */
  readonly lineage: Scope[];
  #isAbandoned = false;

  constructor(outer?: Scope) {
    this.lineage = [this, ...(outer?.lineage ?? [])];
  }

  get isAbandoned(): boolean {
    return this.lineage.some((scope) => scope.#isAbandoned);
  }

  abandon(): void {
    this.#isAbandoned = true;
    for (const member of this.members) member.abandon();
  }
}

export interface Call {
  /** For messages, if it is work and not a wait. */
  what?: string;
  isDetached?: boolean;
  open(): number;
  /** Makes it again after it was abandoned, if that is harmless. */
  reopen?(): number;
  /** Whether its outcome is gone for good if nobody reads it. */
  consumes?: boolean;
  /** Whether it stays open when it is abandoned, so that `landed` hears its outcome. */
  goesOn?: boolean;
  landed?(output: unknown, failure: Failure | undefined): void;
  /** Makes the result from the host's output. If it gives nothing, the call is made again. */
  accept?(output: unknown): Promise<{ value: unknown } | undefined>;
}

type Then<T, A> = ((value: T) => A | PromiseLike<A>) | null;

/** A promise that knows whether anything awaits it, and tells the one that it was derived from. */
class Watched<T> extends Promise<T> {
  static override get [Symbol.species](): PromiseConstructor {
    return promises.NativePromise;
  }

  #listeners = 0;
  #source: Watched<unknown> | undefined;
  #hasLeft = false;

  protected get consumes(): boolean {
    return true;
  }

  protected get isAwaited(): boolean {
    return this.#listeners > 0;
  }

  protected wanted(): void {
    if (this.#hasLeft) this.#source?.join();
    this.#hasLeft = false;
  }

  protected unwanted(): void {
    if (!this.#hasLeft) this.#source?.leave();
    this.#hasLeft = true;
  }

  join(): void {
    this.#listeners++;
    this.wanted();
  }

  leave(): void {
    if (--this.#listeners <= 0) this.unwanted();
  }

  // oxlint-disable-next-line unicorn/no-thenable -- it is a promise
  override then<A = T, B = never>(fulfilled?: Then<T, A>, rejected?: Then<unknown, B>): Promise<A | B> {
    this.join();
    const result = super.then(fulfilled, rejected);
    const next = this.consumes ? this.#derive(result) : result;
    promises.link(next, promises.wrapperOf(fulfilled));
    return next;
  }

  #derive<R>(result: Promise<R>): Watched<R> {
    const derived = new Watched<R>((resolve, reject) => result.then(resolve, reject));
    derived.#source = this as Watched<unknown>;
    return derived;
  }
}

export class Operation<T> extends Watched<T> implements api.Operation<T> {
  readonly call: Call;
  readonly #scope: Scope;
  /** The `new Promise` whose executor made this call, if one did. */
  readonly #wrapper = promises.wrapperOf();
  #settlers: [(value: T) => void, (error: unknown) => void] | undefined;
  #state: number | "abandoned" | "settled" = "abandoned";

  constructor(scope: Scope, call: Call) {
    let settlers: [(value: T) => void, (error: unknown) => void] | undefined;
    super((...both) => (settlers = both));
    this.call = call;
    this.#scope = scope;
    this.#settlers = settlers;
    this.#open(call.open);
  }

  #open(start: () => number): void {
    if (this.#scope.isAbandoned) return;
    if (typeof cancellation === "object") return this.#settle(undefined, cancellation);
    this.#state = start();
    operations++;
    for (const scope of this.#scope.lineage) scope.members.add(this as Operation<unknown>);
    open.set(this.#state, ({ output, failure }) => {
      this.#close();
      const value = __loom.parseJson(output ?? "null");
      if (failure || !this.call.accept) return this.#settle(value, failure && fromWire(failure));
      this.#state = "settled";
      this.call
        .accept(value)
        .then((accepted) => (accepted ? this.#settle(accepted.value, undefined) : this.#open(start)))
        .catch((error: unknown) => this.#settlers?.[1](error));
    });
  }

  #close(): void {
    this.#state = "abandoned";
    operations--;
    for (const scope of this.#scope.lineage) scope.members.delete(this as Operation<unknown>);
  }

  #settle(output: unknown, failure: Failure | undefined): void {
    this.#state = "settled";
    if (failure?.isCancelled) {
      cancellation = "heard";
      promises.noteCancellation(failure);
    }
    // One that nothing awaits yet may still be awaited later, with a handler.
    if (failure && this.isAwaited) promises.link(failure, this.#wrapper);
    this.call.landed?.(output, failure);
    if (failure) this.#settlers?.[1](failure);
    else this.#settlers?.[0](output as T);
  }

  abandon(): void {
    if (typeof this.#state !== "number") return;
    if (this.call.goesOn) return (this.#settlers = undefined);
    close(this.#state);
    this.#close();
  }

  protected override get consumes(): boolean {
    return this.call.consumes === true;
  }

  protected override wanted(): void {
    unawaited.delete(this);
    if ((this.#state !== "abandoned" && this.#settlers) || this.#scope.isAbandoned) return;
    const { what, reopen } = this.call;
    if (!reopen)
      throw new Error(`${what} was abandoned, so it cannot be awaited; Promise.race keeps its losers`);
    this.#open(reopen);
  }

  protected override unwanted(): void {
    if (this.consumes) unawaited.add(this);
  }
}

/** Has the combinators that can end early tell their operations so. */
function watchCombinators(): void {
  for (const name of ["race", "any", "all"] as const) {
    const native: (entrants: unknown[]) => Promise<unknown> = Promise[name];
    const watched = function (this: PromiseConstructor, values: Iterable<unknown>): Promise<unknown> {
      const entrants = [...values];
      const result = native.call(this, entrants);
      const ours = entrants.filter((entrant) => entrant instanceof Watched);
      return ours.length ? result.finally(() => ours.forEach((operation) => operation.leave())) : result;
    };
    Object.assign(Promise, { [name]: watched });
  }
}

export function flowLoop(): Loop {
  watchCombinators();
  promises.trackWrappers();
  return {
    setTimer(ms: number, fire: () => void, callback?: unknown): () => void {
      const deadline = Date.now() + ms;
      let handle = __loom.sleep(ms);
      const completed = ({ failure }: Completion): void => {
        if (!failure) return fire();
        const error = fromWire(failure);
        if (!error.isCancelled) throw error;
        cancellation ??= error;
        promises.noteCancellation(error);
        // `new Promise((go) => setTimeout(go, ms))` is a sleep, and fails as `ctx.sleep` does.
        if (promises.rejectInPlaceOf(callback, error)) {
          cancellation = "heard";
          return;
        }
        // Any other callback cannot fail, so its timer keeps its deadline.
        handle = __loom.sleepUntil(deadline);
        open.set(handle, completed);
      };
      open.set(handle, completed);
      return () => {
        if (open.has(handle)) close(handle);
      };
    },

    turn(): void {
      for (const receive of unawaited) receive.abandon();
      unawaited.clear();
      if (promises.passOnDroppedFailure()) return;
      if (operations === 0 && promises.interrupt(open.size > 0)) {
        cancellation = "heard";
        return;
      }
      if (open.size === 0) return promises.breakDeadlock();
      const completion = __loom.next();
      const complete = open.get(completion.handle);
      open.delete(completion.handle);
      complete?.(completion);
    },
  };
}
