// One claimed task: its handler, its heartbeats and its result.

import { type Connection, post } from "../connection.ts";
import { hasCode, LoomError } from "../errors.ts";
import { copyJson, stringifyJson } from "../json.ts";
import { checkOptions } from "../options.ts";
import type { Heartbeat, Task } from "../responses.ts";
import { toWireFailure, type Usage, type WireFailure } from "../tasks.ts";
import { type Duration, millis, pause, span } from "../time.ts";
import { type Handler, HandOver, type TaskContext } from "./context.ts";
import { isOutage } from "./outage.ts";
import { isBadValue, type ResultQueue } from "./results.ts";

/** Only a heartbeat's response carries a cancellation, so heartbeats are never further apart than this. */
const MAX_HEARTBEAT_INTERVAL_MS = 5000;
/** Two heartbeats in a row may fail before the attempt is lost. */
const HEARTBEATS_PER_PERIOD = 3;

/** The parts of the worker that an attempt uses. */
export interface AttemptHost {
  connection: Connection;
  results: ResultQueue;
  warn(message: string, cause?: unknown): void;
  /** Reports that the server is out of reach, and says whether to keep trying. */
  onOutage(error: LoomError): boolean;
}

export type Outcome = { output: unknown } | { error: WireFailure } | HandOver;

export class Attempt {
  readonly #task: Task;
  readonly #host: AttemptHost;
  readonly #timer: ReturnType<typeof setInterval>;
  /** It is made on first use, because most handlers never read their signal. */
  #controller: AbortController | undefined;
  #abortReason: LoomError | undefined;
  #isLost = false;
  #progress: unknown;
  /** Counts the calls of `setProgress`. `#sentVersion` is the latest of them that the server has. */
  #progressVersion = 0;
  #sentVersion = 0;
  #usage: { tokens: number; costUsd: number } | undefined;
  /** Heartbeats go out one at a time, so that an old one cannot undo a newer progress or `keepFor`. */
  #lastHeartbeat: Promise<unknown> = Promise.resolve();
  #pendingHeartbeats = 0;

  constructor(task: Task, host: AttemptHost) {
    this.#task = task;
    this.#host = host;
    this.#progress = task.progress;
    this.#timer = setInterval(() => this.#beatOnTimer(), this.#intervalMs());
  }

  /** Runs the handler. It never rejects. */
  async run(handler: Handler): Promise<Outcome> {
    try {
      const output = await handler(this.#context(), this.#task.input);
      if (typeof output === "function") throw new TypeError("the handler returned a function; call it");
      return output instanceof HandOver ? output : { output: output ?? null };
    } catch (error) {
      return { error: toWireFailure(error) };
    }
  }

  /** Gives the outcome to the server. Heartbeats go on until then. It never rejects. */
  async finish(outcome: Outcome): Promise<void> {
    try {
      if (this.#isLost) return;
      if (outcome instanceof HandOver) await this.#handOver(outcome.keepFor);
      else await this.#deliver(outcome);
    } catch (error) {
      this.#host.warn(`the result of ${this.#label()} was not stored`, error);
    } finally {
      clearInterval(this.#timer);
    }
  }

  abort(reason: LoomError): void {
    this.#abortReason ??= reason;
    this.#controller?.abort(this.#abortReason);
  }

  #label(): string {
    return `the step \`${this.#task.step}\` of ${this.#task.executionId}`;
  }

  #signal(): AbortSignal {
    this.#controller ??= new AbortController();
    if (this.#abortReason) this.#controller.abort(this.#abortReason);
    return this.#controller.signal;
  }

  #context(): TaskContext {
    const { attempt, tool, flow, executionId, step, number, idempotencyKey, traceparent } = this.#task;
    const signal = (): AbortSignal => this.#signal();
    const progress = (): unknown => this.#progress;
    return {
      handle: attempt,
      tool,
      flow,
      attempt: { executionId, stepId: step, number, idempotencyKey },
      traceparent,
      get signal() {
        return signal();
      },
      get progress() {
        return progress();
      },
      setProgress: (value) => this.#setProgress(value),
      heartbeat: async (value) => {
        if (value !== undefined) this.#setProgress(value);
        await this.#beatUntilStored(undefined);
        if (this.#abortReason) throw this.#abortReason;
      },
      reportUsage: (usage) => this.#addUsage(usage),
      handOver: (keepFor) => new HandOver(millis("keepFor", keepFor)),
    };
  }

  #setProgress(progress: unknown): void {
    // The handler may change its value before the next heartbeat, to describe work that it has not yet done.
    this.#progress = copyJson(progress);
    this.#progressVersion++;
  }

  #addUsage(usage: Usage): void {
    checkOptions("reportUsage", usage, ["tokens", "costUsd"]);
    const { tokens = 0, costUsd = 0 } = usage;
    if (!Number.isSafeInteger(tokens) || tokens < 0 || !Number.isFinite(costUsd) || costUsd < 0) {
      throw new TypeError(
        "reportUsage takes a whole number of tokens and a cost, and neither may be negative",
      );
    }
    this.#usage ??= { tokens: 0, costUsd: 0 };
    this.#usage.tokens += tokens;
    this.#usage.costUsd += costUsd;
  }

