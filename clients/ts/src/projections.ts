// Queries over the rows of projections.

import { CALL_OPTIONS, type Call, type CallOptions, type Connection, get, post } from "./connection.ts";
import { checkOptions, nameOf, segment } from "./options.ts";
import type { FieldValue, ProjectionInfo, Row, RowPage, Totals } from "./responses.ts";

/** A projection's name, or its definition, which also gives the type of its state. */
export type ProjectionReference<State> = string | { readonly id: string; fold(events: never): State };

/** A field must have this value, or pass every one of these comparisons. */
export type Condition =
  | FieldValue
  | { [Comparison in "eq" | "ne" | "lt" | "lte" | "gt" | "gte"]?: FieldValue };

export interface RowFilter {
  /** A condition for each field. Only the fields of the projection's `index` can have one. */
  where?: Record<string, Condition> | undefined;
}

export interface RowQuery extends RowFilter {
  /** The field that orders the rows. A `-` before it puts the highest first. */
  sort?: string | undefined;
  /** How many rows one call fetches. */
  pageSize?: number | undefined;
}

export interface PageQuery extends RowQuery {
  /** The `next` of the previous page. */
  cursor?: string | undefined;
}

export interface TotalsQuery<Field extends string> extends RowFilter {
  /** The field whose values divide the rows into groups. */
  groupBy?: string | undefined;
  /** The fields to add up. */
  sum?: readonly Field[] | undefined;
}

function pathOf(projection: ProjectionReference<unknown>): string {
  return `/v1/projections/${segment("a projection's name", nameOf(projection))}`;
}

/** JSON leaves out an `undefined`, so such a condition would silently match every row. */
function checkConditions(where: RowFilter["where"]): void {
  for (const [field, condition] of Object.entries(where ?? {})) {
    const values =
      typeof condition === "object" && condition !== null ? Object.values(condition) : [condition];
    if (values.includes(undefined as never)) {
      throw new TypeError(`the condition on \`${field}\` is undefined; give it a value, or leave it out`);
    }
  }
}

export class Projections {
  readonly #connection: Connection;

  /** @internal */
  constructor(connection: Connection) {
    this.#connection = connection;
  }

  /** Yields every row that matches, and fetches pages as it needs them. */
  async *rows<State = unknown>(
    projection: ProjectionReference<State>,
    query: RowQuery = {},
    options: CallOptions = {},
  ): AsyncGenerator<Row<State>, void> {
    checkOptions("projections.rows", query, ["where", "sort", "pageSize"]);
    checkOptions("projections.rows", options, CALL_OPTIONS);
    yield* this.#connection.pages("rows", (cursor) => this.#query(projection, { ...query, cursor }), options);
  }

  /** Returns one page of the rows that match. */
  async page<State = unknown>(
    projection: ProjectionReference<State>,
    query: PageQuery = {},
    options: CallOptions = {},
  ): Promise<RowPage<State>> {
    checkOptions("projections.page", query, ["where", "sort", "pageSize", "cursor"]);
    return await this.#call(this.#query(projection, query), options);
  }

  /** Returns the state in an execution's newest row, or `undefined` if it has no row. */
  async state<State = unknown>(
    projection: ProjectionReference<State>,
    executionId: string,
    options: CallOptions = {},
  ): Promise<State | undefined> {
    // Without an id, the query would return some other execution's row.
    segment("an execution's id", executionId);
    const call = this.#query(projection, { execution: executionId });
    return (await this.#call<RowPage<State>>(call, options)).rows[0]?.state;
  }

  /** Counts the rows that match, and adds up their fields. */
  async totals<Field extends string = never>(
    projection: ProjectionReference<unknown>,
    query: TotalsQuery<Field> = {},
    options: CallOptions = {},
  ): Promise<Totals<Field>> {
    checkOptions("projections.totals", query, ["where", "groupBy", "sum"]);
    return await this.#call(this.#query(projection, { ...query, count: true }), options);
  }

  /** Returns every deployed projection, with its status. */
  async list(options: CallOptions = {}): Promise<ProjectionInfo[]> {
    return (await this.#call<{ projections: ProjectionInfo[] }>(get("/v1/projections"), options)).projections;
  }

  /** Drops the rows, and starts to fold the logs again. A query waits for that, within its `timeout`. */
  async rebuild(projection: ProjectionReference<unknown>, options: CallOptions = {}): Promise<void> {
    await this.#call(post(`${pathOf(projection)}/rebuild`, {}), options);
  }

  #query(
    projection: ProjectionReference<unknown>,
    query: PageQuery & { execution?: string; count?: true },
  ): Call {
    const { pageSize, ...fields } = query;
    checkConditions(fields.where);
    return post(`${pathOf(projection)}/query`, {
      ...fields,
      limit: pageSize,
      tenant: this.#connection.tenant,
    });
  }

  #call<T>(call: Call, options: CallOptions): Promise<T> {
    checkOptions("a call on a projection", options, CALL_OPTIONS);
    return this.#connection.call(call, this.#connection.limit(options));
  }
}
