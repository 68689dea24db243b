// Converts durations and times to milliseconds. JavaScript can coerce almost any value to a number, so
// each value is checked first.

import type { Duration, Time } from "loom";

/** A date, alone or with a time of day and its offset from UTC. */
const ISO_TIME = /^(\d{4}-\d\d-\d\d)(T\d\d:\d\d(:\d\d(\.\d+)?)?(Z|[+-]\d\d:\d\d))?$/;
/**
 * A time in this range is probably in seconds by mistake. As seconds, the range is the years 2001 to 2286.
 * As milliseconds, it is the first months of 1970.
 */
const UNIX_SECONDS = { from: 1e9, to: 1e10 };

function quoted(value: unknown): string {
  return typeof value === "string" ? JSON.stringify(value) : String(value);
}

function parseDuration(text: string): number | undefined {
  // The parser would read "1 30s" as 130 seconds.
  const ms = /\d\s+\d/.test(text) ? undefined : __loom.parseDuration(text);
  // The parser's only unit with a capital letter is `M`, which it reads as months.
  if (ms === undefined || !text.includes("M")) return ms;
  const minutes = text.replaceAll("M", "m");
  const months = text.replaceAll("M", "months");
  throw new TypeError(`${quoted(text)} is ambiguous; write \`${minutes}\` for minutes, or \`${months}\``);
}

/** Returns whole milliseconds. It rounds up, so that no wait is shorter than requested. */
export function millis(duration: Duration): number {
  const ms = typeof duration === "string" ? parseDuration(duration) : duration;
  if (typeof ms !== "number" || !Number.isFinite(ms)) {
    throw new TypeError(
      `${quoted(duration)} is not a duration; give milliseconds, or text such as "30s" or "3d"`,
    );
  }
  // A negative duration is not treated as zero, because other libraries use -1 to mean "no limit".
  if (ms < 0) {
    throw new TypeError(
      `the duration ${ms} is negative; for a time that may have passed, use ctx.sleepUntil or Math.max(0, ms)`,
    );
  }
  return Math.ceil(ms);
}

export function millisIfAny(duration: Duration | undefined): number | undefined {
  return duration === undefined ? undefined : millis(duration);
}

/**
 * Treats a negative number as zero. A server's retry time may already have passed, and that must not turn
 * a transient failure into a `TypeError`.
 */
export function retryAfterMillis(duration: Duration | undefined): number | undefined {
  return millisIfAny(typeof duration === "number" ? Math.max(0, duration) : duration);
}

/**
 * Parses an ISO time, and returns `NaN` for any other text. `Date.parse` alone would guess at other
 * formats, and would read 30 February as 2 March.
 */
function parseIso(text: string): number {
  const day = ISO_TIME.exec(text)?.[1];
  const isRealDay = day !== undefined && new Date(day).toJSON()?.startsWith(day);
  return isRealDay ? Date.parse(text) : NaN;
}

/** Returns milliseconds since 1970, rounded up. */
export function epochMillis(time: Time): number {
  const ms: unknown = typeof time === "string" ? parseIso(time) : time?.valueOf();
  if (typeof ms !== "number" || !Number.isFinite(ms)) {
    throw new TypeError(
      `${quoted(time)} is not a time; give a Date, its milliseconds, or text such as "2030-01-31T09:00:00Z"`,
    );
  }
  // The check is skipped while the clock itself is in early 1970, as a test's clock may be.
  if (ms >= UNIX_SECONDS.from && ms < UNIX_SECONDS.to && Date.now() >= UNIX_SECONDS.to) {
    throw new TypeError(`${ms} milliseconds is a time in 1970; if these are seconds, multiply them by 1000`);
  }
  return Math.ceil(ms);
}
