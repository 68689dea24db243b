// The worker: it claims tasks from one queue, and runs a handler for each.
//
// One claim is in flight at a time, and it asks for as many tasks as there are free slots. A claim keeps its id
// until it gets a response, so the tasks of a response that was lost come back with the repeat.

import type { ApiShape, InputOf, OutputOf, UntypedApi } from "../api.ts";
import type { Client } from "../client.ts";
import { type Connection, post } from "../connection.ts";
import { Failure, hasCode, LoomError } from "../errors.ts";
import { checkOptions } from "../options.ts";
import type { Task } from "../responses.ts";
import { type Duration, MAX_TIMER_MS, millis, pause } from "../time.ts";
import { Attempt, type AttemptHost } from "./attempt.ts";
import type { Handler } from "./context.ts";
import { isOutage } from "./outage.ts";
import { ResultQueue } from "./results.ts";

const DEFAULT_CONCURRENCY = 100;
const MAX_CLAIM = 1000;
/**
 * How long a claim waits for a task. A worker that stops lets its claim finish, because the server could
 * still commit a claim whose connection has closed. So this is also how long an idle worker takes to stop.
 */
const CLAIM_WAIT_MS = 1000;
/** A claim that has had no response for this long is repeated, before its tasks miss a heartbeat. */
const CLAIM_LIMIT_MS = 15_000;
const OUTAGE_PAUSE_MS = 250;
const MISSING_QUEUE_PAUSE_MS = 1000;
/** The same warning is not given more often than this. */
const WARNING_INTERVAL_MS = 60_000;

export type Handlers<Api extends ApiShape> = {
  [Name in keyof Api["tools"]]?: Handler<InputOf<Api["tools"][Name]>, OutputOf<Api["tools"][Name]>>;
};

export interface WorkerOptions<Api extends ApiShape = UntypedApi> {
  /** The queue, which is the `worker` of its tools in the manifest. */
  queue: string;
  /** A handler for each tool on the queue, by the tool's name. */
  tools: Handlers<Api>;
  /** The most handlers that run at once. The default is 100. */
  concurrency?: number | undefined;
  /** How long after `stop` the signals of the running handlers abort. By default, they never do. */
  drainTimeout?: Duration | undefined;
  /** The process signals that call `stop`. The default is SIGTERM and SIGINT. */
  stopOn?: readonly string[] | undefined;
  /** Receives the problems that the worker outlives, such as an outage. The default is `console.warn`. */
  onWarning?: ((warning: Error) => void) | undefined;
  /** @internal Runs the tools that `tools` does not name. */
  fallback?: Handler;
}

export class Worker<Api extends ApiShape = UntypedApi> {
  readonly #connection: Connection;
  readonly #queue: string;
  readonly #handlers: Map<string, Handler>;
  readonly #fallback: Handler;
  readonly #concurrency: number;
  readonly #drainTimeoutMs: number;
  readonly #stopOn: readonly string[];
  readonly #onWarning: (warning: Error) => void;
  readonly #host: AttemptHost;
  readonly #stopping = new AbortController();
  /** The attempts whose results are not yet stored. `#running` counts those whose handlers still run. */
  readonly #attempts = new Set<Attempt>();
  #running = 0;
  #run: Promise<void> | undefined;
  /** Wakes the loop when it waits for a slot or for the last attempt. */
  #wake: () => void = () => {};
  #drainTimer: ReturnType<typeof setTimeout> | undefined;
  /** It is set once `drainTimeout` has passed. */
  #shutdownReason: LoomError | undefined;
  /** When the server was first and last found out of reach after `stop`. */
  #outage: { since: number; latest: number } | undefined;
  #lastWarning = { message: "", at: 0 };

