/** The API for Loom flows and tools in TypeScript or JavaScript. `loom build` supplies this module. */
declare module "loom" {
  /** A number of milliseconds, or text such as `"500ms"`, `"1h 30m"` or `"3d"`. */
  export type Duration = number | string;

  /**
   * A point in time: a `Date`, milliseconds since 1970, or ISO text such as `"2030-01-31T09:00:00Z"`.
   * A date alone, such as `"2030-01-31"`, means midnight UTC.
   */
  export type Time = Date | number | string;

  /**
   * The type that a `T` has after it has been sent as JSON.
   *
   * - A `Date` becomes ISO text.
   * - A `bigint` becomes a `number` if it is small enough.
   * - `undefined` becomes `null`, except that an object's field is left out.
   * - An object loses its methods.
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

  /** The values that JSON carries unchanged. */
  type PlainJson =
    | null
    | boolean
    | number
    | string
    | readonly PlainJson[]
    | { readonly [key: string]: PlainJson | undefined };
  /** The values that JSON cannot carry. Sending such a value throws a `TypeError`. */
  type Refused = Iterable<unknown> | ArrayBuffer | DataView | Promise<unknown> | RegExp | Function | symbol;
  /** The type of an object's field after the object has been sent as JSON. */
  type Field<V> = V extends undefined ? undefined : Json<V>;
  /** The key `K`, or `never` if JSON leaves the field out because it is a method or its key is a symbol. */
  type FieldName<K, V> = K extends symbol
    ? never
    : [V] extends [null | undefined]
      ? K
      : [V] extends [Function | undefined]
        ? never
        : K;

  /** Causes a type error if an input is declared with a type that JSON would change, such as `Date`. */
  type Arrives<I> = [Field<I>] extends [I]
    ? unknown
    : { "the input is sent as JSON, so it arrives as": Json<I> };

  /** A JSON Schema, either written by hand or returned by a library's `toJSONSchema`. */
  export type JsonSchema =
    | { readonly [keyword: string]: any; "~standard"?: undefined }
    | { $schema?: string };

  /**
   * A schema from zod, ArkType, Valibot or another library that implements https://standardschema.dev.
   * It accepts an `I` and parses it into an `O`.
   */
  export interface StandardSchema<I = unknown, O = I> {
    readonly "~standard": {
      readonly vendor: string;
      readonly types?: { readonly input: I; readonly output: O } | undefined;
      readonly validate: (value: unknown) => Validation | Promise<Validation>;
      /**
       * Converts the schema to a JSON Schema. Loom requires this, because the host checks only JSON
       * Schemas.
       */
      readonly jsonSchema: Record<"input" | "output", (options: { target: "draft-2020-12" }) => object>;
    };
  }

  type Validation =
    | { readonly value: unknown; readonly issues?: undefined }
    | { readonly issues: readonly Issue[] };

  /** One reason why a value does not fit a Standard Schema. */
  export interface Issue {
    readonly message: string;
    readonly path?: readonly (PropertyKey | { readonly key: PropertyKey })[] | undefined;
  }

  /** The id and metadata of a flow or tool. */
  export interface Details {
    id: string;
    description?: string;
    version?: string;
  }

  /** The first argument of `flow` and `tool`: an id, or an object with the id, metadata and schemas. */
  export type Description = string | (Details & { inputSchema?: JsonSchema; outputSchema?: JsonSchema });

  /** A flow with the input `I` and the output `O`, as `flow` returns it. Pass it to `ctx.child` to run it. */
  export interface Flow<I = void, O = unknown> {
    readonly role: "flow";
    readonly id: string;
    readonly run: (ctx: Context, input: I) => Promise<O | Continuation> | O | Continuation;
  }

  /** A tool with the input `I` and the output `O`, as `tool` returns it. Pass it to `ctx.step` to call it. */
  export interface Tool<I = void, O = unknown> {
    readonly role: "tool";
    readonly id: string;
    readonly run: (ctx: ToolContext, input: I) => Promise<O> | O;
  }

