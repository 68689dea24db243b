import type { FailureKind, FailureOptions } from "loom";
import { retryAfterMillis } from "./time.ts";
import { encodeIfAny, known } from "./values.ts";

/** Each response that came from a server, with the start of its body if it is not `ok`. */
export const fetched = new WeakMap<object, Uint8Array>();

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
    const explanation = fetched.get(response) ?? new Uint8Array();
    return fromWire(__loom.refusal(response.status, [...response.headers], explanation));
  }

  readonly kind: FailureKind;
  readonly code: string;
  readonly data: unknown;
  /** The text of `data`, if it came from the host, so that it goes back unchanged. */
  readonly received: string | undefined;
  readonly retryAfterMs: number | undefined;
  readonly failedCompensations: Failure[] = [];
  isCancelled: boolean;

  constructor(kind: FailureKind, code: string, message: string, options: FailureOptions = {}) {
    super(message);
    if (code === undefined || message === undefined) {
      throw new TypeError("make a Failure with Failure.permanent(code, message), .transient or .unknown");
    }
    this.kind = kind;
    this.code = code;
    const { data, retryAfter } = known("a failure", options, ["data", "retryAfter"]);
    // Here, so that a value which JSON cannot hold is reported at the line that gave it.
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

/** Drops a later error in favour of the first, but remembers a cancellation: that comes only once. */
export function supersede(first: unknown, later: unknown): unknown {
  return isCancellation(later) ? Object.assign(asFailure(first), { isCancelled: true }) : first;
}

/** What was thrown, with the user's lines that threw it, and then everything that caused it. */
export function explain(error: unknown): string {
  const explained = [error instanceof Error ? describe(error) : `uncaught ${describe(error)}`];
  // A set visits what is added during the loop, and visits a cycle once.
  const chain = new Set([error]);
  for (const link of chain) {
    if (!Object.is(link, error)) explained.push(`caused by ${describe(link)}`);
    if (link instanceof AggregateError) Array.from(link.errors).forEach((it) => chain.add(it));
    if (link instanceof Error && link.cause !== undefined) chain.add(link.cause);
  }
  return explained.join("\n");
}

function describe(thrown: unknown): string {
  if (thrown instanceof Error) {
    const isUndefinedName = thrown instanceof ReferenceError && thrown.message.endsWith("is not defined");
    const frames = /(\n {4}at .*)*$/.exec(thrown.stack?.replace(/^ {4}at /, "\n$&").trimEnd() ?? "")?.[0];
    return `${thrown}${isUndefinedName ? "; import or define it" : ""}${frames}`;
  }
  try {
    return Object(thrown) === thrown ? JSON.stringify(thrown) : String(thrown);
  } catch {
    return "an object that JSON cannot hold";
  }
}

export function asFailure(error: unknown): Failure {
  return error instanceof Failure
    ? error
    : Object.assign(Failure.permanent("error", explain(error)), { cause: error });
}

export function fromWire({ kind, code, message, data, retryAfterMs }: WireFailure): Failure {
  const failure = new Failure(kind, code, message, { retryAfter: retryAfterMs });
  return Object.assign(failure, { data: data && __loom.parseJson(data), received: data });
}

export function toWire({ kind, code, message, data, received, retryAfterMs }: Failure): WireFailure {
  return { kind, code, message, data: received ?? encodeIfAny(data), retryAfterMs };
}
