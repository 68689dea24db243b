// The class `Failure`, and the conversions between thrown values, failures and the host's form of a failure.

import type { FailureKind, FailureOptions } from "loom";
import { unhandledRejections } from "./promises.ts";
import { retryAfterMillis } from "./time.ts";
import { checkOptions, encodeIfAny } from "./values.ts";

/** Maps each response from `fetch` to the start of its body, or to no bytes if the response is `ok`. */
export const fetchedResponses = new WeakMap<object, Uint8Array>();

export class Failure extends Error {
  static permanent(code: string, message: string, options?: FailureOptions): Failure {
    return new Failure("permanent", code, message, options);
  }

  static transient(code: string, message: string, options?: FailureOptions): Failure {
    return new Failure("transient", code, message, options);
  }

  static unknown(code: string, message: string, options?: FailureOptions): Failure {
    return new Failure("unknown", code, message, options);
  }

  static fromResponse(response: Response): Failure {
    const bodyStart = fetchedResponses.get(response) ?? new Uint8Array();
    return fromWire(__loom.responseFailure(response.status, [...response.headers], bodyStart));
  }

  readonly kind: FailureKind;
  readonly code: string;
  readonly data: unknown;
  /** The JSON text of `data`, if the failure came from the host. It goes back to the host unchanged. */
  readonly received: string | undefined;
  readonly retryAfterMs: number | undefined;
  readonly failedCompensations: Failure[] = [];
  isCancelled: boolean;

  constructor(kind: FailureKind, code: string, message: string, options: FailureOptions = {}) {
    super(message);
    if (code === undefined || message === undefined) {
      throw new TypeError(
        "a Failure needs a code and a message; use Failure.permanent(code, message), .transient or .unknown",
      );
    }
    this.kind = kind;
    this.code = code;
    const { data, retryAfter } = checkOptions("a failure", options, ["data", "retryAfter"]);
    // Encoding `data` this early reports a value that JSON cannot hold at the line that passed it.
    encodeIfAny(data);
    this.data = data;
    this.retryAfterMs = retryAfterMillis(retryAfter);
    this.isCancelled = code === "loom.cancelled";
  }

  get isTimeout(): boolean {
    return this.code === "loom.timeout";
  }

  get root(): Failure {
    const inner = this.data as Failure | undefined;
    if (this.code !== "loom.failed" || !inner?.code) return this;
    return Object.assign(new Failure(inner.kind, inner.code, inner.message), { data: inner.data }).root;
  }
}
Failure.prototype.name = "Failure";

export function isCancellation(error: unknown): error is Failure {
  return error instanceof Failure && error.isCancelled;
}

/**
 * Returns the first of two errors. If the later error is the cancellation, the result is marked as
 * cancelled, because the host delivers a cancellation only once.
 */
export function keepFirstError(first: unknown, later: unknown): unknown {
  return isCancellation(later) ? Object.assign(asFailure(first), { isCancelled: true }) : first;
}

/** Formats a thrown value with the user's stack frames, followed by its whole chain of causes. */
export function formatError(error: unknown): string {
  const sections = [error instanceof Error ? formatThrown(error) : `uncaught ${formatThrown(error)}`];
  // Iterating over a set also visits the items that are added meanwhile. A cycle is visited only once.
  const chain = new Set([error]);
  for (const current of chain) {
    if (!Object.is(current, error)) sections.push(`caused by ${formatThrown(current)}`);
    if (current instanceof AggregateError) Array.from(current.errors).forEach((inner) => chain.add(inner));
    if (current instanceof Error && current.cause !== undefined) chain.add(current.cause);
  }
  return sections.join("\n");
}

function formatThrown(thrown: unknown): string {
  if (thrown instanceof Error) {
    const isUndefinedName = thrown instanceof ReferenceError && thrown.message.endsWith("is not defined");
    // The frames are the last lines of the stack, which may or may not start with the message.
    const stack = thrown.stack?.replace(/^ {4}at /, "\n$&").trimEnd() ?? "";
    const frames = /(\n {4}at .*)*$/.exec(stack)?.[0];
    return `${thrown}${isUndefinedName ? "; import or define it" : ""}${frames}`;
  }
  try {
    return Object(thrown) === thrown ? JSON.stringify(thrown) : String(thrown);
  } catch {
    return "an object that JSON cannot hold";
  }
}

/** Prints each rejection that nothing has handled, and forgets it. */
export function printUnhandledRejections(): void {
  if (unhandledRejections.size === 0) return;
  unhandledRejections.forEach((reason) => {
    if (!isCancellation(reason)) __loom.print(`nothing awaited this failure: ${formatError(reason)}`);
  });
  unhandledRejections.clear();
}

export function asFailure(error: unknown): Failure {
  return error instanceof Failure
    ? error
    : Object.assign(Failure.permanent("error", formatError(error)), { cause: error });
}

export function fromWire({ kind, code, message, data, retryAfterMs }: WireFailure): Failure {
  const failure = new Failure(kind, code, message, { retryAfter: retryAfterMs });
  return Object.assign(failure, { data: data && __loom.parseJson(data), received: data });
}

export function toWire({ kind, code, message, data, received, retryAfterMs }: Failure): WireFailure {
  return { kind, code, message, data: received ?? encodeIfAny(data), retryAfterMs };
}
