// Creates errors as Node does, with a `code` that packages test for.

export type CodedError = Error & { code: string };

export function codedError(type: new (message: string) => Error, code: string, message: string): CodedError {
  return Object.assign(new type(message), { code });
}

/** `expected` completes the sentence "The argument must be …". */
export function invalidType(name: string, expected: string, value: unknown): CodedError {
  const received = value === null || value === undefined ? String(value) : `type ${typeof value}`;
  const message = `The "${name}" argument must be ${expected}. Received ${received}`;
  return codedError(TypeError, "ERR_INVALID_ARG_TYPE", message);
}

export function checkFunction(name: string, value: unknown): void {
  if (typeof value !== "function") throw invalidType(name, "of type function", value);
}

export function checkString(name: string, value: unknown): asserts value is string {
  if (typeof value !== "string") throw invalidType(name, "of type string", value);
}

export function checkInteger(name: string, value: unknown, min: number, max = 2 ** 31 - 1): number {
  if (typeof value !== "number") throw invalidType(name, "of type number", value);
  if (Number.isInteger(value) && value >= min && value <= max) return value;
  const message = `The value of "${name}" is out of range. It must be >= ${min} && <= ${max}. Received ${value}`;
  throw codedError(RangeError, "ERR_OUT_OF_RANGE", message);
}

export function abortError(signal?: AbortSignal): CodedError {
  const error = new Error("The operation was aborted", signal && { cause: signal.reason });
  return Object.assign(error, { name: "AbortError", code: "ABORT_ERR" });
}

/** Returns the error for a part of Node that Loom does not have. */
export function unsupportedError(name: string, remedy: string): CodedError {
  return codedError(Error, "ERR_NOT_SUPPORTED", `${name} is not available in Loom: ${remedy}`);
}

/** Returns a function that throws `unsupportedError`. A class can extend it. */
export function unsupported(name: string, remedy: string): (...values: unknown[]) => never {
  return function () {
    throw unsupportedError(name, remedy);
  };
}
