// The client: where every call to a Loom server begins.

import type {
  ApiShape,
  Arguments,
  EntityOf,
  EntityReference,
  FlowOf,
  FlowReference,
  FlowShape,
  InputOf,
  OutputOf,
  UntypedApi,
} from "./api.ts";
import {
  CALL_OPTIONS,
  type CallOptions,
  type ClientOptions,
  Connection,
  get,
  type Limit,
  post,
} from "./connection.ts";
import { hasCode, LoomError, withIds } from "./errors.ts";
import { Execution, SEND_OPTIONS, type SendOptions } from "./execution.ts";
import { copyJson, stringifyJson } from "./json.ts";
import { checkOptions, nameOf, segment } from "./options.ts";
import { Projections } from "./projections.ts";
import type {
  Attributes,
  Progress,
  Published,
  Receipt,
  Reply,
  ScopedToken,
  Status,
  Summary,
  WaitReason,
} from "./responses.ts";
import { Schedules } from "./schedules.ts";
import { Tasks } from "./tasks.ts";
import { Tenants } from "./tenants.ts";
import { type Duration, span, type Time } from "./time.ts";
import { Views } from "./views.ts";
import { awaitReply, awaitResult, executionPath, readProgress, sendRequest } from "./waiting.ts";

type Payload<T> = null extends T ? { payload?: T } : undefined extends T ? { payload?: T } : { payload: T };

/** A message that is stored together with a start. */
export type FirstMessage<F extends FlowShape> = {
  [Topic in keyof F["topics"] & string]: { topic: Topic; id?: string | undefined } & Payload<
    F["topics"][Topic]
  >;
}[keyof F["topics"] & string];

/** A request that is stored together with a start. */
export type FirstRequest<Name, Input> = { name: Name; id?: string | undefined } & Payload<Input>;

export interface StartOptions extends CallOptions {
  /** The execution's id. If it exists, the start joins that execution. The default is random. */
  id?: string | undefined;
  attributes?: Attributes | undefined;
  /** The data subject whose data the execution holds. */
  subject?: string | undefined;
  /** The time before which the execution does not begin. */
  at?: Time | undefined;
  /** How long the execution waits before it begins. */
  after?: Duration | undefined;
  priority?: number | undefined;
  /** What to do if an execution with this id has ended. The default is `join`. */
  ifEnded?: "join" | "anew" | undefined;
}

export interface StartWithMessage<F extends FlowShape> extends StartOptions {
  /** A message for the execution, whether the start creates it or joins it. */
  message?: FirstMessage<F> | undefined;
}

export interface PublishOptions extends SendOptions {
  /** The data subject of the executions that the event starts. */
  subject?: string | undefined;
}

/** Executions must match every field that is given. */
export interface ListFilter {
  flow?: string | undefined;
  status?: Status | undefined;
  attributes?: Attributes | undefined;
  idPrefix?: string | undefined;
  /** Only the executions that started at or after this time. */
  since?: Time | undefined;
  /** Only the executions that started before this time. */
  until?: Time | undefined;
  subject?: string | undefined;
  waitingOn?: string | undefined;
  reason?: WaitReason | undefined;
  code?: string | undefined;
  step?: string | undefined;
  /** How many executions one call fetches. The default is 100, and the maximum is 1,000. */
  pageSize?: number | undefined;
}

/** The actions that a scoped token can have. */
export type ScopedAction = "watch" | "send" | "call" | "answer" | "cancel";

/** What a scoped token may do, and to which execution or entity. It also reaches the descendants. */
export type TokenSpec<Api extends ApiShape = UntypedApi> = {
  allow: readonly ScopedAction[];
  /** The only gates, handlers, queries and topics that the token may name. The default is all of them. */
  only?: readonly string[] | undefined;
  /** How long the token lasts. The default is one hour. */
  expires?: Duration | undefined;
  /** Who will hold the token. The log records this with what they do. */
  for?: string | undefined;
} & (
  | { execution: string; entity?: undefined }
  | { entity: { flow: EntityReference<Api>; key: string }; execution?: undefined }
);

