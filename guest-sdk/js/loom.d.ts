/** Write Loom flows and tools in TypeScript or JavaScript. `loom build` supplies this module. */
declare module "loom" {
  /** Milliseconds, or text such as `"500ms"`, `"1h 30m"` or `"3d"`. */
  export type Duration = number | string;

  /** The id of a flow or tool, alone or with more about it. Schemas are JSON Schemas. */
  export type Description =
    | string
    | { id: string; description?: string; version?: string; inputSchema?: object; outputSchema?: object };

  export interface Flow<I = void, O = unknown> {
    readonly role: "flow";
    readonly id: string;
    readonly run: (ctx: Context, input: I) => Promise<O | Continuation> | O | Continuation;
  }

  export interface Tool<I = void, O = unknown> {
    readonly role: "tool";
    readonly id: string;
    readonly run: (ctx: ToolContext, input: I) => Promise<O> | O;
  }

  /** Defines a flow, which may be stopped at any moment and rebuilt from its log. Export it. */
  export function flow<I = void, O = unknown>(description: Description, run: Flow<I, O>["run"]): Flow<I, O>;

  /** Defines a tool, which does the real work and has its outcome journaled. Export it. */
  export function tool<I = void, O = unknown>(description: Description, run: Tool<I, O>["run"]): Tool<I, O>;

  /** What `ctx.continueAsNew` gives, for the flow to return. */
  export interface Continuation {
    readonly continuation: unique symbol;
  }

  /** A call that has started. */
  export interface Operation<T> extends Promise<T> {
    /**
     * Stops waiting: retries stop, an attached child is cancelled, a gate closes, and no message is
     * consumed. Awaiting a timer, gate or receive afterwards opens it again.
     */
    abandon(): void;
  }

  /** An operation, or a function that makes its calls on the context that it is given. */
  export type Branch<T> = Operation<T> | ((ctx: Context) => Promise<T>);

  export type Winner<B> = {
    [K in keyof B]: { name: K; value: B[K] extends Branch<infer T> ? T : never };
  }[keyof B];

  /** What is left out is the host's default: 5 attempts, from 100 ms apart, doubling to 30 s. */
  export interface Retry {
    maxAttempts?: number;
    backoff?: Duration;
    multiplier?: number;
    maxBackoff?: Duration;
  }

  export interface StepOptions<O = never> {
    /** In a saga: the tool that compensates this step, given its output. */
    undo?: Tool<O> | string;
    /** Names the step in the log, in place of the tool's name. */
    id?: string;
    /** Replaces the whole of the manifest's policy. */
    retry?: Retry;
    /** Limits each attempt. */
    timeout?: Duration;
  }

  export interface ChildOptions {
    /** Names the child `PARENT/ID`, in place of `PARENT/FLOW`. */
    id?: string;
    /** Lets it run on when it is abandoned, or its parent ends or is cancelled. */
    detached?: boolean;
    /** Narrows the tools that it and its descendants may call. */
    grants?: string[];
  }

  export interface GateOptions {
    /** Fails with `loom.timeout` if no answer comes in time. */
    timeout?: Duration;
    /** What the approver is shown. */
    view?: unknown;
    /** A key that an outside system knows, such as a ticket number. */
    correlationKey?: string;
    /** A JSON Schema. The host refuses an answer that does not fit it. */
    answerSchema?: object;
  }

  /** A flow's calls. */
  export interface Context {
    /** Calls a tool. */
    step<I, O>(tool: Tool<I, O>, input: NoInfer<I>, options?: StepOptions<NoInfer<O>>): Operation<O>;
    step<O>(tool: Tool<void, O>): Operation<O>;
    step<O = unknown>(tool: string, input?: unknown, options?: StepOptions<O>): Operation<O>;

    /** Runs a flow with a log of its own. */
    child<I, O>(flow: Flow<I, O>, input: NoInfer<I>, options?: ChildOptions): Operation<O>;
    child<O>(flow: Flow<void, O>): Operation<O>;
    child<O = unknown>(flow: string, input?: unknown, options?: ChildOptions): Operation<O>;

    /** Waits for `loom resume ID NAME`. */
    gate<T = unknown>(name: string, options?: GateOptions): Operation<T>;
    /** Takes the oldest unread message of `topic`, waiting for one if need be. */
    receive<T = unknown>(topic: string): Operation<T>;
    sleep(duration: Duration): Operation<void>;
    sleepUntil(time: Date | number): Operation<void>;

