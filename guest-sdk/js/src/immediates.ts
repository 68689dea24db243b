// The queue of callbacks that run once the promise jobs are done, without waiting for time to pass.
// `setImmediate` and message ports use it. It never calls the host, so it adds nothing to a flow's log.

/** The callbacks that have not run yet, oldest first. Each must be a new function. */
export const immediates = new Set<() => void>();

/** Runs the callbacks that are queued now, but not those that they queue. Returns false if there are none. */
export function runImmediates(): boolean {
  if (immediates.size === 0) return false;
  for (const callback of Array.from(immediates)) {
    if (!immediates.delete(callback)) continue;
    callback();
    __loom.runJobs();
  }
  return true;
}
