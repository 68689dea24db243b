// `process.nextTick`. As on Node, the callbacks run when no promise callback is left, and Node's streams
// depend on that order.

import { bindContext } from "./context.ts";
import { checkFunction } from "./errors.ts";

let queue: (() => void)[] = [];
let isScheduled = false;

function runTicks(): void {
  try {
    __loom.runJobs();
    while (queue.length) {
      const ticks = queue;
      queue = [];
      for (const tick of ticks) tick();
      if (queue.length === 0) __loom.runJobs();
    }
  } finally {
    isScheduled = false;
  }
}

export function nextTick<Values extends unknown[]>(
  callback: (...values: Values) => void,
  ...values: Values
): void {
  checkFunction("callback", callback);
  queue.push(bindContext(() => callback(...values)));
  if (isScheduled) return;
  isScheduled = true;
  queueMicrotask(runTicks);
}
