// Loading a page's data in the background.

import { isPermanentError } from "inspector/api/client.js";
import { setText } from "inspector/ui/dom.js";
import { errorMessage } from "inspector/ui/errors.js";

const RETRY_MS = 2000;
const MIN_COOLDOWN_MS = 250;

/** Resolves once this browser tab is visible. */
export async function untilVisible() {
  while (document.hidden) {
    await new Promise((resolve) => document.addEventListener("visibilitychange", resolve, { once: true }));
  }
}

/**
 * Makes a scheduler for `load`. Runs never overlap, and none starts while the tab is hidden. A run that
 * throws is retried, unless the error is permanent.
 *
 * After each run comes a cooldown that lasts as long as the run did. So a page that keeps refreshing a costly
 * view takes at most half of the server's time.
 * @param {AbortSignal} signal Stops further runs.
 * @param {HTMLElement} errors Shows the error of the last run.
 * @param {() => Promise<void>} load
 */
export function createLoader(signal, errors, load) {
  const IMMEDIATELY = 0;
  const NEVER = Infinity;
  // Both times are on the clock of `performance.now()`.
  let dueAt = NEVER;
  let cooldownEndsAt = 0;
  let isRunning = false;
  let timer = 0;

  async function run() {
    isRunning = true;
    await untilVisible();
    if (signal.aborted) return;
    const startedAt = performance.now();
    dueAt = NEVER;
    try {
      await load();
      setText(errors, "");
    } catch (error) {
      setText(errors, errorMessage(error));
      if (!isPermanentError(error)) dueAt = performance.now() + RETRY_MS;
    }
    const endedAt = performance.now();
    cooldownEndsAt = endedAt + Math.max(MIN_COOLDOWN_MS, endedAt - startedAt);
    isRunning = false;
    schedule(dueAt);
  }

  /** @param {number} time */
  function schedule(time) {
    dueAt = Math.min(dueAt, time);
    clearTimeout(timer);
    if (isRunning || dueAt === NEVER) return;
    const delay = dueAt === IMMEDIATELY ? 0 : Math.max(dueAt, cooldownEndsAt) - performance.now();
    timer = setTimeout(run, delay);
  }

  return {
    /** Runs `load` as soon as the current run, if any, has ended. It skips the cooldown. */
    loadNow: () => schedule(IMMEDIATELY),
    /** Runs `load` once both the delay and the cooldown have passed. */
    loadSoon: (delayMs = 0) => schedule(performance.now() + delayMs),
  };
}
