// Sagas, which undo the steps that have completed when later work fails.

import { Failure, asFailure, isCancellation, keepFirstError } from "./failure.ts";
import { type HostCall, Operation, Scope } from "./operations.ts";
import { NativePromise } from "./promises.ts";
import { makeTask, stepCall } from "./task.ts";

/**
 * Stops the sagas that are running in `scopes`, and undoes them, newest first. Returns the error to throw.
 */
export async function unwindSagas(scopes: Scope[], reason: unknown): Promise<unknown> {
  const sagas = scopes.flatMap((scope) => [...scope.sagas]).toReversed();
  for (const saga of sagas) saga.scope.abandon();
  let error = reason;
  for (const saga of sagas) error = await saga.unwind(error);
  return error;
}

/**
 * Undoes sagas that have not failed, but that nothing waits for any more. Throws only if a compensator
 * fails, or if the execution is cancelled meanwhile.
 */
export async function undoAbandonedSagas(scopes: Scope[]): Promise<void> {
  const reason = Failure.permanent("error", "a saga was abandoned");
  await unwindSagas(scopes, reason);
  if (reason.isCancelled || reason.failedCompensations.length > 0) throw reason;
}

export class Saga {
  readonly compensators: WireTask[] = [];
  /**
   * The scope of the saga's body. It is abandoned when the body fails, which stops every branch of the
   * body.
   */
  readonly scope: Scope;
  /** One promise for each running step that has an `undo`. It resolves when the step has an outcome. */
  readonly #runningSteps = new Set<Promise<unknown>>();
  /** The failures of steps that ended after the body was abandoned, and any cancellation of a compensator. */
  readonly #lateFailures: unknown[] = [];
  readonly #failedCompensations: { id: string; failure: Failure }[] = [];
  /**
   * Stored because `unwind` can be called twice: a saga that is already unwinding may then lose a `select`.
   */
  #compensation: Promise<void> | undefined;

  constructor(parent: Scope) {
    this.scope = new Scope(parent);
    for (const scope of this.scope.selfAndAncestors) scope.sagas.add(this);
  }

  /** Marks the saga as ended. Nothing undoes it after this. */
  end(): void {
    for (const scope of this.scope.selfAndAncestors) scope.sagas.delete(this);
  }

  /**
   * Returns the call for a step that the tool `undo` compensates. The step runs to its end even if it is
   * abandoned, so that it can be undone.
   */
  undoableCall(task: WireTask, undo: string): HostCall {
    const { label, open } = stepCall(task);
    const ended = NativePromise.withResolvers<void>();
    return {
      label,
      open: () => {
        const handle = open();
        this.#runningSteps.add(ended.promise);
        return handle;
      },
      staysOpen: true,
      onOutcome: (output, failure) => {
        if (!failure) this.compensators.push(makeTask(undo, output));
        else if (this.scope.isAbandoned) this.#lateFailures.push(failure);
        this.#runningSteps.delete(ended.promise);
        ended.resolve();
      },
    };
  }

  /** Runs the compensators, unless an earlier call has started them. Returns the error to throw. */
  async unwind(thrown: unknown): Promise<unknown> {
    this.#compensation ??= this.#compensate();
    await this.#compensation;
    let error = this.#lateFailures.reduce(keepFirstError, thrown);
    for (const { id, failure } of this.#failedCompensations) {
      const combined = asFailure(error);
      combined.message += `; compensation \`${id}\` failed: ${failure.message}`;
      combined.failedCompensations.push(failure);
      error = combined;
    }
    return error;
  }

  async #compensate(): Promise<void> {
    await Promise.all(this.#runningSteps);
    // The flow's own scope is never abandoned, so a compensator in that scope always runs to its end.
    const scopes = this.scope.selfAndAncestors;
    const flowScope = scopes[scopes.length - 1];
    for (const compensator of this.compensators.toReversed()) {
      const run = (): Promise<unknown> => new Operation(flowScope, stepCall(compensator));
      try {
        // The cancellation may fail this step before its tool has run. It arrives only once, so call the
        // step again.
        await run().catch((error: unknown) => {
          if (!isCancellation(error)) throw error;
          this.#lateFailures.push(error);
          return run();
        });
      } catch (error) {
        this.#failedCompensations.push({ id: compensator.id, failure: asFailure(error) });
      }
    }
    this.end();
  }
}
