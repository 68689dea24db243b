// The errors that Web Crypto defines.

type ErrorName = "DataError" | "InvalidAccessError" | "NotSupportedError" | "OperationError" | "SyntaxError";

export function fail(name: ErrorName, message: string): never {
  throw new DOMException(message, name);
}

/** Runs `action`, and gives `name` to an error that has no name from Web Crypto yet. */
export function failingAs<T>(name: ErrorName, action: () => T): T {
  try {
    return action();
  } catch (error) {
    if (error instanceof DOMException) throw error;
    fail(name, (error as Error).message);
  }
}