  /** Either kind of schema. */
  export type Schema = JsonSchema | StandardSchema;

  /** The schemas of one request or query. */
  export interface Signature {
    /** The schema of the payload. Loom refuses a payload that does not match. */
    inputSchema?: Schema;
    /** The schema of the reply. Clients are generated from it, and a Standard Schema also parses the reply. */
    outputSchema?: Schema;
  }

  /** What a flow says about the requests and the messages that it takes. */
  export interface Declarations<Requests, Topics> {
    /** The schemas of each request, by name. The flow must still register each handler with `ctx.handle`. */
    requests?: Requests;
    /** The schema of each topic's messages. Loom refuses a message that does not match. */
    topics?: Topics;
  }

  type RequestTable = Record<string, Signature>;
  type TopicTable = Record<string, Schema>;
  /** The type that `S` accepts if it is a Standard Schema, and otherwise `Else`. */
  type Accepted<S, Else> = S extends StandardSchema<infer I, any> ? I : Else;
  /** The type that `S` parses a value into if it is a Standard Schema, and otherwise `Else`. */
  type Parsed<S, Else> = S extends StandardSchema<any, infer O> ? O : Else;
  type InputSchemaOf<S> = S extends { inputSchema: infer Schema } ? Schema : undefined;
  type OutputSchemaOf<S> = S extends { outputSchema: infer Schema } ? Schema : undefined;
  type Awaitable<T> = T | Promise<T>;

  type Defined<I, O> = { flow: Flow<I, O>; tool: Tool<I, O> };
  /** Only a flow has declarations. */
  type Declared<R, T> = { flow: Declarations<R, T>; tool: unknown };
  type Body<I, O, R, T> = {
    flow: (
      ctx: [keyof R | keyof T] extends [never] ? Context : DeclaredContext<R, T>,
      input: I,
    ) => Promise<O | Continuation> | O | Continuation;
    tool: Tool<I, O>["run"];
  };

  /**
   * The type of the functions `flow` and `tool`. The input and output types come from the Standard
   * Schemas, where those are given, and otherwise from the signature of `run`.
   */
  export interface Definer<Role extends "flow" | "tool"> {
    <I, Parsed, Returned, O, R extends RequestTable = {}, T extends TopicTable = {}>(
      description: Details & {
        inputSchema: StandardSchema<I, Parsed>;
        outputSchema: StandardSchema<Returned, O>;
      } & Declared<R, T>[Role],
      run: Body<NoInfer<Parsed>, NoInfer<Returned>, R, T>[Role],
    ): Defined<I, O>[Role];
    <I, Parsed, O = unknown, R extends RequestTable = {}, T extends TopicTable = {}>(
      description: Details & { inputSchema: StandardSchema<I, Parsed>; outputSchema?: JsonSchema } & Declared<
          R,
          T
        >[Role],
      run: Body<NoInfer<Parsed>, O, R, T>[Role],
    ): Defined<I, O>[Role];
    <Returned, O, I = void, R extends RequestTable = {}, T extends TopicTable = {}>(
      description: Details & {
        inputSchema?: JsonSchema;
        outputSchema: StandardSchema<Returned, O>;
      } & Declared<R, T>[Role] &
        NoInfer<Arrives<I>>,
      run: Body<I, NoInfer<Returned>, R, T>[Role],
    ): Defined<I, O>[Role];
    <I = void, O = unknown, R extends RequestTable = {}, T extends TopicTable = {}>(
      description: (string | (Exclude<Description, string> & Declared<R, T>[Role])) & NoInfer<Arrives<I>>,
      run: Body<I, O, R, T>[Role],
    ): Defined<I, O>[Role];
  }

  /**
   * Defines a flow. A flow decides what happens, and calls tools to do the work. Loom may stop a flow at
   * any moment, and later rebuilds its state by replaying its log.
   *
   * Export the result, so that Loom can find it.
   *
   * @example
   * export const hello = flow("hello", async (ctx, name: string) => await ctx.step(greet, name));
   */
  export const flow: Definer<"flow">;

