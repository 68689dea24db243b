// Undoing steps when a later one fails.

import { Failure, asFailure, isCancellation, supersede } from "./failure.ts";
import { type Call, Operation, Scope } from "./handles.ts";
import { NativePromise } from "./promises.ts";
import { stepCall, task } from "./task.ts";

/** Stops the sagas that are running in `scopes`, and undoes them, newest first. Gives what to throw. */
export async function unwindSagas(scopes: Scope[], reason: unknown): Promise<unknown> {
  const sagas = scopes.flatMap((scope) => [...scope.sagas]).toReversed();
  for (const saga of sagas) saga.scope.abandon();
  let error = reason;
  for (const saga of sagas) error = await saga.unwind(error);
  return error;
}

/** Undoes sagas that have not failed, but that nothing waits for. Throws only if that does not go well. */
export async function undoAbandoned(scopes: Scope[]): Promise<void> {
  const reason = Failure.permanent("error", "a saga was abandoned");
  await unwindSagas(scopes, reason);
  if (reason.isCancelled || reason.failedCompensations.length > 0) throw reason;
}

export class Saga {
  readonly compensators: WireTask[] = [];
  /** The body's. It is abandoned when the body fails, so that no branch of it gets further. */
  readonly scope: Scope;
  readonly #inFlight = new Set<Promise<unknown>>();
  /** The failures of steps that nothing waited for any more, and a cancellation that struck a compensator. */
  readonly #lateFailures: unknown[] = [];
  readonly #failedCompensations: { id: string; failure: Failure }[] = [];
  /** Kept because a saga that is already unwinding may then lose a `select`. */
  #compensating: Promise<void> | undefined;

  constructor(outside: Scope) {
    this.scope = new Scope(outside);
    for (const scope of this.scope.lineage) scope.sagas.add(this);
  }

  /** From now on nothing undoes this saga. */
  end(): void {
    for (const scope of this.scope.lineage) scope.sagas.delete(this);
  }

  /** A step that `undo` compensates. Abandoned, it still runs to its end, so that it can be undone. */
  call(step: WireTask, undo: string): Call {
    const { what, open } = stepCall(step);
    const landing = NativePromise.withResolvers<void>();
    return {
      what,
      open: () => {
        const handle = open();
        this.#inFlight.add(landing.promise);
        return handle;
      },
      goesOn: true,
      landed: (output, failure) => {
        if (!failure) this.compensators.push(task(undo, output));
        else if (this.scope.isAbandoned) this.#lateFailures.push(failure);
        this.#inFlight.delete(landing.promise);
        landing.resolve();
      },
    };
  }

  /** Runs the compensators, once, and gives what to throw. */
  async unwind(thrown: unknown): Promise<unknown> {
    this.#compensating ??= this.#compensate();
    await this.#compensating;
    let error = this.#lateFailures.reduce(supersede, thrown);
    for (const { id, failure } of this.#failedCompensations) {
      const whole = asFailure(error);
      whole.message += `; compensation \`${id}\` failed: ${failure.message}`;
      whole.failedCompensations.push(failure);
      error = whole;
    }
    return error;
  }

  async #compensate(): Promise<void> {
    await Promise.all(this.#inFlight);
    // The flow's own scope is never abandoned, so a compensator always runs to its end.
    const flowScope = this.scope.lineage[this.scope.lineage.length - 1];
    for (const undo of this.compensators.toReversed()) {
      const run = (): Promise<unknown> => new Operation(flowScope, stepCall(undo));
      try {
        // Cancellation strikes once, and may strike this call before its tool has run.
        await run().catch((struck: unknown) => {
          if (!isCancellation(struck)) throw struck;
          this.#lateFailures.push(struck);
          return run();
        });
      } catch (also) {
        this.#failedCompensations.push({ id: undo.id, failure: asFailure(also) });
      }
    }
    this.end();
  }
}
