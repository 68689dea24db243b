// The errors that the client throws, and the one that a worker's handler throws.

import { checkOptions } from "./options.ts";
import type { FailureDetails, FailureKind } from "./responses.ts";
import { type Duration, millis } from "./time.ts";

/** The server refused a call, could not be reached, or did not finish in time. */
export class LoomError extends Error {
  override readonly name = "LoomError";
  /**
   * One of the HTTP API's error codes, such as `not-found`, or one of the client's own: `unreachable`,
   * `timeout`, `bad-response` or `withheld`.
   */
  readonly code: string;
  /** The HTTP status, if the server responded. */
  readonly status: number | undefined;
  /**
   * True if the call may have taken effect despite this error. Repeat it with the same id to find out. After a
   * start with `ifEnded: "anew"`, read the execution's status instead, because a repeat could run it again.
   */
  mayHaveTakenEffect = false;
  /** The id of the execution that the call started or waited for. */
  executionId?: string;
  /** The id of the request, message or event that the call sent. */
  id?: string;

  constructor(code: string, message: string, details: { status?: number; cause?: unknown } = {}) {
    super(message, "cause" in details ? { cause: details.cause } : undefined);
    this.code = code;
    this.status = details.status;
  }
}

export function hasCode(error: unknown, ...codes: string[]): error is LoomError {
  return error instanceof LoomError && codes.includes(error.code);
}

/** Waits for `call`. If it fails, its error gets the ids with which the caller can repeat it. */
export async function withIds<T>(ids: Pick<LoomError, "id" | "executionId">, call: Promise<T>): Promise<T> {
  try {
    return await call;
  } catch (error) {
    if (error instanceof LoomError) Object.assign(error, ids);
    throw error;
  }
}

/**
 * An execution failed or was cancelled, or the handler of a request failed.
 *
 * This is not a `Failure`. If a worker's handler lets it escape, its `kind` says nothing about what that
 * handler has done.
 */
export class FlowError extends Error implements FailureDetails {
  override readonly name = "FlowError";
  /** The failure's code. Codes that start with `loom.` come from the host, such as `loom.cancelled`. */
  readonly code: string;
  readonly kind: FailureKind;
  /** The JSON value that came with the failure, if any. */
  readonly data: unknown;

  constructor(failure: FailureDetails) {
    super(failure.message);
    this.code = failure.code;
    this.kind = failure.kind;
    this.data = failure.data;
  }
}

/** The options for creating a `Failure`. */
export interface FailureOptions {
  /** Any JSON value, for the code that handles the failure. */
  data?: unknown;
  /** How long the host should wait before the next attempt. */
  retryAfter?: Duration;
}

/** A handler throws this to tell the host whether to retry. Any other exception has the kind `unknown`. */
export class Failure extends Error {
  /** Creates a failure that is not retried, because another attempt would fail too. */
  static permanent(code: string, message: string, options?: FailureOptions): Failure {
    return new Failure("permanent", code, message, options);
  }

  /** Creates a failure for work that did not take effect. Another attempt may succeed. */
  static transient(code: string, message: string, options?: FailureOptions): Failure {
    return new Failure("transient", code, message, options);
  }

  /** Creates a failure for work that may have taken effect. Only a pure or idempotent tool is retried. */
  static unknown(code: string, message: string, options?: FailureOptions): Failure {
    return new Failure("unknown", code, message, options);
  }

  override readonly name = "Failure";
  readonly kind: FailureKind;
  readonly code: string;
  readonly data: unknown;
  readonly retryAfterMs: number | undefined;

  private constructor(kind: FailureKind, code: string, message: string, options: FailureOptions = {}) {
    super(message);
    if (typeof code !== "string" || typeof message !== "string") {
      throw new TypeError("a Failure needs a code and a message, as in Failure.permanent(code, message)");
    }
    checkOptions("a Failure", options, ["data", "retryAfter"]);
    const { data, retryAfter } = options;
    this.kind = kind;
    this.code = code;
    this.data = data;
    // A delay that was computed from another server's clock may be negative.
    const delay = typeof retryAfter === "number" ? Math.max(0, retryAfter) : retryAfter;
    this.retryAfterMs = delay === undefined ? undefined : millis("retryAfter", delay);
  }
}