  /**
   * Defines a tool. A tool does the real work, such as an HTTP request. Loom records its outcome in the
   * log of the flow that called it.
   *
   * Export the result, so that Loom can find it.
   *
   * @example
   * export const greet = tool("greet", (ctx, name: string) => `Hello, ${name}!`);
   */
  export const tool: Definer<"tool">;

  /** The first argument of an entity's handler. `handle`, `finishRequests` and `continueAsNew` throw in an entity. */
  export interface EntityContext extends Context {
    /** The key of the entity that handles the request. */
    readonly key: string;
  }

  /**
   * An entity's handlers, whose first parameters are `Before`, or its queries. Each is a function, or an object
   * with schemas and the function `run`. `Inputs` maps each name to its `inputSchema`.
   */
  type Methods<Before extends unknown[], Inputs> = {
    [Name in keyof Inputs]:
      | ((...parameters: [...Before, payload: any]) => unknown)
      | {
          inputSchema?: Inputs[Name] & Schema;
          outputSchema?: Schema;
          run: (...parameters: [...Before, payload: Parsed<NoInfer<Inputs[Name]>, any>]) => unknown;
        };
  };

  /** The function of a handler or a query. */
  type RunOf<M> = M extends { run: infer Run } ? Run : M;
  /** The parameters of a handler or a query after the first `Skipped`. They are its payload, if it has one. */
  type PayloadOf<M, Skipped extends unknown[]> =
    RunOf<M> extends (...parameters: [...Skipped, ...infer Rest]) => unknown ? Rest : [];
  /** The method through which a flow calls a handler or a query. */
  type Caller<M, Skipped extends unknown[]> = (
    ...parameters: InputSchemaOf<M> extends StandardSchema<infer I, any>
      ? [payload: I, options?: CallOptions]
      : PayloadOf<M, Skipped> extends []
        ? [payload?: undefined, options?: CallOptions]
        : [] extends PayloadOf<M, Skipped>
          ? [payload?: PayloadOf<M, Skipped>[0], options?: CallOptions]
          : [payload: PayloadOf<M, Skipped>[0], options?: CallOptions]
  ) => Operation<Json<Parsed<OutputSchemaOf<M>, ReturnedBy<M>>>>;
  type ReturnedBy<M> = RunOf<M> extends (...parameters: any) => infer O ? Awaited<O> : never;

  /** Causes a type error if a payload cannot arrive as JSON, or if an output does not fit its schema. */
  type Consistent<Table, Skipped extends unknown[]> = {
    [Name in keyof Table]: (InputSchemaOf<Table[Name]> extends StandardSchema<any, any>
      ? unknown
      : PayloadOf<Table[Name], Skipped> extends []
        ? unknown
        : Arrives<PayloadOf<Table[Name], Skipped>[0]>) &
      ([ReturnedBy<Table[Name]>] extends [Accepted<OutputSchemaOf<Table[Name]>, unknown>]
        ? unknown
        : { "the output must fit": Accepted<OutputSchemaOf<Table[Name]>, unknown> });
  };

  /** An entity, as `entity` returns it. Pass it to `ctx.entity`, which returns a `Proxy`. */
  export interface Entity<Proxy = UntypedEntity> {
    readonly role: "flow";
    readonly id: string;
    /** This field exists only in the types. */
    readonly "~proxy"?: Proxy;
  }

  /** The proxy of an entity that is known only by its name. */
  export type UntypedEntity = Record<
    string,
    (payload?: unknown, options?: CallOptions) => Operation<unknown>
  >;

  type EntityOf<H, Q> = Entity<
    { [Name in keyof H]: Caller<H[Name], [any, any]> } & { [Name in keyof Q]: Caller<Q[Name], [any]> }
  >;