    /** Records `choice`. A replay gives the recorded one, whatever new code chooses. */
    decide<T>(id: string, choice: T, details?: unknown): T;
    /** Appends a domain event. */
    emit(type: string, payload?: unknown): void;
    /** Guards a code change: false while replaying history that was recorded without it. */
    patched(id: string): boolean;
    readonly executionId: string;
    /** Publishes state. The name is `ui` unless given. */
    surface(name?: string): Surface;
    /** Return this to start a successor, with this input, an empty log and the same inbox. */
    continueAsNew(input?: unknown): Continuation;

    /** Waits for the first branch to end, and abandons the others. */
    select<B extends Record<string, Branch<unknown>>>(branches: B): Promise<Winner<B>>;
    /** Abandons `work` and fails with `loom.timeout` if it takes longer than `duration`. */
    timeout<T>(duration: Duration, work: Branch<T>): Promise<T>;
    /**
     * Runs `work` on each item, at most `limit` at a time, and gives the results in order. After a
     * failure nothing new starts, and it is thrown once the work in flight has ended.
     */
    parallel<I, T>(
      limit: number,
      items: Iterable<I>,
      work: (item: I, index: number) => Promise<T>,
    ): Promise<T[]>;
    /** Runs `body`. If it fails or is cancelled, runs its compensators, newest first. */
    saga<T>(body: (ctx: Context) => Promise<T>): Promise<T>;
    /** In a saga, registers a compensator at once. */
    onFailure<I>(tool: Tool<I> | string, input?: NoInfer<I>, options?: StepOptions): void;
  }

  /** State that others read without waking the flow. A path is dot-separated, and `""` is the whole. */
  export interface Surface {
    set(path: string, value: unknown): void;
    merge(path: string, fields: object): void;
    append(path: string, item: unknown): void;
    remove(path: string): void;
    increment(path: string, by?: number | bigint): void;
  }

  /** A tool's calls. Paths are those that its `dirs` give it. */
  export interface ToolContext {
    readonly attempt: Attempt;
    /** Appends a domain event, committed with the step's outcome. */
    emit(type: string, payload?: unknown): void;
    /** Sends provisional text to whoever is watching. It is not journaled. */
    progress(delta: string): void;
    /** Adds to what this attempt has used, for budgets. */
    reportUsage(tokens: number, costUsd: number): void;
    readFile(path: string): Uint8Array;
    writeFile(path: string, contents: string | Uint8Array): void;
    readDir(path: string): string[];
  }

  export interface Attempt {
    readonly executionId: string;
    readonly stepId: string;
    /** Counts from 1. */
    readonly number: number;
    /** The same for every attempt of one step. */
    readonly idempotencyKey: string;
  }

  export type FailureKind = "permanent" | "transient" | "unknown";

  export interface FailureOptions {
    /** Any JSON, for programs. */
    data?: unknown;
    /** How long the host should wait before another attempt. */
    retryAfter?: Duration;
  }

  /** Why a flow, a tool or an operation failed. Anything else thrown is permanent, with the code `error`. */
  export class Failure extends Error {
    /** Another attempt would fail too. */
    static permanent(code: string, message: string, options?: FailureOptions): Failure;
    /** Nothing took effect, and another attempt may succeed. */
    static transient(code: string, message: string, options?: FailureOptions): Failure;
    /** The work may have taken effect. Only a pure or idempotent tool is tried again. */
    static unknown(code: string, message: string, options?: FailureOptions): Failure;
    /** `http.<status>`, of the kind that a `url` tool's failure would be. */
    static fromResponse(response: Response): Failure;

    private constructor();
    /** Stable and machine-readable. Codes that start with `loom.` are the host's. */
    readonly code: string;
    readonly kind: FailureKind;
    readonly data: unknown;
    /** The failure as it was first raised, inside any number of `loom.failed` wrappers. */
    readonly root: Failure;
    /** The compensators that failed while a saga unwound from this failure. */
    readonly failedCompensations: Failure[];
    /** Whether this operation ran out of time. A timeout inside a tool or child does not count. */
    readonly isTimeout: boolean;
    /** Whether this execution was cancelled, as this failure or while unwinding from it. */
    readonly isCancelled: boolean;
  }

  /** `JSON.parse`, but an integer beyond 2^53 - 1 becomes a `BigInt`. */
  export function parseJson(text: string): unknown;

  global {
    namespace NodeJS {
      interface Process {
        /** A tool's secrets. A flow has none. */
        env: ProcessEnv;
      }
      interface ProcessEnv {
        [name: string]: string | undefined;
      }
    }
    var process: NodeJS.Process;
  }
}
