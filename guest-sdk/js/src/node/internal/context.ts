// The current asynchronous context, which holds the store of each `AsyncLocalStorage`.
// `context-tracking.ts` carries it across promises and timers.

/** Maps each `AsyncLocalStorage` to its store. A context never changes. */
export type AsyncContext = ReadonlyMap<object, unknown>;

export const EMPTY_CONTEXT: AsyncContext = new Map();
export let currentContext = EMPTY_CONTEXT;

export function enterContext(context: AsyncContext): void {
  currentContext = context;
}

export function runInContext<T>(context: AsyncContext, run: () => T): T {
  const outer = currentContext;
  currentContext = context;
  try {
    return run();
  } finally {
    currentContext = outer;
  }
}

/** Returns a function that calls `callback` in the context that is current now. */
export function bindContext(callback: () => void): () => void {
  const context = currentContext;
  return () => runInContext(context, callback);
}