  interface EntityMethods<S, H, HandlerInputs, Q, QueryInputs> {
    /**
     * Each handler takes a context, the state and a payload. It changes the state in place, and may await
     * operations. If it fails, the state stays as it was.
     */
    handlers: H & Methods<[ctx: EntityContext, state: S], HandlerInputs> & NoInfer<Consistent<H, [any, any]>>;
    /** Each query takes the committed state and a payload. It does not wait for a running handler. */
    queries?: Q & Methods<[state: Readonly<S>], QueryInputs> & NoInfer<Consistent<Q, [any]>>;
  }

  /**
   * Defines an entity: state with a key, whose handlers run one at a time.
   *
   * `initial` must be a plain object. If the stored state lacks one of its fields, that field gets its initial value.
   *
   * Export the result, so that Loom can find it.
   *
   * @example
   * export const counter = entity("counter", {
   *   initial: { n: 0 },
   *   handlers: { add: (ctx, state, by: number) => (state.n += by) },
   *   queries: { get: (state) => state.n },
   * });
   */
  export function entity<
    S extends object,
    H,
    HandlerInputs,
    Q = {},
    QueryInputs = {},
    StateSchema extends Schema | undefined = undefined,
  >(
    description: string | Details,
    definition: {
      initial: S & NoInfer<StateSchema extends StandardSchema<infer I, any> ? I : Arrives<S>>;
      /** A Standard Schema parses the state before each request, and checks each new state. */
      stateSchema?: StateSchema;
    } & EntityMethods<NoInfer<Parsed<StateSchema, S>>, H, HandlerInputs, Q, QueryInputs>,
  ): EntityOf<H, Q>;

  /** An event of an execution's log, as a projection's handler gets it. */
  export interface ProjectionEvent<Payload = any> {
    /** The type that the flow emitted, or a kernel event's type such as `STEP_COMPLETED`. */
    readonly type: string;
    /** Each sensitive field holds the text `"[masked]"`. */
    readonly payload: Payload;
    /** The event's position in its log. */
    readonly sequence: number;
    /** When the event was recorded, in milliseconds since 1970. */
    readonly timestamp: number;
    readonly executionId: string;
    readonly flow: string;
    /** The id of the step or the gate that a kernel event belongs to. */
    readonly id?: string;
  }

  /** An event for `Projection.fold`, which fills in the fields that you leave out. */
  export type SampleEvent = Pick<ProjectionEvent, "type"> & Partial<ProjectionEvent<unknown>>;

  /** A projection whose state is an `S`, as `projection` returns it. */
  export interface Projection<S = unknown> {
    readonly id: string;
    /** Folds `events` as Loom would, for a unit test. It starts from `state`, or else from the initial state. */
    fold(events: Iterable<SampleEvent>, state?: S): S;
  }

  /**
   * Defines a projection, which folds the events of each execution into a state that Loom can query.
   *
   * Export the result, so that Loom can find it.
   *
   * @example
   * export const paid = projection("paid", {
   *   initial: { cents: 0 },
   *   on: { PAID: (state, event) => ({ cents: state.cents + event.payload.cents }) },
   * });
   */
  export function projection<S>(
    id: string,
    definition: {
      /** Loom rebuilds the projection when this changes. Without it, any change to the module does that. */
      version?: string;
      /** The state of an execution before its first event. */
      initial: S & NoInfer<Arrives<S>>;
      /** The handler of each type of event. It returns the next state, and may use only its arguments. */
      on: Record<string, (state: NoInfer<S>, event: ProjectionEvent) => NoInfer<S>>;
    },
  ): Projection<S>;

  /** The result of `ctx.continueAsNew`. The flow must return it. */
  export interface Continuation {
    readonly continuation: unique symbol;
  }

  /** A step, call, child, gate, receive, timer or `until`. It starts when it is created, and is a promise of its result. */
  export interface Operation<T> extends Promise<T> {
    /**
     * Stops waiting for the operation.
     *
     * - A step is not retried, though an attempt that is running may still take effect.
     * - A child is cancelled, unless it is detached.
     * - A gate closes, a timer stops, and a receive consumes no message. Awaiting any of these three, or an
     *   `until`, afterwards opens it again.
     */
    abandon(): void;
  }

