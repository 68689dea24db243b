import type { FailureKind, FailureOptions } from "loom";
import { encodeIfAny, millisIfAny } from "./values.ts";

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

  static fromResponse({ status, headers }: Response): Failure {
    const kind = [408, 429, 503].includes(status) ? "transient" : status >= 500 ? "unknown" : "permanent";
    const seconds = /^\d+$/.exec(headers.get("retry-after") ?? "");
    const retryAfter = seconds ? Number(seconds[0]) * 1000 : undefined;
    return new Failure(kind, `http.${status}`, `the server answered ${status}`, { retryAfter });
  }

  readonly kind: FailureKind;
  readonly code: string;
  readonly data: unknown;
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
    this.data = options.data;
    this.retryAfterMs = millisIfAny(options.retryAfter);
    this.isCancelled = code === "loom.cancelled";
  }

  get isTimeout(): boolean {
    return this.code === "loom.timeout";
  }

  get root(): Failure {
    const inner = this.data as Failure | undefined;
    if (this.code !== "loom.failed" || !inner?.code) return this;
    return new Failure(inner.kind, inner.code, inner.message, { data: inner.data }).root;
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

/** What was thrown, with the user's lines that threw it. */
export function explain(error: unknown): string {
  if (!(error instanceof Error))
    return `uncaught ${Object(error) === error ? JSON.stringify(error) : String(error)}`;
  const hint =
    error instanceof ReferenceError && error.message.endsWith("is not defined")
      ? "; import or define it"
      : "";
  const frames = /(\n {4}at .*)*$/.exec(error.stack?.replace(/^ {4}at /, "\n$&").trimEnd() ?? "")?.[0];
  const cause = error.cause instanceof Error ? `\ncaused by ${error.cause}` : "";
  return `${error}${hint}${frames}${cause}`;
}

export function asFailure(error: unknown): Failure {
  return error instanceof Failure
    ? error
    : Object.assign(Failure.permanent("error", explain(error)), { cause: error });
}

export function fromWire({ kind, code, message, data, retryAfterMs }: WireFailure): Failure {
  return new Failure(kind, code, message, { data: data && __loom.parseJson(data), retryAfter: retryAfterMs });
}

export function toWire({ kind, code, message, data, retryAfterMs }: Failure): WireFailure {
  return { kind, code, message, data: encodeIfAny(data), retryAfterMs };
}
