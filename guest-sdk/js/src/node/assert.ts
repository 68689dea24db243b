// `node:assert`. A message that Loom generates shows both values, where Node's shows their difference.

import * as namespace from "./assert.ts";
import type { AnyFunction } from "./internal/async-resource.ts";
import { isDeepEqual, isDeepStrictEqual } from "./internal/deep-equal.ts";
import { checkFunction, codedError, invalidType } from "./internal/errors.ts";
import { defaultExport, unsupportedExports } from "./internal/exports.ts";
import { inspect } from "./internal/inspect.ts";

type Message = string | Error | undefined;
type Details = { actual?: unknown; expected?: unknown; operator?: string };
type Comparer = (actual: any, expected: any, message?: Message) => void;
/** Holds what a function threw, which may be `undefined`. */
type Thrown = { error: any } | undefined;

export class AssertionError extends Error {
  readonly code = "ERR_ASSERTION";
  generatedMessage: boolean;
  actual: unknown;
  expected: unknown;
  operator: string | undefined;

  constructor({ message, actual, expected, operator }: Details & { message?: string }) {
    super(message ?? `${inspect(actual)} ${operator} ${inspect(expected)}`);
    this.generatedMessage = message === undefined;
    this.actual = actual;
    this.expected = expected;
    this.operator = operator;
  }

  override toString(): string {
    return `${this.name} [${this.code}]: ${this.message}`;
  }
}
Object.defineProperty(AssertionError.prototype, "name", { value: "AssertionError", writable: true });

/** Throws with the caller's `message` if there is one, and otherwise with `generated`. */
function raise(message: Message, generated: string | undefined, details: Details): never {
  if (message instanceof Error) throw message;
  const error = new AssertionError({ ...details, message: message ?? generated });
  throw Object.assign(error, { generatedMessage: message === undefined });
}

function comparer(
  operator: string,
  holds: (actual: any, expected: any) => boolean,
  wanted?: string,
): Comparer {
  return (...values) => {
    if (values.length < 2) {
      throw codedError(
        TypeError,
        "ERR_MISSING_ARGS",
        'The "actual" and "expected" arguments must be specified',
      );
    }
    const [actual, expected, message] = values;
    if (holds(actual, expected)) return;
    const shown = (value: unknown): string => inspect(value, { depth: 20 });
    const generated =
      wanted && `Expected ${wanted}:\n\nactual: ${shown(actual)}\nexpected: ${shown(expected)}\n`;
    raise(message, generated, { actual, expected, operator });
  };
}

function isLooselyEqual(a: unknown, b: unknown): boolean {
  return a == b || Object.is(a, b);
}

function matches(text: unknown, pattern: unknown): boolean | undefined {
  if (!(pattern instanceof RegExp)) throw invalidType("regexp", "an instance of RegExp", pattern);
  return typeof text === "string" ? pattern.test(text) : undefined;
}

export function ok(value: unknown, message?: Message): void {
  if (value) return;
  raise(message, "The expression evaluated to a falsy value", {
    actual: value,
    expected: true,
    operator: "==",
  });
}

export function fail(message?: Message): never {
  raise(message, "Failed", { operator: "fail" });
}

export function ifError(actual: unknown): void {
  if (actual === null || actual === undefined) return;
  const shown = actual instanceof Error ? actual.message || actual.name : inspect(actual);
  raise(`ifError got unwanted exception: ${shown}`, undefined, {
    actual,
    expected: null,
    operator: "ifError",
  });
}

export const equal = comparer("==", isLooselyEqual);
export const notEqual = comparer("!=", (a, b) => !isLooselyEqual(a, b));
export const strictEqual = comparer("strictEqual", Object.is, "values to be strictly equal");
export const notStrictEqual = comparer("notStrictEqual", (a, b) => !Object.is(a, b), "values to differ");
export const deepEqual = comparer("deepEqual", isDeepEqual, "values to be loosely deep-equal");
export const notDeepEqual = comparer("notDeepEqual", (a, b) => !isDeepEqual(a, b), "values to differ");
export const deepStrictEqual = comparer(
  "deepStrictEqual",
  isDeepStrictEqual,
  "values to be strictly deep-equal",
);
export const notDeepStrictEqual = comparer(
  "notDeepStrictEqual",
  (a, b) => !isDeepStrictEqual(a, b),
  "values to differ",
);
export const match = comparer("match", (a, b) => matches(a, b) === true, "a string that matches");
export const doesNotMatch = comparer(
  "doesNotMatch",
  (a, b) => matches(a, b) === false,
  "a string that does not match",
);