/** An entity's handlers and queries, as methods. */
export type EntityProxy<Handlers> = {
  readonly [Name in keyof Handlers]: (
    ...rest: Arguments<InputOf<Handlers[Name]>, SendOptions>
  ) => Promise<OutputOf<Handlers[Name]>>;
};

type Named = string | { readonly id: string };
type Started = Progress & { reply?: Reply };

const START_OPTIONS = [
  "id",
  "attributes",
  "subject",
  "at",
  "after",
  "priority",
  "ifEnded",
  ...CALL_OPTIONS,
] as const;

/**
 * A client for one Loom server. `loom client --lang ts` writes the `Api` of a project. A method that takes a
 * flow's name also takes its definition, and then gets its types from that.
 */
export class Client<Api extends ApiShape = UntypedApi> {
  readonly schedules: Schedules<Api>;
  readonly tasks: Tasks;
  readonly projections: Projections;
  readonly views: Views;
  readonly tenants: Tenants;
  /** @internal */
  readonly connection: Connection;

  constructor(options?: ClientOptions);
  /** @internal */
  constructor(connection: Connection);
  constructor(options: ClientOptions | Connection = {}) {
    this.connection = options instanceof Connection ? options : new Connection(options);
    this.schedules = new Schedules(this.connection);
    this.tasks = new Tasks(this.connection);
    this.projections = new Projections(this.connection);
    this.views = new Views(this.connection);
    this.tenants = new Tenants(this.connection);
  }

  /** Starts an execution, or joins the one with this id. It returns once the start is on disk. */
  start<Flow extends FlowReference<Api>>(
    flow: Flow,
    ...rest: Arguments<FlowOf<Api, Flow>["input"], StartWithMessage<FlowOf<Api, Flow>>>
  ): Promise<Execution<FlowOf<Api, Flow>>>;
  async start(flow: Named, input?: unknown, options: StartWithMessage<any> = {}): Promise<unknown> {
    const start = this.#prepareWithMessage("start", flow, input, options);
    const started = await start.send({}, 0, this.connection.limit(options));
    return new Execution(this.connection, started.executionId, started.joined);
  }

  /** Starts or joins an execution, and waits for its output as `Execution.result` does. */
  run<Flow extends FlowReference<Api>>(
    flow: Flow,
    ...rest: Arguments<FlowOf<Api, Flow>["input"], StartWithMessage<FlowOf<Api, Flow>>>
  ): Promise<FlowOf<Api, Flow>["output"]>;
  async run(flow: Named, input?: unknown, options: StartWithMessage<any> = {}): Promise<unknown> {
    const connection = this.connection;
    const start = this.#prepareWithMessage("run", flow, input, options);
    const limit = connection.limit(options, Infinity);
    let executionId: string | undefined;
    let mayRead = true;
    const ask = async (waitMs: number, limitOfPoll: Limit): Promise<Progress> => {
      if (executionId !== undefined && mayRead) {
        try {
          return await readProgress(connection, executionId, limitOfPoll, waitMs);
        } catch (error) {
          // A token without `read` gets the result by joining its own execution.
          if (!hasCode(error, "forbidden") || options.ifEnded === "anew") throw error;
          mayRead = false;
        }
      }
      const progress = await start.send({ wait: `${waitMs}ms` }, waitMs, limitOfPoll);
      executionId = progress.executionId;
      return progress;
    };
    // A start that must not be repeated does not wait, so that a restart of the server cannot interrupt it.
    if (options.ifEnded === "anew") {
      executionId = (await start.send({}, 0, connection.limitOfPoll(limit, 0))).executionId;
    }
    try {
      return await withIds({ executionId: executionId ?? start.id }, awaitResult(connection, limit, ask));
    } catch (error) {
      // The start is stored, even if the call that failed only read.
      if (error instanceof LoomError && executionId !== undefined) error.mayHaveTakenEffect = true;
      throw error;
    }
  }

