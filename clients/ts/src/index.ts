// The package `loom-client`. `docs/client-typescript.md` in Loom's repository is its manual.

export type { ApiShape, FlowOf, FlowShape, Json, UntypedApi, UntypedFlow } from "./api.ts";
export { Client } from "./client.ts";
export type {
  EntityProxy,
  FirstMessage,
  FirstRequest,
  ListFilter,
  PublishOptions,
  ScopedAction,
  StartOptions,
  StartWithMessage,
  TokenSpec,
} from "./client.ts";
export type { CallOptions, ClientOptions } from "./connection.ts";
export type { TokenSource } from "./credentials.ts";
export { Failure, type FailureOptions, FlowError, LoomError } from "./errors.ts";
export type {
  AnswerOptions,
  CancelOptions,
  EventOptions,
  Execution,
  Gate,
  LinkOptions,
  SendOptions,
  StreamOptions,
} from "./execution.ts";
export { parseJson, stringifyJson } from "./json.ts";
export type {
  Condition,
  PageQuery,
  ProjectionReference,
  Projections,
  RowFilter,
  RowQuery,
  TotalsQuery,
} from "./projections.ts";
export type * from "./responses.ts";
export type { ScheduleFilter, Schedules, ScheduleSpec } from "./schedules.ts";
export type { CompleteOptions, HeartbeatOptions, Tasks, Usage } from "./tasks.ts";
export type { Budget, Tenants, TenantSpec } from "./tenants.ts";
export type { Duration, Time } from "./time.ts";
export type { ActOptions, ViewOptions, Views, WatchViewOptions } from "./views.ts";
export type { Handler, HandOver, TaskContext } from "./worker/context.ts";
export { type Handlers, Worker, type WorkerOptions } from "./worker/worker.ts";
