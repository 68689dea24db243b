// Completing a worker's task from anywhere, by its handle.

import { CALL_OPTIONS, type CallOptions, type Connection, post } from "./connection.ts";
import { Failure, hasCode } from "./errors.ts";
import { checkOptions } from "./options.ts";
import type { Heartbeat } from "./responses.ts";
import { type Duration, span } from "./time.ts";

/** What an attempt has used. It counts against budgets. */
export interface Usage {
  tokens?: number | undefined;
  costUsd?: number | undefined;
}

export interface CompleteOptions extends CallOptions {
  /** Any JSON value. If the step is retried, the next attempt receives it. */
  progress?: unknown;
  usage?: Usage | undefined;
}

export interface HeartbeatOptions extends CallOptions {
  /** Any JSON value. If the step is retried, the next attempt receives it. */
  progress?: unknown;
  /** Keeps the attempt for this long with no more heartbeats. The default is the tool's `heartbeat`. */
  keepFor?: Duration | undefined;
}

/** The host's form of a failure. */
export interface WireFailure {
  code: string;
  message: string;
  kind: string;
  data?: unknown;
  retryAfterMs?: number | undefined;
}

/** An exception's message may be of any size, and the host limits the size of a failure. */
const MAX_MESSAGE_LENGTH = 2000;

/** Converts a thrown value. Only a `Failure` can promise that the work did not take effect. */
export function toWireFailure(error: unknown): WireFailure {
  if (error instanceof Failure) {
    const { code, message, kind, data, retryAfterMs } = error;
    return { code, message: wellFormed(message), kind, data, retryAfterMs };
  }
  let message: string;
  try {
    message = error instanceof Error && error.stack?.includes(error.message) ? error.stack : String(error);
  } catch {
    message = "a value that cannot be converted to text";
  }
  return { code: "error", message: wellFormed(message.slice(0, MAX_MESSAGE_LENGTH)), kind: "unknown" };
}

/** Replaces each half of a surrogate pair that stands alone, which the host would refuse. */
function wellFormed(text: string): string {
  return text.replace(/\p{Surrogate}/gu, "\uFFFD");
}

/** Each method throws a `LoomError` with the code `conflict` if the attempt is already over. */
export class Tasks {
  readonly #connection: Connection;

  /** @internal */
  constructor(connection: Connection) {
    this.#connection = connection;
  }

  /** Completes the attempt with an output. */
  async complete(handle: string, output?: unknown, options: CompleteOptions = {}): Promise<void> {
    await this.#end({ attempt: handle, output: output ?? null }, options);
  }

  /** Fails the attempt. Pass a `Failure` to say whether the host may retry the step. */
  async fail(handle: string, error: unknown, options: CompleteOptions = {}): Promise<void> {
    await this.#end({ attempt: handle, error: toWireFailure(error) }, options);
  }

  /** Keeps the attempt alive, and learns whether it has been cancelled. */
  async heartbeat(handle: string, options: HeartbeatOptions = {}): Promise<Heartbeat> {
    checkOptions("heartbeat", options, ["progress", "keepFor", ...CALL_OPTIONS]);
    const { progress, keepFor } = options;
    const call = post("/v1/tasks/heartbeat", {
      attempt: handle,
      progress,
      keepFor: span("keepFor", keepFor),
    });
    return await this.#connection.call(call, this.#connection.limit(options));
  }

  async #end(result: object, options: CompleteOptions): Promise<void> {
    checkOptions("a task's result", options, ["progress", "usage", ...CALL_OPTIONS]);
    const call = post("/v1/tasks/complete", { ...result, progress: options.progress, usage: options.usage });
    try {
      await this.#connection.call(call, this.#connection.limit(options));
    } catch (error) {
      // A try whose response was lost has ended the attempt.
      if (!hasCode(error, "conflict") || !error.mayHaveTakenEffect) throw error;
    }
  }
}