  /**
   * Work that `ctx.select` or `ctx.timeout` can abandon: an operation, or a function such as
   * `(ctx) => work(ctx)`. The function must make its calls on the context that it receives.
   */
  export type Branch<T> = Operation<T> | ((ctx: Context) => Promise<T>);

  /** The result of `ctx.select`: the name of the branch that finished first, and that branch's value. */
  export type Winner<B> = {
    [K in keyof B]: { name: K; value: B[K] extends Branch<infer T> ? T : never };
  }[keyof B];

  /** A step's retry policy. A field that is left out takes the host's default. */
  export interface Retry {
    /** The most attempts to make, including the first. The default is 5. */
    maxAttempts?: number;
    /** The delay before the first retry. The default is 100 ms. */
    backoff?: Duration;
    /** The factor by which each later delay grows. The default is 2. */
    multiplier?: number;
    /** The longest delay. The default is 30 s, or `backoff` if that is longer. */
    maxBackoff?: Duration;
  }

  /** The options of `ctx.step`. */
  export interface StepOptions<O = never> {
    /** The tool that compensates for this step. It receives the step's output. Allowed only in a saga. */
    undo?: Tool<Json<O>> | string;
    /** The step's name in the log. The default is the tool's name. */
    id?: string;
    /** The retry policy for this step. It replaces the manifest's whole policy, and is not merged with it. */
    retry?: Retry;
    /** The time limit for each attempt. */
    timeout?: Duration;
  }

  /** The options of `ctx.child`. */
  export interface ChildOptions {
    /** The last part of the child's execution id, `PARENT/ID`. The default is the flow's name. */
    id?: string;
    /** If true, the child keeps running when it is abandoned, and when its parent ends or is cancelled. */
    detached?: boolean;
    /** Restricts the child and its descendants to these tools. */
    grants?: string[];
  }

  /** The options of `ctx.gate`. */
  export interface GateOptions {
    /** How long to wait for an answer. After that, the gate fails with `loom.timeout`. */
    timeout?: Duration;
    /** Any JSON value to show to the person who answers. */
    view?: unknown;
    /** A key by which an outside system can answer the gate, such as a ticket number. */
    correlationKey?: string;
    /** The schema for the answer. Loom refuses an answer that does not match, and the gate keeps waiting. */
    answerSchema?: JsonSchema | StandardSchema;
  }

  /** The options of `ctx.call`, and of each method of `ctx.entity`. */
  export interface CallOptions {
    /** The step's name in the log. The default is `loom.call`. */
    id?: string;
  }

  /** The options of `ctx.publish`. */
  export interface PublishOptions {
    /** The event's id. Each subscriber starts once for each id. By default, each call publishes a new event. */
    id?: string;
    /** The subject of the executions that the event starts. */
    subject?: string;
  }

  /** The result of `ctx.publish`. */
  export interface Published {
    /** The id of each subscriber's execution. */
    executions: string[];
  }

  /** Named values by which `loom ls --attribute` finds an execution. `null` removes an attribute. */
  export type Attributes = Record<string, string | number | bigint | boolean | null | undefined>;

  /** The context of a flow that declares the requests `R` and the topics `T`. Their schemas give it its types. */
  export interface DeclaredContext<R, T> extends Omit<Context, "handle" | "receive"> {
    /** Registers a handler with its own schema, which replaces any `inputSchema` that the flow declares. */
    handle<I>(
      name: string,
      handler: (payload: NoInfer<I>) => unknown,
      options: { schema: StandardSchema<any, I> },
    ): void;
    /** Registers the handler of the requests called `name`. See `Context.handle`. */
    handle<Name extends string, I = unknown>(
      name: Name,
      handler: Name extends keyof R
        ? (
            payload: Parsed<InputSchemaOf<R[Name]>, any>,
          ) => Awaitable<Accepted<OutputSchemaOf<R[Name]>, unknown>>
        : (payload: I) => unknown,
      options?: { schema?: JsonSchema },
    ): void;
    /** Takes the oldest unread message on a declared topic, as the topic's schema has parsed it. */
    receive<Topic extends keyof T & string>(topic: Topic): Operation<Parsed<T[Topic], unknown>>;
    /** Takes the oldest unread message on `topic`. The type `M` is not checked at run time. */
    receive<M = unknown>(topic: string): Operation<Json<M>>;
  }

