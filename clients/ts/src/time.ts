// Durations, and waits that a signal can end.

/** A number of milliseconds, or text such as `"500ms"`, `"1h 30m"` or `"3d"`. */
export type Duration = number | string;

/** A `Date`, milliseconds since 1970, or RFC 3339 text such as `"2030-01-31T09:00:00Z"`. */
export type Time = Date | number | string;

const UNIT_MS = { ms: 1, s: 1000, m: 60_000, h: 3_600_000, d: 86_400_000, w: 604_800_000 };
const PART = /(\d+(?:\.\d+)?)\s*(ms|s|m|h|d|w)\s*/g;

/** `setTimeout` fires at once if it is given more than this. */
export const MAX_TIMER_MS = 2 ** 31 - 1;

/** Converts the option called `label` to whole milliseconds. `Infinity` means no limit. */
export function millis(label: string, duration: Duration): number {
  if (typeof duration === "number" && duration >= 0) return Math.ceil(duration);
  if (typeof duration === "string" && duration !== "" && duration.replace(PART, "") === "") {
    let total = 0;
    for (const [, amount, unit] of duration.matchAll(PART)) {
      total += Number(amount) * UNIT_MS[unit as keyof typeof UNIT_MS];
    }
    return Math.ceil(total);
  }
  throw new TypeError(
    `\`${label}\` must be milliseconds, or text such as "30s" or "3d", not \`${duration}\``,
  );
}

/** Converts the option called `label` to the API's form of a duration, which is text. */
export function span(label: string, duration: Duration | undefined): string | undefined {
  return typeof duration === "number" ? `${millis(label, duration)}ms` : duration;
}

/** Resolves after `ms`, or as soon as `signal` aborts. It never rejects. */
export function pause(ms: number, signal?: AbortSignal): Promise<void> {
  if (signal?.aborted) return Promise.resolve();
  return new Promise((resolve) => {
    const timer = setTimeout(finish, ms);
    signal?.addEventListener("abort", finish);
    function finish(): void {
      clearTimeout(timer);
      signal?.removeEventListener("abort", finish);
      resolve();
    }
  });
}

/** The delay after `failures` failures in a row. It is random, so that clients do not all return at once. */
export function backoffMs(failures: number): number {
  // The first failure is often a kept-alive connection that the server has just closed.
  if (failures <= 1) return 0;
  return Math.min(10 * 2 ** failures, 2000) * (0.5 + Math.random() / 2);
}
