// What a worker's handler is given.

import type { Usage } from "../tasks.ts";
import type { Duration } from "../time.ts";

/** The result of `ctx.handOver`. The handler must return it. */
export class HandOver {
  readonly #keepFor: Duration;

  /** @internal */
  constructor(keepFor: Duration) {
    this.#keepFor = keepFor;
  }

  get keepFor(): Duration {
    return this.#keepFor;
  }
}

/** The first argument of a handler. It describes one attempt at a step. */
export interface TaskContext {
  /** The attempt's handle. Anyone who has it, and a token for the queue, can complete the attempt. */
  readonly handle: string;
  readonly tool: string;
  readonly flow: string;
  /** The same fields as a tool in the sandbox gets. */
  readonly attempt: {
    readonly executionId: string;
    readonly stepId: string;
    /** Which attempt this is. The first is 1. */
    readonly number: number;
    /** A key that is the same for every attempt of one step. */
    readonly idempotencyKey: string;
  };
  /** The W3C trace context of the step. */
  readonly traceparent: string;
  /** The latest progress of this attempt or of an earlier one. It is `undefined` if there is none. */
  readonly progress: unknown;
  /**
   * Aborts when the handler should stop. Its reason is a `LoomError` whose code is `cancelled`, `lost` (the
   * attempt is over, so its result will be ignored) or `shutdown` (the worker's `drainTimeout` has passed).
   */
  readonly signal: AbortSignal;
  /** Copies any JSON value, as the progress that the next heartbeat or a failure carries. */
  setProgress(progress: unknown): void;
  /** Sends a heartbeat now, and resolves once `progress` is on disk. It throws if `signal` has aborted. */
  heartbeat(progress?: unknown): Promise<void>;
  /** Adds to the tokens and the cost that this attempt has used, which count against budgets. */
  reportUsage(usage: Usage): void;
  /**
   * Return the result of this call to leave the attempt open, for at most `keepFor`. Whoever has `handle`
   * then ends it with `client.tasks.complete` or `client.tasks.fail`.
   */
  handOver(keepFor: Duration): HandOver;
}

export type Handler<Input = any, Output = unknown> = (
  ctx: TaskContext,
  input: Input,
) => Output | HandOver | Promise<Output | HandOver>;
