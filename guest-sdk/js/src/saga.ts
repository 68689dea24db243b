// Undoing steps when a later one fails.

import { asFailure, isCancellation, supersede } from "./failure.ts";
import { type Call, Operation, Scope } from "./handles.ts";
import { stepCall, task } from "./task.ts";

export class Saga {
  readonly compensators: WireTask[] = [];
  /** The body's. It is abandoned when the body fails, so that no branch of it gets further. */
  readonly scope: Scope;
  readonly #outside: Scope;
  readonly #inFlight = new Set<Promise<unknown>>();
  /** Those of steps that nothing waited for any more. */
  readonly #lateFailures: unknown[] = [];

  constructor(outside: Scope) {
    this.#outside = outside;
    this.scope = new Scope(outside);
  }

  /** A step that `undo` compensates. Abandoned, it still runs to its end, so that it can be undone. */
  call(step: WireTask, undo: string): Call {
    const { what, open } = stepCall(step);
    const landing = Promise.withResolvers<void>();
    return {
      what,
      open: () => (this.#inFlight.add(landing.promise), open()),
      goesOn: () => !this.#outside.isAbandoned,
      landed: (output, failure) => {
        if (!failure) this.compensators.push(task(undo, output));
        else if (this.scope.isAbandoned) this.#lateFailures.push(failure);
        this.#inFlight.delete(landing.promise);
        landing.resolve();
      },
    };
  }

  /** Runs the compensators, and gives what to throw. */
  async unwind(thrown: unknown): Promise<unknown> {
    this.scope.abandon();
    await Promise.all(this.#inFlight);
    let error = this.#lateFailures.reduce(supersede, thrown);
    for (const undo of this.compensators.toReversed()) {
      const run = (): Promise<unknown> => new Operation(this.#outside, stepCall(undo));
      try {
        // Cancellation strikes once, and may strike this call before its tool has run.
        await run().catch((struck: unknown) => {
          if (!isCancellation(struck)) throw struck;
          error = supersede(error, struck);
          return run();
        });
      } catch (also) {
        const failure = (error = asFailure(error));
        failure.message += `; compensation \`${undo.id}\` failed: ${asFailure(also).message}`;
        failure.failedCompensations.push(asFailure(also));
      }
    }
    return error;
  }
}
