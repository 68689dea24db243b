// The API's answers, as `parseAnswer` gives them. `src/views.rs` and `src/operations` define them.

/** A user's value, as its JSON text. */
type Json = string;
type Child = Node | string | false | null | undefined | Child[];
/** A key that changes whenever the node should, and how to make the node. */
type Keyed = [key: string, make: () => Element];

interface Failure {
  code: string;
  message: string;
  data?: Json;
}

interface Usage {
  ms?: number;
  bytes?: number;
  tokens?: number;
  costUsd?: number;
}

interface Summary {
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
  forkedFrom?: Point;
  imported?: true;
}

interface Waiting {
  executionId: string;
  reason: string;
  on: string;
  until?: number;
  message?: string;
  view?: Json;
  viewDigest?: string;
  answerSchema?: Json;
  correlationKey?: string;
  child?: string;
  expected?: string;
  actual?: string;
}

interface Frame {
  no: number;
  id: string;
  kind: string;
  status: string;
  target: string;
  excerpt: string;
  history?: { number: number; startedAt: number; endedAt?: number; code?: string }[];
  startedAt: number;
  sequence?: number;
  child?: string;
  by?: string;
  completedAt?: number;
  attempts?: number;
  output?: Json;
  error?: Failure;
}

interface State {
  executionId: string;
  workflowId: string;
  status: string;
  sequence: number;
  codeFingerprint: string;
  startedAt: number;
  updatedAt: number;
  input: Json;
  waiting: Waiting[];
  usage: Usage;
  surfaces?: Json;
  frameCount: number;
  frames: Frame[];
  output?: Json;
  error?: Failure;
  suspendedOn?: { on: string; reason: string };
  cancelReason?: string;
  tenant?: string;
  owner?: string;
  parent?: string;
  successor?: string;
  lineage?: Point[];
  imported?: true;
  compactedThrough?: number;
  hold?: Hold;
  sealed?: true;
  erased?: true;
  warning?: string;
}

interface Envelope {
  executionId: string;
  eventType: string;
  sequence: number;
  timestamp: number;
  payload: Json;
  metadata: { id?: string; by?: string; domain?: boolean };
}

interface Transition {
  event: Envelope;
  changes: { path: string; before?: Json; after?: Json }[];
}

interface Delta {
  executionId: string;
  step: string;
  attempt: number;
  delta: string;
}

interface Identity {
  name: string;
  grant: { actions: string[]; tenant?: string };
}

interface Diagnosis {
  findings: { count: number; flow: string; why: string; example: string; since: number; filter: object }[];
  warnings: string[];
}

interface Deployment {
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

interface Tally {
  count: number;
  failed: number;
  retries: number;
  usage: Usage;
  p50Ms?: number;
  p95Ms?: number;
}

interface Figures {
  flows: { flow: string; total: Tally; steps: [string, Tally][] }[];
  denials: { tool: string; message: string; count: number; example: string }[];
  truncated: boolean;
}

interface Point {
  executionId: string;
  sequence: number;
}

interface Hold {
  reason: string;
  at: number;
  by?: string;
}

interface Page {
  executions: Summary[];
  next?: string;
}

interface EventPage {
  events: Envelope[];
  next: number;
  compactedThrough: number;
}

interface Migrated {
  from: string;
  to: string;
}

interface Branch {
  name: string;
  execution: Summary;
}

interface Comparison {
  /** The ids are JSON text too, as they share their fields' names with values. */
  a: Json;
  b: Json;
  differences: { what: string; a?: Json; b?: Json }[];
  count: number;
  sharedThrough?: number;
}

interface Collection {
  compacted: number;
  deleted: number;
  kept: number;
  decisions: { executionId: string; fate: "compacted" | "deleted" | "kept"; why?: string }[];
  modules: string[];
  freedBytes: number;
}

interface Said {
  role: string;
  text: string;
  tool?: string;
  model?: string;
  images?: number;
  isError?: boolean;
  usage?: { inputTokens: number; outputTokens: number; costUsd: number };
}

interface TranscriptPage {
  messages: { payload: Json }[];
  more: boolean;
  cursor?: string;
}
