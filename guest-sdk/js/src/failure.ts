import type { FailureKind, FailureOptions } from "loom";
import { encodeIfAny, known, millisIfAny } from "./values.ts";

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
    this.retryAfterMs = millisIfAny(retryAfter);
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
  const failure = new Failure(kind, code, message, { retryAfter: retryAfterMs });
  return Object.assign(failure, { data: data && __loom.parseJson(data), received: data });
}

export function toWire({ kind, code, message, data, received, retryAfterMs }: Failure): WireFailure {
  return { kind, code, message, data: received ?? encodeIfAny(data), retryAfterMs };
}
