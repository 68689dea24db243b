// Tenants that an application creates at run time.

import { CALL_OPTIONS, type CallOptions, type Connection, get, post } from "./connection.ts";
import { hasCode } from "./errors.ts";
import { checkOptions, segment } from "./options.ts";
import type { Tenant } from "./responses.ts";
import { type Duration, span } from "./time.ts";

/** The most that a tenant's attempts may use. */
export interface Budget {
  time?: Duration | undefined;
  /** A number of bytes, or text such as `"10GiB"`. */
  bytes?: number | string | undefined;
  tokens?: number | undefined;
  costUsd?: number | undefined;
  /** The count starts again at each multiple of this time. By default it never does. */
  per?: Duration | undefined;
}

export interface TenantSpec {
  budget?: Budget | undefined;
}

function pathOf(name: string): string {
  return `/v1/tenants/${segment("a tenant's name", name)}`;
}

function toWire(budget: Budget): object {
  return { ...budget, time: span("time", budget.time), per: span("per", budget.per) };
}

export class Tenants {
  readonly #connection: Connection;

  /** @internal */
  constructor(connection: Connection) {
    this.#connection = connection;
  }

  /** Creates a tenant if it does not exist. `budget` replaces its budget, and `{}` removes it. */
  async set(name: string, spec: TenantSpec = {}, options: CallOptions = {}): Promise<Tenant> {
    checkOptions("tenants.set", spec, ["budget"]);
    return await this.#post(pathOf(name), { budget: spec.budget && toWire(spec.budget) }, options);
  }

  /** Yields every tenant, and fetches pages as it needs them. */
  async *list(options: CallOptions = {}): AsyncGenerator<Tenant, void> {
    checkOptions("tenants.list", options, CALL_OPTIONS);
    yield* this.#connection.pages("tenants", (cursor) => get("/v1/tenants", { cursor }), options);
  }

  async delete(name: string, options: CallOptions = {}): Promise<void> {
    try {
      await this.#post(`${pathOf(name)}/delete`, {}, options);
    } catch (error) {
      // A try whose response was lost has deleted it.
      if (!hasCode(error, "not-found") || !error.mayHaveTakenEffect) throw error;
    }
  }

  #post<T>(path: string, body: object, options: CallOptions): Promise<T> {
    checkOptions("a call on a tenant", options, CALL_OPTIONS);
    return this.#connection.call(post(path, body), this.#connection.limit(options));
  }
}