  /** Starts or joins an execution and sends it a request, in one transaction. It waits for the reply. */
  startWithRequest<
    Flow extends FlowReference<Api>,
    Name extends keyof FlowOf<Api, Flow>["requests"] & string,
  >(
    flow: Flow,
    input: FlowOf<Api, Flow>["input"],
    request: FirstRequest<Name, InputOf<FlowOf<Api, Flow>["requests"][Name]>>,
    options?: StartOptions,
  ): Promise<{
    execution: Execution<FlowOf<Api, Flow>>;
    reply: OutputOf<FlowOf<Api, Flow>["requests"][Name]>;
  }>;
  async startWithRequest(
    flow: Named,
    input: unknown,
    request: FirstRequest<string, unknown>,
    options: StartOptions = {},
  ): Promise<unknown> {
    checkOptions("startWithRequest", options, START_OPTIONS);
    checkOptions("the first request", request, ["name", "payload", "id"]);
    const connection = this.connection;
    const start = this.#prepare(flow, input, options, {});
    const { name, id: requestId = crypto.randomUUID() } = request;
    // A repeat must not see changes that the caller makes to the payload.
    const payload = copyJson(request.payload);
    let execution: Execution | undefined;
    const ask = async (waitMs: number, limit: Limit): Promise<Reply> => {
      const fields = { name, payload, requestId, wait: `${waitMs}ms` };
      if (execution) {
        return await connection.call(
          { ...post(`${executionPath(execution.id)}/requests`, fields), waitMs },
          limit,
        );
      }
      const started = await start.send({ request: fields }, waitMs, limit);
      execution ??= new Execution(connection, started.executionId, started.joined);
      if (!started.reply) throw new LoomError("bad-response", "the response to the start has no reply");
      return started.reply;
    };
    const replied = awaitReply(connection, requestId, connection.limit(options), ask);
    const reply = await withIds({ executionId: start.id }, replied);
    return { execution, reply };
  }

  /** Returns a handle to an execution, without calling the server. `flow` only gives the handle its types. */
  execution(id: string): Execution;
  execution<Flow extends FlowReference<Api>>(id: string, flow: Flow): Execution<FlowOf<Api, Flow>>;
  execution(id: string): unknown {
    return new Execution(this.connection, id);
  }

  /** Returns an object whose methods call the entity's handlers and queries. The first request creates it. */
  entity<Entity extends EntityReference<Api>>(
    entity: Entity,
    key: string,
  ): EntityProxy<EntityOf<Api, Entity>>;
  entity(entity: Named, key: string): unknown {
    const connection = this.connection;
    const path = `/v1/entities/${segment("an entity's name", nameOf(entity))}/${segment("an entity's key", key)}`;
    const method =
      (name: string) =>
      async (payload?: unknown, options: SendOptions = {}): Promise<unknown> => {
        checkOptions(name, options, SEND_OPTIONS);
        const route = `${path}/${segment("a handler's name", name)}`;
        const fields = { payload, tenant: connection.tenant };
        return await sendRequest(
          connection,
          route,
          fields,
          options.id ?? crypto.randomUUID(),
          connection.limit(options),
        );
      };
    // `await`, `JSON.stringify` and `String` look for these names, and must not send requests.
    const isReserved = (name: string): boolean =>
      name === "then" || name === "toJSON" || name in Object.prototype;
    return new Proxy(
      {},
      {
        get: (target, name) =>
          typeof name === "symbol" || isReserved(name) ? Reflect.get(target, name) : method(name),
      },
    );
  }

  /** Answers the open gate that has this correlation key. */
  async answerByKey(correlationKey: string, payload?: unknown, options: SendOptions = {}): Promise<Receipt> {
    checkOptions("answerByKey", options, SEND_OPTIONS);
    const connection = this.connection;
    const id = options.id ?? crypto.randomUUID();
    const call = post("/v1/answers", { correlationKey, payload, messageId: id, tenant: connection.tenant });
    return await withIds({ id }, connection.call<Receipt>(call, connection.limit(options)));
  }

