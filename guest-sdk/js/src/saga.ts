// Undoing steps when a later one fails.

import type { Saga, StepOptions } from "loom";
import { asFailure, isCancellation, supersede } from "./failure.ts";
import { type Target, nameOf, task } from "./task.ts";

type Execute = (step: WireTask) => Promise<unknown>;

export async function saga<T>(execute: Execute, body: (saga: Saga) => Promise<T>): Promise<T> {
  const compensators: WireTask[] = [];
  const inFlight = new Set<Promise<unknown>>();
  let isUnwinding = false;

  async function step(forward: WireTask, undo: string): Promise<unknown> {
    const output = await execute(forward);
    compensators.push(task(undo, output));
    return output;
  }

  const handle: Saga = {
    step<O>(tool: Target, input: unknown, undo: Target, options?: StepOptions): Promise<O> {
      // A branch of the failed body may still be running. It gets no further.
      if (isUnwinding) return new Promise(() => {});
      const work = step(task(tool, input, options), nameOf(undo, "tool"));
      const landed = (): boolean => inFlight.delete(work);
      inFlight.add(work);
      work.then(landed, landed);
      return work as Promise<O>;
    },
    onFailure: (tool, input, options) => void compensators.push(task(tool, input, options)),
  };

  try {
    return await body(handle);
  } catch (thrown) {
    isUnwinding = true;
    let error = thrown;
    const lose = (later: unknown): unknown => (error = supersede(error, later));
    await Promise.all([...inFlight].map((work) => work.catch(lose)));
    for (let undo = compensators.pop(); undo; undo = compensators.pop()) {
      try {
        // Cancellation strikes once, and may strike this call before its tool has run.
        await execute(undo).catch((struck: unknown) => {
          if (!isCancellation(struck)) throw struck;
          lose(struck);
          return execute(undo);
        });
      } catch (also) {
        const failure = (error = asFailure(error));
        failure.message += `; compensation \`${undo.id}\` failed: ${asFailure(also).message}`;
        failure.failedCompensations.push(asFailure(also));
      }
    }
    throw error;
  }
}
