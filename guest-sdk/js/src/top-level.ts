// Runs as much of a script's top level as a snapshot can hold.
//
// The top level runs in steps, and each step imports one module. A package may read the clock and random numbers,
// and every call then sees what it read. The user's own modules may not, because their author expects fresh values.
// If a step does anything that it may not, the host discards the instance and starts again without that step. The
// modules that are left out run at the start of each call.

import { hasDrawnSecureBytes } from "./random.ts";

/** The format that `host/build/src/script/steps.rs` writes. */
export interface Step {
  module: string;
  isPackage: boolean;
  isForEffects: boolean;
}

/** Returns the numbers of the steps that can still run. */
function remainingSteps(steps: Step[], failedSteps: number[]): number[] {
  const remaining = [];
  let isSkippingOwn = false;
  for (const [number, { isPackage, isForEffects }] of steps.entries()) {
    const hasFailed = failedSteps.includes(number);
    isSkippingOwn ||= hasFailed;
    if (!hasFailed && (isPackage || !isSkippingOwn)) remaining.push(number);
    // A module that is imported only for its side effects may be preparing for the packages after it.
    else if (isForEffects) break;
  }
  return remaining;
}

/** Runs the steps. `runModule` must also run every job that the module queues, so that none runs in a later step. */
export function runSteps(steps: Step[], failedSteps: number[], runModule: (name: string) => void): void {
  const { print } = __loom;
  for (const number of remainingSteps(steps, failedSteps)) {
    const { module, isPackage } = steps[number];
    __loom.beginStep(number, isPackage);
    // Printing belongs to a call. Reading the clock traps, and so leaves the user's module to each call.
    __loom.print = isPackage ? () => {} : () => void Date.now();
    runModule(module);
    if (hasDrawnSecureBytes) throw new Error("it draws secure random bytes");
  }
  __loom.print = print;
}
