// Durations and times. JavaScript turns almost anything into a number, so each is checked first.

import type { Duration, Time } from "loom";

/** A date, alone or with a time of day and its offset from UTC. */
const ISO_TIME = /^(\d{4}-\d\d-\d\d)(T\d\d:\d\d(:\d\d(\.\d+)?)?(Z|[+-]\d\d:\d\d))?$/;
/** In seconds these are the years 2001 to 2286. In milliseconds they are the first months of 1970. */
const UNIX_SECONDS = { from: 1e9, to: 1e10 };

function quoted(value: unknown): string {
  return typeof value === "string" ? JSON.stringify(value) : String(value);
}

function parseDuration(text: string): number | undefined {
  // The parser would read "1 30s" as 130 seconds.
  const ms = /\d\s+\d/.test(text) ? undefined : __loom.parseDuration(text);
  // Its only unit with a capital letter is `M`, which it takes for months.
  if (ms === undefined || !text.includes("M")) return ms;
  const minutes = text.replaceAll("M", "m");
  const months = text.replaceAll("M", "months");
  throw new TypeError(`${quoted(text)} is ambiguous; write \`${minutes}\` for minutes, or \`${months}\``);
}

/** Rounds up, so that no wait is shorter than was asked. */
export function millis(duration: Duration): number {
  const ms = typeof duration === "string" ? parseDuration(duration) : duration;
  if (typeof ms !== "number" || !Number.isFinite(ms)) {
    throw new TypeError(
      `${quoted(duration)} is not a duration; give milliseconds, or text such as "30s" or "3d"`,
    );
  }
  // Other libraries take -1 to mean no limit, which is the opposite of no wait.
  if (ms < 0) {
    throw new TypeError(
      `the duration ${ms} is negative; for a time that may be past, use ctx.sleepUntil or Math.max(0, ms)`,
    );
  }
  return Math.ceil(ms);
}

export function millisIfAny(duration: Duration | undefined): number | undefined {
  return duration === undefined ? undefined : millis(duration);
}

/** A server may name a time that has passed. That must not turn a transient failure into a `TypeError`. */
export function retryAfterMillis(duration: Duration | undefined): number | undefined {
  return millisIfAny(typeof duration === "number" ? Math.max(0, duration) : duration);
}

/** Returns `NaN` for any other text. `Date.parse` alone guesses at it, and takes 30 February for 2 March. */
function parseIso(text: string): number {
  const day = ISO_TIME.exec(text)?.[1];
  const isRealDay = day !== undefined && new Date(day).toJSON()?.startsWith(day);
  return isRealDay ? Date.parse(text) : NaN;
}

/** Milliseconds since 1970, rounded up. */
export function epochMillis(time: Time): number {
  const ms: unknown = typeof time === "string" ? parseIso(time) : time?.valueOf();
  if (typeof ms !== "number" || !Number.isFinite(ms)) {
    throw new TypeError(
      `${quoted(time)} is not a time; give a Date, its milliseconds, or text such as "2030-01-31T09:00:00Z"`,
    );
  }
  // A test's clock may really be in 1970.
  if (ms >= UNIX_SECONDS.from && ms < UNIX_SECONDS.to && Date.now() >= UNIX_SECONDS.to)
    throw new TypeError(`${ms} milliseconds is a time in 1970; if these are seconds, multiply them by 1000`);
  return Math.ceil(ms);
}
