// What the two event loops have in common. A flow's loop is in `operations.ts`, and a tool's is in `tool.ts`.

import { NativePromise } from "./promises.ts";

export interface EventLoop {
  /**
   * Calls `fire` after `ms`. `callback` is the user's function, which `fire` calls in turn.
   * Returns a function that stops the timer. That function must not be called after the timer has fired.
   */
  setTimer(ms: number, fire: () => void, callback?: unknown): () => void;
  /** Waits for one event, and handles it. */
  tick(): void;
  /**
   * Waits for the next part of an HTTP response, as `__loom.httpRead` gives it. Only a tool's loop has
   * this.
   */
  readResponse?(id: number): Promise<ResponseHead | Uint8Array | null>;
}

export let currentLoop: EventLoop;
/**
 * The unanswered requests other than GET and HEAD. A tool ends only after them, even if it does not await
 * them.
 */
export const pendingWrites = new Set<Promise<unknown>>();

/** Runs `loop` until `work` has settled. Returns the value of `work`, or throws its error. */
export function blockOn<T>(loop: EventLoop, work: () => T | PromiseLike<T>): T {
  currentLoop = loop;
  let outcome: { value: T } | { error: unknown } | undefined;
  try {
    // A promise costs as much as the rest of a short call, so a plain result does not get one.
    const result = work();
    if (isThenable(result)) {
      NativePromise.resolve(result).then(
        (value) => void (outcome = { value }),
        (error: unknown) => void (outcome = { error }),
      );
    } else {
      outcome = { value: result };
    }
  } catch (error) {
    outcome = { error };
  }
  __loom.runJobs();
  while (!outcome) {
    currentLoop.tick();
    __loom.runJobs();
  }
  if ("error" in outcome) throw outcome.error;
  return outcome.value;
}

export function isThenable<T>(value: T | PromiseLike<T>): value is PromiseLike<T> {
  return typeof (value as PromiseLike<T> | undefined)?.then === "function";
}