  /** Publishes an event, which starts every flow that subscribes to its type. */
  async publish(type: string, payload?: unknown, options: PublishOptions = {}): Promise<Published> {
    checkOptions("publish", options, ["subject", ...SEND_OPTIONS]);
    const connection = this.connection;
    const id = options.id ?? crypto.randomUUID();
    const call = post("/v1/events", {
      type,
      payload,
      id,
      subject: options.subject,
      tenant: connection.tenant,
    });
    return await withIds({ id }, connection.call<Published>(call, connection.limit(options)));
  }

  /** Makes a short-lived token for one execution or entity, such as a customer's browser may hold. */
  async mintToken(spec: TokenSpec<Api>, options: CallOptions = {}): Promise<ScopedToken> {
    // A misspelt `only` would otherwise give a wider token than was meant.
    checkOptions("mintToken", spec, ["execution", "entity", "allow", "only", "expires", "for"]);
    checkOptions("mintToken", options, CALL_OPTIONS);
    const connection = this.connection;
    const entity = spec.entity && { ...spec.entity, flow: nameOf(spec.entity.flow) };
    const body = { ...spec, entity, expires: span("expires", spec.expires), tenant: connection.tenant };
    return await connection.call(post("/v1/scoped-tokens", body), connection.limit(options));
  }

  /** Yields every execution that matches, newest first, and fetches pages as it needs them. */
  async *list(filter: ListFilter = {}, options: CallOptions = {}): AsyncGenerator<Summary, void> {
    checkOptions("list", options, CALL_OPTIONS);
    const connection = this.connection;
    const { attributes, pageSize, ...fields } = filter;
    const query = {
      tenant: connection.tenant,
      ...fields,
      attributes: attributes && stringifyJson(attributes),
      limit: pageSize,
    };
    yield* connection.pages("executions", (cursor) => get("/v1/executions", { ...query, cursor }), options);
  }

  #prepareWithMessage(
    label: string,
    flow: Named,
    input: unknown,
    options: StartWithMessage<any>,
  ): PreparedStart {
    checkOptions(label, options, [...START_OPTIONS, "message"]);
    const { message, ...others } = options;
    if (message === undefined) return this.#prepare(flow, input, others, {});
    checkOptions("the first message", message, ["topic", "payload", "id"]);
    const { topic, payload, id: messageId = crypto.randomUUID() } = message;
    return this.#prepare(flow, input, others, { message: { topic, payload, messageId } });
  }

  #prepare(flow: Named, input: unknown, options: StartOptions, first: object): PreparedStart {
    const connection = this.connection;
    const { id = crypto.randomUUID(), attributes, subject, at, priority, ifEnded } = options;
    const after = span("after", options.after);
    const placement = { tenant: connection.tenant, attributes, subject, at, after, priority, ifEnded };
    // The body is encoded now, because a repeat must not see changes that the caller makes to `input`.
    const body = stringifyJson({ flow: nameOf(flow), input, id, ...placement, ...first });
    // If the new run has ended by the time of a repeat, the repeat would make another run.
    const isUnrepeatable = ifEnded === "anew";
    const send: PreparedStart["send"] = (fields, waitMs, limit) => {
      const more = stringifyJson(fields);
      const whole = more === "{}" ? body : `${body.slice(0, -1)},${more.slice(1)}`;
      const call = { method: "POST", path: "/v1/executions", body: whole, waitMs, isUnrepeatable } as const;
      return withIds({ executionId: id }, connection.call<Started>(call, limit));
    };
    return { id, send };
  }
}

/** A start whose ids are fixed, so that it can be sent more than once. */
interface PreparedStart {
  id: string;
  /** Sends the start with these further fields. */
  send(fields: object, waitMs: number, limit: Limit): Promise<Started>;
}