  constructor(client: Client<Api>, options: NoInfer<WorkerOptions<Api>>) {
    const { fallback, ...publicOptions } = options;
    checkOptions("a worker", publicOptions, [
      "queue",
      "tools",
      "concurrency",
      "drainTimeout",
      "stopOn",
      "onWarning",
    ]);
    const { queue, tools, concurrency = DEFAULT_CONCURRENCY } = options;
    if (typeof queue !== "string" || queue === "")
      throw new TypeError("a worker needs the name of a `queue`");
    if (!Number.isSafeInteger(concurrency) || concurrency < 1) {
      throw new TypeError(`\`concurrency\` must be a whole number, at least 1, not \`${concurrency}\``);
    }
    this.#handlers = new Map(Object.entries((tools ?? {}) as Record<string, Handler>));
    if (this.#handlers.size === 0) throw new TypeError("a worker needs at least one handler in `tools`");
    for (const [name, handler] of this.#handlers) {
      if (typeof handler !== "function") throw new TypeError(`the handler of \`${name}\` is not a function`);
    }
    this.#connection = client.connection;
    this.#queue = queue;
    this.#fallback = fallback ?? (({ tool }) => this.#refuse(tool));
    this.#concurrency = concurrency;
    this.#drainTimeoutMs = millis("drainTimeout", options.drainTimeout ?? Infinity);
    this.#stopOn = options.stopOn ?? ["SIGTERM", "SIGINT"];
    this.#onWarning = options.onWarning ?? ((warning) => console.warn(`loom worker: ${warning.message}`));
    const onOutage = (error: LoomError): boolean => this.#onOutage(error);
    this.#host = {
      connection: this.#connection,
      results: new ResultQueue(this.#connection, onOutage),
      warn: (message, cause) => this.#warn(message, cause),
      onOutage,
    };
  }

  /**
   * Works until `stop` or SIGTERM, and resolves once every task that it has claimed is finished. It outlives
   * any outage. If the server refuses the token, it finishes its tasks and rejects.
   */
  run(): Promise<void> {
    this.#run ??= this.#work();
    return this.#run;
  }

  /** Stops claiming tasks. It resolves once `run` has ended. */
  async stop(): Promise<void> {
    this.#beginDrain();
    // The caller of `run` gets its error.
    await this.#run?.catch(() => {});
  }

  readonly #beginDrain = (): void => {
    if (this.#stopping.signal.aborted) return;
    this.#stopping.abort();
    // Without a listener, a second signal ends the process.
    for (const signal of this.#stopOn) process.off(signal, this.#beginDrain);
    if (this.#run && this.#drainTimeoutMs <= MAX_TIMER_MS) {
      this.#drainTimer = setTimeout(() => this.#abortHandlers(), this.#drainTimeoutMs);
    }
    this.#wake();
  };

  #abortHandlers(): void {
    this.#shutdownReason = new LoomError(
      "shutdown",
      "the worker is stopping, and its drainTimeout has passed",
    );
    for (const attempt of this.#attempts) attempt.abort(this.#shutdownReason);
  }

  async #work(): Promise<void> {
    const { signal: stopping } = this.#stopping;
    if (stopping.aborted) return;
    for (const signal of this.#stopOn) process.on(signal, this.#beginDrain);
    try {
      while (!stopping.aborted) {
        if (this.#freeSlots() === 0) await this.#nextChange();
        else for (const task of await this.#claim()) void this.#execute(task);
        // Handlers that finish in this turn free their slots for the next claim, and their results go first.
        await new Promise((resolve) => setImmediate(resolve));
      }
    } finally {
      this.#beginDrain();
      while (this.#attempts.size > 0) await this.#nextChange();
      clearTimeout(this.#drainTimer);
    }
  }

  #nextChange(): Promise<void> {
    return new Promise((resolve) => (this.#wake = resolve));
  }

  /** A slot is free as soon as its handler returns, unless too many results are waiting to be stored. */
  #freeSlots(): number {
    return Math.min(
      this.#concurrency - this.#running,
      2 * this.#concurrency - this.#attempts.size,
      MAX_CLAIM,
    );
  }

  /** Makes one claim, and repeats it until it is known what the claim holds. */
  async #claim(): Promise<Task[]> {
    const { signal: stopping } = this.#stopping;
    const claimId = crypto.randomUUID();
    let mayHoldTasks = false;
    for (;;) {
      if (stopping.aborted && !mayHoldTasks) return [];
      // A worker that is stopping only recovers what the claim already holds.
      const limit = stopping.aborted ? 0 : this.#freeSlots();
      const waitMs = stopping.aborted ? 0 : CLAIM_WAIT_MS;
      const call = post("/v1/tasks/claim-many", { queue: this.#queue, limit, wait: `${waitMs}ms`, claimId });
      try {
        const response = await this.#connection.call<{ tasks: Task[] }>(
          { ...call, waitMs, isSingleTry: true },
          this.#connection.limit({ timeout: CLAIM_LIMIT_MS }),
        );
        return response.tasks;
      } catch (error) {
        if (hasCode(error, "not-found", "damaged")) {
          this.#warn(`cannot claim from \`${this.#queue}\` yet`, error);
          await pause(MISSING_QUEUE_PAUSE_MS, stopping);
          return [];
        }
        if (!isOutage(error)) throw error;
        mayHoldTasks ||= error.mayHaveTakenEffect;
        if (!this.#onOutage(error)) return [];
        await pause(OUTAGE_PAUSE_MS * (0.5 + Math.random()));
      }
    }
  }

  async #execute(task: Task): Promise<void> {
    const attempt = new Attempt(task, this.#host);
    if (this.#shutdownReason) attempt.abort(this.#shutdownReason);
    this.#attempts.add(attempt);
    this.#running++;
    const outcome = await attempt.run(this.#handlers.get(task.tool) ?? this.#fallback);
    this.#running--;
    const finished = attempt.finish(outcome);
    this.#wake();
    await finished;
    this.#attempts.delete(attempt);
    this.#wake();
  }

  /** The failure is transient, because a newer worker on the same queue may have the handler. */
  #refuse(tool: string): never {
    const message = `a worker on the queue \`${this.#queue}\` has no handler for the tool \`${tool}\``;
    this.#warn(message);
    throw Failure.transient("no_handler", message);
  }

  /** Returns false once a worker that is stopping has waited for the server for the client's timeout. */
  #onOutage(error: LoomError): boolean {
    this.#warn("the server is not available", error);
    if (!this.#stopping.signal.aborted) return true;
    const { timeoutMs } = this.#connection;
    const now = performance.now();
    // A drain may last for hours, and an outage that ended long ago must not count against this one.
    const since = this.#outage && now - this.#outage.latest < 2 * timeoutMs ? this.#outage.since : now;
    this.#outage = { since, latest: now };
    return now - since < timeoutMs;
  }

  #warn(problem: string, cause?: unknown): void {
    const message = cause instanceof Error ? `${problem}: ${cause.message}` : problem;
    const at = performance.now();
    if (message === this.#lastWarning.message && at - this.#lastWarning.at < WARNING_INTERVAL_MS) return;
    this.#lastWarning = { message, at };
    this.#onWarning(new Error(message, { cause }));
  }
}