  /** The first argument of a flow. The flow uses it to call tools, to wait and to write to its log. */
  export interface Context {
    /** Calls a tool, and resolves to its output. */
    step<I, O>(tool: Tool<I, O>, input: NoInfer<I>, options?: StepOptions<NoInfer<O>>): Operation<Json<O>>;
    /** Calls a tool that takes no input, and resolves to its output. */
    step<O>(tool: Tool<void, O>): Operation<Json<O>>;
    /** Calls a tool by its name in the manifest, and resolves to its output. */
    step<O = unknown>(tool: string, input?: unknown, options?: StepOptions<O>): Operation<Json<O>>;

    /** Runs a flow as a child execution, which has its own log. Resolves to the child's output. */
    child<I, O>(flow: Flow<I, O>, input: NoInfer<I>, options?: ChildOptions): Operation<Json<O>>;
    /** Runs a flow that takes no input as a child execution. Resolves to the child's output. */
    child<O>(flow: Flow<void, O>): Operation<Json<O>>;
    /** Runs a flow as a child execution, by its name in the manifest. Resolves to the child's output. */
    child<O = unknown>(flow: string, input?: unknown, options?: ChildOptions): Operation<Json<O>>;

    /**
     * Waits for an answer from outside, such as `loom resume ID NAME`. Resolves to the answer as
     * `answerSchema` has parsed it.
     */
    gate<T>(name: string, options: GateOptions & { answerSchema: StandardSchema<unknown, T> }): Operation<T>;
    /**
     * Waits for an answer from outside, such as `loom resume ID NAME`, and resolves to it. The type `T`
     * is not checked at run time. To have the answer checked, give an `answerSchema`.
     */
    gate<T = unknown>(
      name: string,
      options?: GateOptions & { answerSchema?: JsonSchema },
    ): Operation<Json<T>>;
    /** Takes the oldest unread message on `topic` from the inbox. Waits if there is no such message yet. */
    receive<T = unknown>(topic: string): Operation<Json<T>>;
    /**
     * Waits until `condition` returns true. Loom calls it again whenever the flow has run, so it must only read the
     * flow's variables. For a time limit, pass the result to `ctx.timeout`.
     */
    until(condition: () => unknown): Operation<void>;
    /** Waits for `duration`. The timer is durable, so it survives a restart. */
    sleep(duration: Duration): Operation<void>;
    /** Waits until `time`, on a durable timer. If that time has passed, the wait ends at once. */
    sleepUntil(time: Time): Operation<void>;

    /** Registers a handler that receives each payload as `schema` has parsed it. */
    handle<I>(
      name: string,
      handler: (payload: NoInfer<I>) => unknown,
      options: { schema: StandardSchema<any, I> },
    ): void;
    /**
     * Registers the handler of the requests called `name`, in place of any earlier handler. The caller gets what the
     * handler returns or throws. Handlers start in the order in which their requests arrive, and run concurrently.
     *
     * The type `I` is not checked at run time. To have payloads checked, give a `schema`.
     */
    handle<I = unknown>(
      name: string,
      handler: ((payload: I) => unknown) & NoInfer<Arrives<I>>,
      options?: { schema?: JsonSchema },
    ): void;
    /**
     * Stops taking requests, and waits for the running handlers. Every flow does this when it ends. Call it first
     * if the flow's output, or its successor's input, is computed from variables that those handlers change.
     */
    finishRequests(): Promise<void>;
    /** Sends a request to another execution, and resolves to the reply. The flow's `tools` must list `loom.call`. */
    call<O = unknown>(
      executionId: string,
      name: string,
      payload?: unknown,
      options?: CallOptions,
    ): Operation<Json<O>>;
    /**
     * Returns a proxy for the entity with this key. Each method calls the handler or the query of that name. The
     * flow's `tools` must list `loom.call`.
     */
    entity<Proxy = UntypedEntity>(entity: Entity<Proxy> | string, key: string): Proxy;
    /** Publishes an event, which starts each flow that subscribes. The flow's `tools` must list `loom.publish`. */
    publish(type: string, payload?: unknown, options?: PublishOptions): Operation<Published>;

