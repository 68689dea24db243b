// Values on their way to the host. Whatever JSON would change in silence is refused.

import type { Duration } from "loom";

/** From here up JavaScript writes an exponent, so nobody takes the number for an exact integer. */
const EXPONENT_FROM = 1e21;

function check(key: string, value: unknown): unknown {
  let problem: string | undefined;
  if (typeof value === "number") {
    if (!Number.isFinite(value)) {
      problem = `${value} is not a JSON number`;
    } else if (Math.abs(value) > Number.MAX_SAFE_INTEGER && Math.abs(value) < EXPONENT_FROM) {
      problem = `${value} is beyond 2^53 - 1 and may have been rounded; use a BigInt, and parseJson to read one`;
    }
  } else if (value instanceof Map || value instanceof Set || value instanceof Promise) {
    const fix = value instanceof Promise ? "await it" : "make it an array or a plain object";
    problem = `JSON would write a ${value[Symbol.toStringTag]} as {}; ${fix}`;
  }
  if (problem) throw new TypeError(key ? `at \`${key}\`, ${problem}` : problem);
  return value;
}

export function encode(value: unknown): string {
  return JSON.stringify(value, check) ?? "null";
}

export function encodeIfAny(value: unknown): string | undefined {
  return value === undefined ? undefined : encode(value);
}

/** Rounds up, so that no wait is shorter than was asked. */
export function millis(duration: Duration): number {
  const ms = typeof duration === "string" ? __loom.parseDuration(duration) : duration;
  if (typeof ms !== "number" || Number.isNaN(ms)) {
    throw new TypeError(`${duration} is not a duration; give milliseconds, or text such as "30s" or "3d"`);
  }
  return Math.max(0, Math.ceil(ms));
}

export function millisIfAny(duration: Duration | undefined): number | undefined {
  return duration === undefined ? undefined : millis(duration);
}
