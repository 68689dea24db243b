/** The interpreter's own functions, from `sandbox/src/script`. A value is JSON text here. */

interface WireFailure {
  code: string;
  message: string;
  kind: import("loom").FailureKind;
  data?: string;
  retryAfterMs?: number;
}

interface WireTask {
  id: string;
  tool: string;
  input: string;
  retry?: { maxAttempts: number; backoffMs: number; multiplier: number; maxBackoffMs: number };
  timeoutMs?: number;
}

interface Completion {
  handle: number;
  output?: string;
  failure?: WireFailure;
}

type UrlPart =
  | "protocol"
  | "username"
  | "password"
  | "host"
  | "hostname"
  | "port"
  | "pathname"
  | "search"
  | "hash";
type UrlParts = Record<UrlPart | "href" | "origin", string>;
type Pairs = [string, string][];
type ResponseHead = { status: number; headers: Pairs };
type Exports = Record<string, unknown>;

declare const __loom: {
  execute(task: WireTask): number;
  suspend(gate: {
    on: string;
    timeoutMs?: number;
    correlationKey?: string;
    view?: string;
    answerSchema?: string;
  }): number;
  spawn(child: { id: string; flow: string; input: string; detached: boolean; grants?: string[] }): number;
  sleep(ms: number): number;
  sleepUntil(ms: number): number;
  receive(topic: string): number;
  next(): Completion;
  abandon(handle: number): void;
  decide(id: string, choice: string, details: string | undefined): string;
  emit(type: string, payload: string): void;
  patched(id: string): boolean;
  executionId(): string;
  attempt(): import("loom").Attempt;
  toolEmit(type: string, payload: string): void;
  progress(delta: string): void;

  runJobs(): void;
  parseJson(text: string): unknown;
  parseDuration(text: string): number | undefined;
  print(line: string): void;
  environment(): Record<string, string>;
  randomBytes(length: number): Uint8Array<ArrayBuffer>;
  encodeText(text: unknown): Uint8Array<ArrayBuffer>;
  decodeText(bytes: Uint8Array, hasMore: boolean): { text: string; isValid: boolean; left: number };
  hash(name: string, data: Uint8Array, key: Uint8Array | undefined): Uint8Array<ArrayBuffer> | undefined;
  parseUrl(url: unknown, base: unknown): UrlParts | undefined;
  changeUrl(href: string, part: UrlPart, value: unknown): UrlParts;
  parseQuery(query: string): Pairs;
  escapeQuery(text: string): string;
  readFile(path: string): Uint8Array;
  writeFile(path: string, contents: Uint8Array): void;
  readDir(path: string): string[];

  /** `send` and `take` throw a `WireFailure`. */
  send(
    id: number,
    head: { method: string; isSecure: boolean; host: string; path: string; headers: Pairs },
    body: Uint8Array | undefined,
  ): void;
  take(id: number): ResponseHead | Uint8Array | null | undefined;
  hangUp(id: number): void;
  wait(ids: number[], ms: number | undefined): void;
  /** The host's reading of an answer. `answerText` throws a `WireFailure`. */
  refusal(status: number, headers: Pairs, bodyStart: Uint8Array): WireFailure;
  answerText(headers: Pairs, body: Uint8Array): string;

  resolve(from: string, specifier: string): string;
  namespace(name: string): Exports;
  commonJs(name: string): ((exports: unknown, require: unknown, module: unknown) => void) | undefined;
  locate(name: string, line: number, column: number): string;

  /** The SDK sets these, and the interpreter calls them. */
  asEsModule(name: string): string;
  require(name: string): unknown;
  onRejection(promise: Promise<unknown>, reason: unknown, isHandled: boolean): void;
};
