// A flow's event loop: the host's handles, as promises and timers.
//
// One completion is taken at a time, and only when no job can run. The log records that order, so
// any combinator behaves on replay as it did the first time.

import type * as api from "loom";
import { type Failure, fromWire } from "./failure.ts";
import type { Loop } from "./loop.ts";

const open = new Map<number, (completion: Completion) => void>();
/** How many of those belong to operations, which can fail, and not to `setTimeout`. */
let operations = 0;
/** The execution's cancellation: the failure while it has struck only timeouts, then "heard". */
let cancellation: Failure | "heard" | undefined;

/** Receives that nothing awaits any more. Left open, they would swallow a message. */
const unawaited = new Set<Operation<unknown>>();

function close(handle: number): void {
  open.delete(handle);
  __loom.abandon(handle);
}

/** The operations and scopes that are abandoned together. */
export class Scope {
  readonly members = new Set<{ abandon(): void }>();
  isAbandoned = false;

  abandon(): void {
    this.isAbandoned = true;
    for (const member of this.members) member.abandon();
  }
}

/** How to make a call, and how to make it again after it was abandoned, if that is harmless. */
export interface Call {
  what: string;
  open(): number;
  reopen?(): number;
  /** Whether its outcome is gone for good if nobody reads it. */
  consumes?: boolean;
}

export class Operation<T> extends Promise<T> implements api.Operation<T> {
  static override get [Symbol.species](): PromiseConstructor {
    return Promise;
  }

  readonly #scope: Scope;
  readonly #call: Call;
  readonly #settlers: [(value: T) => void, (error: unknown) => void];
  #state: number | "abandoned" | "settled" = "abandoned";
  #listeners = 0;

  constructor(scope: Scope, call: Call) {
    let settlers!: [(value: T) => void, (error: unknown) => void];
    super((...both) => (settlers = both));
    this.#scope = scope;
    this.#call = call;
    this.#settlers = settlers;
    this.#open(call.open);
  }

  #open(open_: () => number): void {
    if (this.#scope.isAbandoned) return;
    if (typeof cancellation === "object") return this.#fail(cancellation);
    this.#state = open_();
    operations++;
    this.#scope.members.add(this);
    open.set(this.#state, ({ output, failure }) => {
      this.#close("settled");
      if (failure) this.#fail(fromWire(failure));
      else this.#settlers[0](__loom.parseJson(output ?? "null") as T);
    });
  }

  #close(state: "abandoned" | "settled"): void {
    this.#state = state;
    operations--;
    this.#scope.members.delete(this);
  }

  #fail(failure: Failure): void {
    this.#state = "settled";
    if (failure.isCancelled) cancellation = "heard";
    this.#settlers[1](failure);
  }

  abandon(): void {
    if (typeof this.#state !== "number") return;
    close(this.#state);
    this.#close("abandoned");
  }

  /** A listener has lost interest. */
  leave(): void {
    if (--this.#listeners <= 0 && this.#call.consumes) unawaited.add(this as Operation<unknown>);
  }

  // oxlint-disable-next-line unicorn/no-thenable -- it is a promise
  override then<A = T, B = never>(
    fulfilled?: ((value: T) => A | PromiseLike<A>) | null,
    rejected?: ((error: unknown) => B | PromiseLike<B>) | null,
  ): Promise<A | B> {
    const { what, reopen } = this.#call;
    this.#listeners++;
    unawaited.delete(this as Operation<unknown>);
    if (this.#state === "abandoned" && !this.#scope.isAbandoned) {
      if (reopen) this.#open(reopen);
      else
        this.#settlers[1](
          new Error(`${what} was abandoned, so it cannot be awaited; Promise.race keeps its losers`),
        );
    }
    return super.then(fulfilled, rejected);
  }
}

/** Has the combinators that can end early tell their operations so. */
function watchCombinators(): void {
  for (const name of ["race", "any", "all"] as const) {
    const native: (entrants: unknown[]) => Promise<unknown> = Promise[name];
    const watched = function (this: PromiseConstructor, values: Iterable<unknown>): Promise<unknown> {
      const entrants = [...values];
      const result = native.call(this, entrants);
      const ours = entrants.filter((entrant) => entrant instanceof Operation);
      return ours.length ? result.finally(() => ours.forEach((operation) => operation.leave())) : result;
    };
    Object.assign(Promise, { [name]: watched });
  }
}

export function flowLoop(): Loop {
  watchCombinators();
  return {
    setTimer(ms: number, fire: () => void): () => void {
      const deadline = Date.now() + ms;
      let handle = __loom.sleep(ms);
      const completed = ({ failure }: Completion): void => {
        if (!failure) return fire();
        const error = fromWire(failure);
        if (!error.isCancelled) throw error;
        cancellation ??= error;
        // A callback cannot fail. If nothing else will hear of the cancellation, the timer ends early
        // and the next operation fails.
        if (cancellation !== "heard" && operations === 0) return fire();
        open.set((handle = __loom.sleepUntil(deadline)), completed);
      };
      open.set(handle, completed);
      return () => close(handle);
    },

    turn(): void {
      for (const receive of unawaited) receive.abandon();
      unawaited.clear();
      if (open.size === 0) {
        throw new Error(
          "the flow is deadlocked: it awaits something, but has no step, child, gate, timer or receive open",
        );
      }
      const completion = __loom.next();
      const complete = open.get(completion.handle);
      open.delete(completion.handle);
      complete?.(completion);
    },
  };
}
