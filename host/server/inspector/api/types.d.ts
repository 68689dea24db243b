// The API's responses, as `parseResponse` returns them. Only the fields that the inspector reads are listed.
// The server's OpenAPI document, `/v1/openapi.json`, describes every field.

/** A value that is kept as its JSON text. `json.js` explains why. */
export type JsonText = string;

export interface Failure {
  code: string;
  message: string;
  data?: JsonText;
}

export interface Usage {
  ms?: number;
  bytes?: number;
  tokens?: number;
  costUsd?: number;
}

/** One row of a list of executions. */
export interface ExecutionSummary {
  executionId: string;
  workflowId: string;
  status: string;
  startedAt: number;
  updatedAt: number;
  waitingOn?: string;
  reason?: string;
  code?: string;
  step?: string;
  tenant?: string;
  forkedFrom?: LogPosition;
  imported?: true;
}

/** One thing that an execution waits on. */
export interface Wait {
  executionId: string;
  reason: string;
  on: string;
  until?: number;
  message?: string;
  view?: JsonText;
  viewDigest?: string;
  answerSchema?: JsonText;
  correlationKey?: string;
  child?: string;
  expected?: string;
  actual?: string;
}

/** One operation that a flow started, such as a step, a timer, a gate or a child. */
export interface Frame {
  no: number;
  id: string;
  kind: string;
  status: string;
  target: string;
  excerpt: string;
  history?: Attempt[];
  startedAt: number;
  sequence?: number;
  child?: string;
  by?: string;
  completedAt?: number;
  attempts?: number;
  output?: JsonText;
  error?: Failure;
}

export interface Attempt {
  number: number;
  startedAt: number;
  endedAt?: number;
  code?: string;
}

export interface ExecutionState {
  executionId: string;
  workflowId: string;
  status: string;
  sequence: number;
  codeFingerprint: string;
  startedAt: number;
  updatedAt: number;
  input: JsonText;
  waiting: Wait[];
  usage: Usage;
  surfaces?: JsonText;
  /** An object whose values are strings. */
  attributes?: JsonText;
  frameCount: number;
  frames: Frame[];
  output?: JsonText;
  error?: Failure;
  suspendedOn?: { on: string; reason: string };
  cancelReason?: string;
  tenant?: string;
  owner?: string;
  parent?: string;
  successor?: string;
  lineage?: LogPosition[];
  imported?: true;
  compactedThrough?: number;
  hold?: LegalHold;
  sealed?: true;
  erased?: true;
  warning?: string;
}

export interface LogEvent {
  executionId: string;
  eventType: string;
  sequence: number;
  timestamp: number;
  payload: JsonText;
  metadata: { id?: string; by?: string; domain?: boolean };
}

/** An event, and what it changed in the state. */
export interface Transition {
  event: LogEvent;
  changes: { path: string; before?: JsonText; after?: JsonText }[];
}

/** A piece of text that a running tool reported. */
export interface ProgressDelta {
  executionId: string;
  step: string;
  attempt: number;
  delta: string;
}

export interface ViewSummary {
  name: string;
  flows: string[];
  acrossExecutions: boolean;
}

export interface ProjectionSummary {
  name: string;
  flows: string[];
  index: string[];
  version?: string;
  rows: number;
  status: "live" | "rebuilding" | "set-aside";
  /** Why the projection was set aside. */
  error?: string;
}

/** The name of a token, and what the token allows. */
export interface Identity {
  name: string;
  grant: { actions: string[]; tenant?: string };
}

/** The executions that are stuck, grouped by cause. */
export interface Diagnosis {
  findings: { count: number; flow: string; why: string; example: string; since: number; filter: object }[];
  warnings: string[];
}

export interface Deployment {
  registered: {
    version: number;
    schedules: { name: string; flow: string; cron: string; next?: number }[];
    webhooks: string[];
  };
  reach: {
    flows: { name: string; tools: string[]; children: string[] }[];
    tools: { name: string; effects: boolean; reaches: string[] }[];
    warnings: string[];
  };
  pauses: { all: boolean; flows: string[]; tools: string[] };
}

/** The statistics of one step, or of a flow's whole executions. */
export interface Tally {
  count: number;
  failed: number;
  retries: number;
  usage: Usage;
  p50Ms?: number;
  p95Ms?: number;
}

export interface Stats {
  flows: { flow: string; total: Tally; steps: [string, Tally][] }[];
  denials: { tool: string; message: string; count: number; example: string }[];
  truncated: boolean;
}

/** One event in one execution's log. */
export interface LogPosition {
  executionId: string;
  sequence: number;
}

export interface LegalHold {
  reason: string;
  at: number;
  by?: string;
}

export interface ExecutionList {
  executions: ExecutionSummary[];
  next?: string;
}

export interface EventPage {
  events: LogEvent[];
  next: number;
  compactedThrough: number;
}

/** The fingerprints of the modules before and after a migration. */
export interface Migration {
  from: string;
  to: string;
}

export interface Branch {
  name: string;
  execution: ExecutionSummary;
}

export interface Comparison {
  /** The two ids arrive as JSON text, because `a` and `b` are also the names of fields that hold values. */
  a: JsonText;
  b: JsonText;
  differences: { what: string; a?: JsonText; b?: JsonText }[];
  count: number;
  sharedThrough?: number;
}

/** What applying retention did, or would do in a dry run. */
export interface RetentionReport {
  compacted: number;
  deleted: number;
  kept: number;
  decisions: { executionId: string; fate: "compacted" | "deleted" | "kept"; why?: string }[];
  modules: string[];
  freedBytes: number;
}

export interface AgentMessage {
  role: string;
  text: string;
  tool?: string;
  model?: string;
  images?: number;
  isError?: boolean;
  usage?: { inputTokens: number; outputTokens: number; costUsd: number };
}

export interface TranscriptPage {
  messages: { payload: JsonText }[];
  more: boolean;
  cursor?: string;
}
