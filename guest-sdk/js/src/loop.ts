// What flows and tools share of their event loops.

export interface Loop {
  /**
   * Returns a function that stops the timer, to be called only before it has fired. `callback` is
   * the user's function that `fire` calls.
   */
  setTimer(ms: number, fire: () => void, callback?: unknown): () => void;
  /** Waits for one thing to happen, and acts on it. */
  turn(): void;
  /** The next thing to arrive of an HTTP exchange. Only a tool has this. */
  take?(id: number): Promise<ResponseHead | Uint8Array | null>;
}

export let loop: Loop;
/** Requests under way that change something. A tool ends only after them, awaited or not. */
export const changes = new Set<Promise<unknown>>();

/** Runs `work` to its end on `chosen`. */
export function block<T>(chosen: Loop, work: () => Promise<T>): T {
  loop = chosen;
  let ended: (() => T) | undefined;
  work().then(
    (value) => (ended = () => value),
    (error: unknown) =>
      (ended = () => {
        throw error;
      }),
  );
  for (__loom.runJobs(); !ended; __loom.runJobs()) loop.turn();
  return ended();
}
