// What the HTTP API returns. `GET /v1/openapi.json` describes every field. Times are milliseconds since 1970.

export type Status = "pending" | "running" | "suspended" | "completed" | "failed" | "cancelled" | "continued";

/** The kind of thing that an execution waits on. */
export type WaitReason =
  | "blocked"
  | "in-doubt"
  | "exhausted"
  | "paused"
  | "queued"
  | "delayed"
  | "gate"
  | "message"
  | "worker"
  | "call"
  | "child"
  | "backoff"
  | "timer"
  | "request";

/** Whether another attempt could help. */
export type FailureKind = "permanent" | "transient" | "unknown";

export interface FailureDetails {
  code: string;
  message: string;
  kind: FailureKind;
  data?: unknown;
}

/** Values by which executions can be found. */
export type Attributes = Record<string, string | number | bigint | boolean>;

/** One thing that an execution, or one of its children, waits on. */
export interface Waiting {
  executionId: string;
  reason: WaitReason;
  /** The id of a gate, step, timer or child, or a topic. */
  on: string;
  until?: number;
  message?: string;
  view?: unknown;
  viewDigest?: string;
  needsDigest?: boolean;
  answerSchema?: unknown;
  correlationKey?: string;
  child?: string;
}

/** An execution's status, with its result or what it waits on. */
export interface Progress<Output = unknown> {
  executionId: string;
  status: Status;
  waiting?: Waiting[];
  output?: Output;
  error?: FailureDetails;
  joined?: boolean;
  withheld?: boolean;
}

/** The record of one step, timer, gate or other call that a flow made. */
export interface Frame {
  no: number;
  id: string;
  kind: string;
  status: string;
  target: string;
  startedAt: number;
  completedAt?: number;
  attempts?: number;
  output?: unknown;
  error?: FailureDetails;
}

/** The state of one execution. */
export interface ExecutionState<Output = unknown> {
  executionId: string;
  workflowId: string;
  status: Status;
  sequence: number;
  startedAt: number;
  updatedAt: number;
  input: unknown;
  output?: Output;
  error?: FailureDetails;
  waiting: Waiting[];
  /** The server keeps each value as text. */
  attributes?: Record<string, string>;
  surfaces?: Record<string, unknown>;
  frameCount: number;
  /** The first 1,000 frames. */
  frames: Frame[];
  tenant?: string;
  parent?: string;
  cancelReason?: string;
}

/** One execution in a list. */
export interface Summary {
  executionId: string;
  workflowId: string;
  status: Status;
  sequence: number;
  startedAt: number;
  updatedAt: number;
  waitingOn?: string;
  reason?: WaitReason;
  code?: string;
  step?: string;
  tenant?: string;
}

/** Confirms that a message, an answer or a cancellation is on disk. */
export interface Receipt {
  executionId: string;
  /** `duplicate` means that the server had already stored it. */
  delivery: "accepted" | "duplicate";
}

/** What has become of a request. */
export interface Reply {
  requestId: string;
  status: "completed" | "failed" | "running" | "expired";
  output?: unknown;
  error?: FailureDetails;
}

/** Confirms that an event is published. */
export interface Published {
  id: string;
  /** The executions that the event started. */
  executions: string[];
  delivery: "accepted" | "duplicate";
}

/** An event in an execution's log. */
export interface LogEvent {
  id: string;
  workflowId: string;
  executionId: string;
  eventType: string;
  sequence: number;
  timestamp: number;
  payload?: unknown;
  metadata?: Record<string, unknown>;
}

/** Provisional text from a running tool. It is not stored, so a client that reconnects may miss some. */
export interface ToolProgress {
  /** The execution whose step is running, which may be a descendant. */
  executionId: string;
  step: string;
  attempt: number;
  delta: string;
}

/** The value of a surface at one moment. */
export interface Surface<State = unknown> {
  executionId: string;
  sequence: number;
  /** False until the flow's first patch. Until then, `state` is `{}`. */
  published: boolean;
  state: State;
  others?: string[];
}

