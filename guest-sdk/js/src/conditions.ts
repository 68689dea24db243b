// The conditions that `ctx.until` waits for. They never call the host, so they add nothing to a flow's log.
//
// Each has a negative handle, which no handle of the host's can equal. So the event loop can treat it as it
// treats any other operation.

import type { HostCall } from "./operations.ts";

interface Condition {
  /** Returns true if the wait is over, because the condition holds or has thrown. */
  isOver(): boolean;
  /** Makes the wait fail with `error` at its next check. */
  fail(error: unknown): void;
}

/** Maps each open handle to its condition, oldest first. */
export const conditions = new Map<number, Condition>();
let lastHandle = 0;

/** Returns the `HostCall` that waits until `holds` returns true. */
export function conditionCall(holds: () => unknown): HostCall {
  if (typeof holds !== "function") {
    throw new TypeError("until takes a function, as in ctx.until(() => isApproved)");
  }
  let thrown: { error: unknown } | undefined;
  const condition: Condition = {
    isOver() {
      try {
        return thrown !== undefined || check(holds);
      } catch (error) {
        thrown = { error };
        return true;
      }
    },
    fail: (error) => (thrown = { error }),
  };
  const open = (): number => {
    conditions.set(--lastHandle, condition);
    return lastHandle;
  };
  const accept = async (): Promise<{ value: undefined }> => {
    if (thrown) throw thrown.error;
    return { value: undefined };
  };
  return { open, reopen: open, accept };
}

function check(holds: () => unknown): boolean {
  const result = holds();
  // A promise would count as true.
  if (result instanceof Promise) throw new TypeError("the condition of ctx.until cannot be async");
  return Boolean(result);
}

/** Returns the handle of the oldest condition whose wait is over. */
export function firstEndedCondition(): number | undefined {
  for (const [handle, condition] of conditions) {
    if (condition.isOver()) return handle;
  }
  return undefined;
}

/** Fails the newest condition, when nothing is left that could make any of them true. */
export function failNewestCondition(): void {
  const message =
    "ctx.until would wait for ever: nothing is open, and no more requests can arrive to make its condition true";
  [...conditions.values()].at(-1)?.fail(new Error(message));
}
