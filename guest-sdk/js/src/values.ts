// Values on their way to the host. Whatever JSON would change in silence is refused.

import type { Duration } from "loom";

/** From here up JavaScript writes an exponent, so nobody takes the number for an exact integer. */
const EXPONENT_FROM = 1e21;

/** Why JSON cannot hold an object, if it cannot. */
function misfit(value: object): string | undefined {
  let fix: string | undefined;
  if (Array.isArray(value)) return undefined;
  else if (value instanceof Promise) fix = "await it";
  else if (value instanceof Error) fix = "throw it, or give its message";
  else if (value instanceof ArrayBuffer || ArrayBuffer.isView(value))
    fix = "make it text, as with toBase64()";
  else if ("bodyUsed" in value) fix = "read its body, as with await response.json()";
  else if (Symbol.iterator in value || value instanceof RegExp)
    fix = "make it an array, text or a plain object";
  return (
    fix && `JSON cannot hold this ${value instanceof Promise ? "promise" : value.constructor.name}; ${fix}`
  );
}

function check(this: Exports, key: string, value: unknown): unknown {
  let problem: string | undefined;
  if (typeof value === "number") {
    if (!Number.isFinite(value)) {
      problem = `${value} is not a JSON number`;
    } else if (Math.abs(value) > Number.MAX_SAFE_INTEGER && Math.abs(value) < EXPONENT_FROM) {
      problem = `${value} is beyond 2^53 - 1 and may have been rounded; use a BigInt, and parseJson to read one`;
    }
  } else if (value === null && this[key] instanceof Date) {
    problem = "the Date is not valid";
  } else if (
    typeof value === "object" &&
    value !== null &&
    Object.getPrototypeOf(value) !== Object.prototype
  ) {
    problem = misfit(value);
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

/** Types are not checked, and a misspelt option must not pass for a missing one. */
export function known<T extends object>(
  what: string,
  options: T | undefined,
  keys: (keyof T & string)[],
): Partial<T> {
  if (options === undefined) return {};
  const isObject = typeof options === "object" && options !== null;
  const stray = isObject
    ? Object.keys(options).find((key) => !keys.includes(key as keyof T & string))
    : String(options);
  if (stray === undefined) return options;
  throw new TypeError(
    `${what} takes ${keys.length ? `{ ${keys.join(", ")} }` : "no options"}, not \`${stray}\``,
  );
}