    /**
     * Records `choice` and `details` in the log, and returns `choice`. A replay returns the recorded
     * choice, even if newer code would choose differently.
     */
    decide<T>(id: string, choice: T, details?: unknown): Json<T>;
    /** Appends a domain event to the log. */
    emit(type: string, payload?: unknown): void;
    /** Sets attributes of this execution, and leaves its other attributes as they are. */
    setAttributes(attributes: Attributes): void;
    /**
     * Guards a change to the flow's code. Returns false while replaying history that was recorded before
     * this call was added, and true otherwise.
     */
    patched(id: string): boolean;
    /** The id of this execution. */
    readonly executionId: string;
    /**
     * Returns the surface called `name`, through which the flow publishes state. The default name is `ui`.
     */
    surface(name?: string): Surface;
    /**
     * Return the result of this call to end this execution and start a successor. The successor gets
     * `input`, an empty log and the same inbox.
     */
    continueAsNew(input?: unknown): Continuation;

    /** Waits for the first branch to succeed or fail, and abandons the others. */
    select<B extends Record<string, Branch<unknown>>>(branches: B): Promise<Winner<B>>;
    /** Waits for `work`. If it takes longer than `duration`, abandons it and fails with `loom.timeout`. */
    timeout<T>(duration: Duration, work: Branch<T>): Promise<T>;
    /**
     * Calls `work` for each item, at most `limit` at a time. Resolves to the results in the order of `items`.
     *
     * After a failure, no more items are started. The first failure is thrown once the calls that are
     * already running have ended.
     */
    parallel<I, T>(
      limit: number,
      items: Iterable<I>,
      work: (item: I, index: number) => Promise<T>,
    ): Promise<T[]>;
    /**
     * Runs `body` as a saga. If the body fails, is cancelled or is abandoned, Loom runs the saga's
     * compensators, newest first.
     *
     * The body must make its calls on the context that it receives. It registers a compensator with a
     * step's `undo` option, or with `ctx.onFailure`.
     */
    saga<T>(body: (ctx: Context) => Promise<T>): Promise<T>;
    /** Registers a call of `tool` as a compensator, without waiting for a step. Allowed only in a saga. */
    onFailure<I>(tool: Tool<I> | string, input?: NoInfer<I>, options?: StepOptions): void;
  }

  /**
   * JSON state that a flow publishes. Others can read it without waking the flow.
   *
   * A path is a list of keys or array indexes separated by dots. The path `""` means the whole state.
   */
  export interface Surface {
    /** Puts `value` at `path`. */
    set(path: string, value: unknown): void;
    /** Adds `fields` to the object at `path`, one level deep. */
    merge(path: string, fields: object): void;
    /** Adds `item` to the end of the array at `path`. */
    append(path: string, item: unknown): void;
    /** Removes the field or the array item at `path`. */
    remove(path: string): void;
    /** Adds `by` to the number at `path`. The default is 1. */
    increment(path: string, by?: number | bigint): void;
  }

