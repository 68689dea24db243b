// Schedules that an application makes at run time.

import type { ApiShape, FlowOf, FlowReference, UntypedApi } from "./api.ts";
import { CALL_OPTIONS, type CallOptions, type Connection, get, post } from "./connection.ts";
import { hasCode, withIds } from "./errors.ts";
import { SEND_OPTIONS, type SendOptions } from "./execution.ts";
import { checkOptions, nameOf, segment } from "./options.ts";
import type { Schedule } from "./responses.ts";
import type { Time } from "./time.ts";

export type ScheduleSpec<Flow, Input> = {
  flow: Flow;
  cron: string;
  /** An IANA name such as `Europe/Berlin`. The default is UTC. */
  timeZone?: string | undefined;
  subject?: string | undefined;
  overlap?: Schedule["overlap"] | undefined;
  catchUp?: Schedule["catchUp"] | undefined;
  paused?: boolean | undefined;
} & (null extends Input ? { input?: Input } : undefined extends Input ? { input?: Input } : { input: Input });

export interface ScheduleFilter {
  flow?: string | undefined;
  /** Only the schedules whose names start with this. */
  prefix?: string | undefined;
  /** How many schedules one call fetches. */
  pageSize?: number | undefined;
}

function pathOf(name: string): string {
  return `/v1/schedules/${segment("a schedule's name", name)}`;
}

export class Schedules<Api extends ApiShape = UntypedApi> {
  readonly #connection: Connection;

  /** @internal */
  constructor(connection: Connection) {
    this.#connection = connection;
  }

  /** Creates a schedule, or replaces the one with this name. */
  async set<Flow extends FlowReference<Api>>(
    name: string,
    spec: ScheduleSpec<Flow, FlowOf<Api, Flow>["input"]>,
    options: CallOptions = {},
  ): Promise<Schedule> {
    return await this.#post(pathOf(name), { ...spec, flow: nameOf(spec.flow) }, options);
  }

  async get(name: string, options: CallOptions = {}): Promise<Schedule> {
    checkOptions("schedules.get", options, CALL_OPTIONS);
    const connection = this.#connection;
    return await connection.call(get(pathOf(name), { tenant: connection.tenant }), connection.limit(options));
  }

  /** Yields every schedule that matches, and fetches pages as it needs them. */
  async *list(filter: ScheduleFilter = {}, options: CallOptions = {}): AsyncGenerator<Schedule, void> {
    checkOptions("schedules.list", options, CALL_OPTIONS);
    const connection = this.#connection;
    const { pageSize, ...query } = filter;
    const fields = { tenant: connection.tenant, ...query, limit: pageSize };
    yield* connection.pages("schedules", (cursor) => get("/v1/schedules", { ...fields, cursor }), options);
  }

  async delete(name: string, options: CallOptions = {}): Promise<void> {
    try {
      await this.#post(`${pathOf(name)}/delete`, {}, options);
    } catch (error) {
      // A try whose response was lost has deleted it.
      if (!hasCode(error, "not-found") || !error.mayHaveTakenEffect) throw error;
    }
  }

  async pause(name: string, options: CallOptions = {}): Promise<Schedule> {
    return await this.#post(`${pathOf(name)}/pause`, {}, options);
  }

  async resume(name: string, options: CallOptions = {}): Promise<Schedule> {
    return await this.#post(`${pathOf(name)}/resume`, {}, options);
  }

  /** Runs the schedule's flow now. Returns the ids of the executions. */
  async run(name: string, options: SendOptions = {}): Promise<string[]> {
    checkOptions("schedules.run", options, SEND_OPTIONS);
    const { id = crypto.randomUUID(), ...callOptions } = options;
    const started = this.#post<{ executions: string[] }>(`${pathOf(name)}/run`, { id }, callOptions);
    return (await withIds({ id }, started)).executions;
  }

  /** Runs the occurrences in a range of time. Returns the ids of the executions. */
  async backfill(
    name: string,
    range: { from: Time; to?: Time },
    options: CallOptions = {},
  ): Promise<string[]> {
    return (await this.#post<{ executions: string[] }>(`${pathOf(name)}/backfill`, range, options))
      .executions;
  }

  #post<T>(path: string, body: object, options: CallOptions): Promise<T> {
    checkOptions("a call on a schedule", options, CALL_OPTIONS);
    const connection = this.#connection;
    return connection.call(post(path, { tenant: connection.tenant, ...body }), connection.limit(options));
  }
}