  #unsentProgress(): unknown {
    return this.#sentVersion < this.#progressVersion ? this.#progress : undefined;
  }

  #beatOnTimer(): void {
    if (this.#pendingHeartbeats > 0) return;
    this.#beat(undefined).catch((error: unknown) => {
      // The host gives every attempt a whole period once it is back, so an outage is no reason to stop.
      if (!isOutage(error)) this.#host.warn(`a heartbeat of ${this.#label()} failed`, error);
    });
  }

  async #beatUntilStored(keepFor: Duration | undefined): Promise<void> {
    for (;;) {
      try {
        return await this.#beat(keepFor);
      } catch (error) {
        if (!isOutage(error) || !this.#host.onOutage(error)) throw error;
        await pause(this.#intervalMs() / 2);
      }
    }
  }

  #intervalMs(): number {
    return Math.min(this.#task.heartbeatMs / HEARTBEATS_PER_PERIOD, MAX_HEARTBEAT_INTERVAL_MS);
  }

  #beat(keepFor: Duration | undefined): Promise<void> {
    this.#pendingHeartbeats++;
    const beat = this.#lastHeartbeat.then(() => this.#sendHeartbeat(keepFor));
    this.#lastHeartbeat = beat.catch(() => {}).then(() => this.#pendingHeartbeats--);
    return beat;
  }

  async #sendHeartbeat(keepFor: Duration | undefined): Promise<void> {
    if (this.#isLost) return;
    const { connection } = this.#host;
    const version = this.#progressVersion;
    try {
      const call = post("/v1/tasks/heartbeat", {
        attempt: this.#task.attempt,
        progress: this.#unsentProgress(),
        keepFor: span("keepFor", keepFor),
      });
      // A short limit keeps the backoff, or a dead connection, from using up the period.
      const limit = connection.limit({ timeout: Math.min(this.#task.heartbeatMs / 2, connection.timeoutMs) });
      const { cancelled } = await connection.call<Heartbeat>(call, limit);
      this.#sentVersion = version;
      if (cancelled) this.abort(new LoomError("cancelled", `${this.#label()} was cancelled`));
    } catch (error) {
      // A progress that is refused would make every later heartbeat fail too.
      if (isBadValue(error) || error instanceof TypeError) this.#sentVersion = version;
      if (!hasCode(error, "conflict", "not-found", "closed")) throw error;
      this.#isLost = true;
      clearInterval(this.#timer);
      this.abort(new LoomError("lost", `${this.#label()} is lost: ${error.message}`));
    }
  }

  async #handOver(keepFor: Duration): Promise<void> {
    clearInterval(this.#timer);
    try {
      await this.#beatUntilStored(keepFor);
    } catch (error) {
      if (!isBadValue(error)) throw error;
      this.#host.warn(`the progress of ${this.#label()} was refused`, error);
      await this.#beatUntilStored(keepFor);
    }
  }

  async #deliver(outcome: object): Promise<void> {
    const { results } = this.#host;
    const base = { attempt: this.#task.attempt, usage: this.#usage };
    // Only a later attempt reads the progress, and there is none after an output.
    const progress = "error" in outcome ? this.#unsentProgress() : undefined;
    try {
      await results.deliver(stringifyJson({ ...base, ...outcome, progress }));
    } catch (error) {
      if (error instanceof LoomError && !isBadValue(error)) throw error;
      // The handler has run, so its work may have taken effect.
      const why = error instanceof Error ? error.message : "it is not JSON";
      const failure = toWireFailure(`the handler's result cannot be stored: ${why}`);
      await results.deliver(stringifyJson({ ...base, error: failure }));
    }
  }
}
