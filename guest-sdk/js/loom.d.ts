/** Write Loom flows and tools in TypeScript or JavaScript. `loom build` supplies this module. */
declare module "loom" {
  /** Milliseconds, or text such as `"500ms"`, `"1h 30m"` or `"3d"`. */
  export type Duration = number | string;

  /** A `Date`, its milliseconds, or ISO text: `"2030-01-31T09:00:00Z"`, or `"2030-01-31"` for midnight UTC. */
  export type Time = Date | number | string;

  /**
   * What a `T` is when it arrives, having been sent as JSON. A `Date` is text, a `bigint` is a
   * `number` if it is small, `undefined` is `null` outside an object, and methods are gone.
   */
  export type Json<T> = unknown extends T
    ? T
    : T extends PlainJson
      ? T
      : T extends bigint
        ? number | bigint
        : T extends undefined
          ? null
          : T extends { toJSON(): infer Written }
            ? Json<Written>
            : T extends readonly unknown[]
              ? { [K in keyof T]: Json<T[K]> }
              : T extends Refused
                ? { "JSON cannot hold": T }
                : T extends object
                  ? { [K in keyof T as FieldName<K, T[K]>]: Field<T[K]> }
                  : T;

  type PlainJson =
    | null
    | boolean
    | number
    | string
    | readonly PlainJson[]
    | { readonly [key: string]: PlainJson | undefined };
  /** Sending one of these throws a `TypeError`. */
  type Refused = Iterable<unknown> | ArrayBuffer | DataView | Promise<unknown> | RegExp | Function | symbol;
  type Field<V> = V extends undefined ? undefined : Json<V>;
  type FieldName<K, V> = K extends symbol
    ? never
    : [V] extends [null | undefined]
      ? K
      : [V] extends [Function | undefined]
        ? never
        : K;

  /** Makes it an error to declare an input as a type that does not arrive, such as a `Date`. */
  type Arrives<I> = [Field<I>] extends [I]
    ? unknown
    : { "the input is sent as JSON, so it arrives as": Json<I> };

  /** A JSON Schema. The second form is what a library's `toJSONSchema` gives. */
  export type JsonSchema =
    | { readonly [keyword: string]: any; "~standard"?: undefined }
    | { $schema?: string };

  /** A schema of zod, ArkType, Valibot or another library that follows standardschema.dev. It makes an `I` into an `O`. */
  export interface StandardSchema<I = unknown, O = I> {
    readonly "~standard": {
      readonly vendor: string;
      readonly types?: { readonly input: I; readonly output: O } | undefined;
      readonly validate: (value: unknown) => Validation | Promise<Validation>;
      /** A schema without this converter is refused, as the host could not check it. */
      readonly jsonSchema: Record<"input" | "output", (options: { target: "draft-2020-12" }) => object>;
    };
  }

  type Validation =
    | { readonly value: unknown; readonly issues?: undefined }
    | { readonly issues: readonly Issue[] };

  interface Issue {
    readonly message: string;
    readonly path?: readonly (PropertyKey | { readonly key: PropertyKey })[] | undefined;
  }

  export interface Details {
    id: string;
    description?: string;
    version?: string;
  }

  /** The id of a flow or tool, alone or with more about it. */
  export type Description = string | (Details & { inputSchema?: JsonSchema; outputSchema?: JsonSchema });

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

  type Defined<I, O> = { flow: Flow<I, O>; tool: Tool<I, O> };

  /** A Standard Schema gives the types. Without one, they are those of `run`. */
  export interface Definer<Role extends "flow" | "tool"> {
    <I, Parsed, Returned, O>(
      description: Details & {
        inputSchema: StandardSchema<I, Parsed>;
        outputSchema: StandardSchema<Returned, O>;
      },
      run: Defined<NoInfer<Parsed>, NoInfer<Returned>>[Role]["run"],
    ): Defined<I, O>[Role];
    <I, Parsed, O = unknown>(
      description: Details & { inputSchema: StandardSchema<I, Parsed>; outputSchema?: JsonSchema },
      run: Defined<NoInfer<Parsed>, O>[Role]["run"],
    ): Defined<I, O>[Role];
    <Returned, O, I = void>(
      description: Details & {
        inputSchema?: JsonSchema;
        outputSchema: StandardSchema<Returned, O>;
      } & NoInfer<Arrives<I>>,
      run: Defined<I, NoInfer<Returned>>[Role]["run"],
    ): Defined<I, O>[Role];
    <I = void, O = unknown>(
      description: Description & NoInfer<Arrives<I>>,
      run: Defined<I, O>[Role]["run"],
    ): Defined<I, O>[Role];
  }

  /** Defines a flow, which may be stopped at any moment and rebuilt from its log. Export it. */
  export const flow: Definer<"flow">;

  /** Defines a tool, which does the real work and has its outcome journaled. Export it. */
  export const tool: Definer<"tool">;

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
    undo?: Tool<Json<O>> | string;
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
    /** An answer that does not fit it is refused, and the gate goes on waiting. */
    answerSchema?: JsonSchema | StandardSchema;
  }

  /** A flow's calls. */
  export interface Context {
    /** Calls a tool. */
    step<I, O>(tool: Tool<I, O>, input: NoInfer<I>, options?: StepOptions<NoInfer<O>>): Operation<Json<O>>;
    step<O>(tool: Tool<void, O>): Operation<Json<O>>;
    step<O = unknown>(tool: string, input?: unknown, options?: StepOptions<O>): Operation<Json<O>>;

    /** Runs a flow with a log of its own. */
    child<I, O>(flow: Flow<I, O>, input: NoInfer<I>, options?: ChildOptions): Operation<Json<O>>;
    child<O>(flow: Flow<void, O>): Operation<Json<O>>;
    child<O = unknown>(flow: string, input?: unknown, options?: ChildOptions): Operation<Json<O>>;

    /** Waits for `loom resume ID NAME`. */
    gate<T>(name: string, options: GateOptions & { answerSchema: StandardSchema<unknown, T> }): Operation<T>;
    gate<T = unknown>(
      name: string,
      options?: GateOptions & { answerSchema?: JsonSchema },
    ): Operation<Json<T>>;
    /** Takes the oldest unread message of `topic`, waiting for one if need be. */
    receive<T = unknown>(topic: string): Operation<Json<T>>;
    sleep(duration: Duration): Operation<void>;
    sleepUntil(time: Time): Operation<void>;

    /** Records `choice`. A replay gives the recorded one, whatever new code chooses. */
    decide<T>(id: string, choice: T, details?: unknown): Json<T>;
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
    /** Runs `body`. If it fails, is cancelled or is abandoned, runs its compensators, newest first. */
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

  /** `JSON.parse`, but an integer beyond 2^53 - 1 becomes a `BigInt`, and a byte order mark is skipped. */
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