export interface Schedule {
  name: string;
  flow: string;
  cron: string;
  overlap: "skip" | "allow" | "queue" | "cancel";
  catchUp: "latest" | "all" | "none";
  paused: boolean;
  /** True if an occurrence is due, and the deployment has refused to start its run. */
  refused: boolean;
  inManifest: boolean;
  timeZone?: string;
  input?: unknown;
  tenant?: string;
  subject?: string;
  nextAt?: number;
  /** The id of the latest execution that the schedule started. */
  lastRun?: string;
}

/** One attempt at a step, as a worker claims it. */
export interface Task {
  attempt: string;
  tool: string;
  input: unknown;
  executionId: string;
  flow: string;
  step: string;
  number: number;
  idempotencyKey: string;
  traceparent: string;
  heartbeatMs: number;
  progress?: unknown;
  timeoutAt?: number;
}

/** The server's response to a heartbeat. */
export interface Heartbeat {
  /** True if the flow no longer wants the step's result. */
  cancelled: boolean;
  /** When the attempt is lost, unless another heartbeat comes first. */
  expiresAt: number;
}

/** One message of an agent's conversation. */
export interface TranscriptMessage {
  executionId: string;
  sequence: number;
  timestamp: number;
  payload: { role: string; text?: string; [field: string]: unknown };
}

/** A short-lived token for one execution or entity. */
export interface ScopedToken {
  token: string;
  expiresAt: number;
  executionId: string;
}

/** A link to a page that answers one opening of a gate. Whoever has the URL can answer. */
export interface ApprovalLink {
  url: string;
  expiresAt: number;
}

export interface Tenant {
  name: string;
  /** Where the tenant was declared. */
  source: "manifest" | "api";
  budget?: Record<string, string | number>;
}

/** The value of an indexed field of a projection. */
export type FieldValue = string | number | bigint | boolean | null;

/** A projection's state for one execution. */
export interface Row<State = unknown> {
  executionId: string;
  flow: string;
  state: State;
}

export interface RowPage<State = unknown> {
  rows: Row<State>[];
  /** The `cursor` of the next page, if there is one. */
  next?: string;
}

/** The number of rows, and the sum of each field that was asked for. */
export interface Total<Field extends string = string> {
  count: number;
  sums: Record<Field, number | bigint>;
}

export interface Totals<Field extends string = string> {
  /** One total for each value of the field `groupBy`. */
  groups: (Total<Field> & { key: FieldValue })[];
  total: Total<Field>;
}

export interface ProjectionInfo {
  name: string;
  flows: string[];
  index: string[];
  rows: number;
  status: "live" | "rebuilding" | "set-aside";
  version?: string;
  /** Why the projection was set aside. */
  error?: string;
}

export interface ViewInfo {
  name: string;
  flows: string[];
  acrossExecutions: boolean;
}

// The renderer declares the types below too. Importing them would make every application need the DOM's types.

/** A view at one moment. Each value in it is text to display, and is never markup. */
export interface ViewFrame {
  name: string;
  /** A view across executions has none. */
  executionId?: string;
  sequence: number;
  /** Changes whenever the meaning of a control may have changed. */
  digest: string;
  ended: boolean;
  root: ViewComponent;
}

export type Tone = "neutral" | "info" | "success" | "warning" | "danger";

export interface FormField {
  name: string;
  label: string;
  kind: "text" | "multiline" | "number" | "checkbox" | "choice";
  options?: string[];
  required: boolean;
  value?: string;
}

export type ViewComponent = { id: string } & (
  | { type: "column"; children: ViewComponent[] }
  | { type: "row"; children: ViewComponent[] }
  | { type: "text"; text: string; style: "heading" | "body" | "caption" }
  | { type: "badge"; text: string; tone: Tone }
  | { type: "metric"; label: string; value: string; unit?: string }
  | { type: "progress"; label?: string; value: number; max: number }
  | { type: "table"; columns: string[]; rows: string[][]; omitted: number }
  | { type: "timeline"; items: { text: string; at?: number; tone: Tone }[]; omitted: number }
  | { type: "stream"; text: string; step?: string }
  | { type: "button"; label: string; tone: Tone; enabled: boolean }
  | { type: "form"; fields: FormField[]; submit: string; enabled: boolean }
);