  /** The first argument of a tool. */
  export interface ToolContext {
    /** The attempt that is running. */
    readonly attempt: Attempt;
    /**
     * Aborts when the execution is being cancelled. Pass it to `fetch`, or listen to it. An `interruptible` tool
     * that has read this property gets five seconds to clean up.
     */
    readonly signal: AbortSignal;
    /** Appends a domain event to the log. The event is committed together with the step's outcome. */
    emit(type: string, payload?: unknown): void;
    /** Sends provisional text, such as a model's tokens, to anyone who is watching. It is not recorded. */
    progress(delta: string): void;
    /** Adds to the tokens and the cost that this attempt has used, which count against budgets. */
    reportUsage(tokens: number, costUsd: number): void;
    /** Reads a file. The path must be inside one of the tool's `dirs` in the manifest. */
    readFile(path: string): Uint8Array;
    /** Creates or replaces a file. The path must be inside one of the tool's writable `dirs`. */
    writeFile(path: string, contents: string | Uint8Array): void;
    /** Returns the sorted names in a folder. The path must be inside one of the tool's `dirs`. */
    readDir(path: string): string[];
  }

  /** One attempt at a step. */
  export interface Attempt {
    readonly executionId: string;
    readonly stepId: string;
    /** Which attempt this is. The first is 1. */
    readonly number: number;
    /** A key that is the same for every attempt of one step. */
    readonly idempotencyKey: string;
  }

  /** Tells the host whether to retry. See `Failure.permanent`, `Failure.transient` and `Failure.unknown`. */
  export type FailureKind = "permanent" | "transient" | "unknown";

  /** The options for creating a `Failure`. */
  export interface FailureOptions {
    /** Any JSON value, for the code that handles the failure. */
    data?: unknown;
    /** How long the host should wait before the next attempt. */
    retryAfter?: Duration;
  }

  /**
   * The reason why a flow, a tool or an operation failed. Operations reject with a `Failure`, and a tool
   * throws a `Failure` to tell the host whether to retry.
   *
   * Any other thrown value becomes a failure with the code `error`. That failure is permanent, unless a
   * tool has already sent a request that took effect. Its kind is then `unknown`.
   */
  export class Failure extends Error {
    /** Creates a failure that is not retried, because another attempt would fail too. */
    static permanent(code: string, message: string, options?: FailureOptions): Failure;
    /** Creates a failure for work that did not take effect. Another attempt may succeed. */
    static transient(code: string, message: string, options?: FailureOptions): Failure;
    /** Creates a failure for work that may have taken effect. Only a pure or idempotent tool is retried. */
    static unknown(code: string, message: string, options?: FailureOptions): Failure;
    /**
     * Creates the failure for an HTTP response that is not `ok`. Its code is `http.<status>`, and its
     * kind is the same as for a `url` tool that got this response.
     */
    static fromResponse(response: Response): Failure;

    private constructor();
    /** A stable, machine-readable code. Codes that start with `loom.` come from the host. */
    readonly code: string;
    readonly kind: FailureKind;
    /** The JSON value that came with the failure, if any. */
    readonly data: unknown;
    /** The original failure, unwrapped from any `loom.failed` failures around it. */
    readonly root: Failure;
    /** The failures of the compensators that a saga ran because of this failure. */
    readonly failedCompensations: Failure[];
    /** True if this operation itself ran out of time. A timeout inside a tool or a child does not count. */
    readonly isTimeout: boolean;
    /**
     * True if this execution was cancelled. Either this failure is the cancellation, or the cancellation
     * arrived while the flow was unwinding from this failure.
     */
    readonly isCancelled: boolean;
  }

  /**
   * Works like `JSON.parse`, with two differences. An integer beyond 2^53 - 1 becomes a `BigInt` instead
   * of being rounded, and a leading byte order mark is skipped.
   */
  export function parseJson(text: string): unknown;

  global {
    namespace NodeJS {
      interface Process {
        /** In a tool, this holds the tool's secrets. In a flow, it is empty. */
        env: ProcessEnv;
      }
      interface ProcessEnv {
        [name: string]: string | undefined;
      }
    }
    var process: NodeJS.Process;
  }
}