/** `expected` is a class, a pattern, a function that validates, or an object with some of the properties. */
function isExpected(error: any, expected: any): boolean {
  if (expected instanceof RegExp) return expected.test(String(error));
  if (typeof expected === "function") {
    if (expected.prototype && error instanceof expected) return true;
    const isErrorClass = expected === Error || expected.prototype instanceof Error;
    return !isErrorClass && expected.call({}, error) === true;
  }
  if (typeof expected !== "object") throw invalidType("error", "a function, RegExp or object", expected);
  if (Object(error) !== error) return false;
  const keys = [...Object.keys(expected), ...(expected instanceof Error ? ["name", "message"] : [])];
  return keys.every((key) => {
    if (expected[key] instanceof RegExp && matches(error[key], expected[key])) return true;
    return key in error && isDeepStrictEqual(error[key], expected[key]);
  });
}

function checkThrown(operator: string, thrown: Thrown, expected?: any, message?: Message): void {
  if (typeof expected === "string") return checkThrown(operator, thrown, undefined, expected);
  if (!thrown) {
    const what = operator === "throws" ? "exception" : "rejection";
    const details = `${expected?.name ? ` (${expected.name})` : ""}${message ? `: ${message}` : "."}`;
    raise(`Missing expected ${what}${details}`, undefined, { expected, operator });
  }
  if (!expected || isExpected(thrown.error, expected)) return;
  const generated = `The error does not match ${inspect(expected)}:\n\n${inspect(thrown.error)}\n`;
  raise(message, generated, { actual: thrown.error, expected, operator });
}

function checkNotThrown(operator: string, thrown: Thrown, expected?: any, message?: Message): void {
  if (typeof expected === "string") return checkNotThrown(operator, thrown, undefined, expected);
  if (!thrown) return;
  if (expected && !isExpected(thrown.error, expected)) throw thrown.error;
  const what = operator === "doesNotThrow" ? "exception" : "rejection";
  const text = `Got unwanted ${what}${message ? `: ${message}` : "."}\nActual message: "${thrown.error?.message}"`;
  raise(text, undefined, { actual: thrown.error, expected, operator });
}

function thrownBy(run: AnyFunction): Thrown {
  checkFunction("fn", run);
  try {
    run();
    return undefined;
  } catch (error) {
    return { error };
  }
}

function rejectionOf(source: AnyFunction | PromiseLike<unknown>): PromiseLike<Thrown> {
  const promise = (typeof source === "function" ? source() : source) as PromiseLike<unknown>;
  if (typeof promise?.then !== "function") throw invalidType("promiseFn", "a promise or return one", promise);
  return promise.then(
    () => undefined,
    (error) => ({ error }),
  );
}

export function throws(run: AnyFunction, expected?: unknown, message?: Message): void {
  checkThrown("throws", thrownBy(run), expected, message);
}

export function doesNotThrow(run: AnyFunction, expected?: unknown, message?: Message): void {
  checkNotThrown("doesNotThrow", thrownBy(run), expected, message);
}

export async function rejects(source: AnyFunction, expected?: unknown, message?: Message): Promise<void> {
  checkThrown("rejects", await rejectionOf(source), expected, message);
}

export async function doesNotReject(
  source: AnyFunction,
  expected?: unknown,
  message?: Message,
): Promise<void> {
  checkNotThrown("doesNotReject", await rejectionOf(source), expected, message);
}

export const { CallTracker, partialDeepStrictEqual } = unsupportedExports("assert", "use another assertion");

export const strict = ok.bind(undefined) as typeof ok & Exports;
Object.assign(strict, defaultExport(namespace), {
  equal: strictEqual,
  notEqual: notStrictEqual,
  deepEqual: deepStrictEqual,
  notDeepEqual: notDeepStrictEqual,
});

export default Object.assign(ok, defaultExport(namespace));
