// The native functions that the interpreter implements, in `sandbox/src/script`.
// Inputs, outputs and payloads cross this boundary as JSON text.

/** The `failure` record of `wit/loom.wit`. */
interface WireFailure {
  code: string;
  message: string;
  kind: import("loom").FailureKind;
  data?: string;
  retryAfterMs?: number;
}

/** The `task` record of `wit/loom.wit`, which requests one step. */
interface WireTask {
  id: string;
  tool: string;
  input: string;
  retry?: { maxAttempts: number; backoffMs: number; multiplier: number; maxBackoffMs: number };
  timeoutMs?: number;
}

/** The outcome of the operation that `handle` identifies. */
interface Completion {
  handle: number;
  output?: string;
  failure?: WireFailure;
}

type Exports = Record<string, unknown>;

declare const __loom: Native;

/** A folder of the SDK may add its own functions to this interface, in its own `native.d.ts`. */
interface Native {
  // The host's calls, which `wit/loom.wit` documents. A returned number is a handle.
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
  register(name: string, schema: string | undefined): void;
  accept(): number;
  /** Returns the failure that the caller gets instead, if the host refuses the output or the state. */
  reply(request: number, output: string, state: string | undefined): WireFailure | undefined;
  replyFailure(request: number, failure: WireFailure): void;
  decide(id: string, choice: string, details: string | undefined): string;
  emit(type: string, payload: string): void;
  patched(id: string): boolean;
  executionId(): string;
  attempt(): import("loom").Attempt;
  isCancelled(): boolean;
  toolEmit(type: string, payload: string): void;
  progress(delta: string): void;

  /** Runs promise callbacks until the job queue is empty. */
  runJobs(): void;
  parseJson(text: string): unknown;
  parseDuration(text: string): number | undefined;
  print(line: string): void;
  variable(name: string): string | undefined;
  variableNames(): string[];
  /** Tells the host that a step of the top level starts, and whether it may read the clock or random numbers. */
  beginStep(number: number, mayRead: boolean): void;
  randomBytes(length: number): Uint8Array<ArrayBuffer>;
  readFile(path: string): Uint8Array;
  writeFile(path: string, contents: Uint8Array): void;
  readDir(path: string): string[];

  /** Maps each global in the bundle to the module that exports it. */
  globals: Record<string, string>;
  /** Returns the name in the bundle of the module that `importer` calls `specifier`. */
  resolve(importer: string, specifier: string): string;
  /** Returns an ES module's exports. Evaluates the module first if it has not run yet. */
  moduleExports(name: string): Exports;
  /** Returns the function that runs a CommonJS module, or `undefined` for an ES module. */
  commonJsFactory(name: string): ((exports: unknown, require: unknown, module: unknown) => void) | undefined;
  /** Translates a position in a module's code to `file:line:column` in the file that the user wrote. */
  sourcePosition(name: string, line: number, column: number): string;

  // The SDK sets these. The interpreter calls them, directly or from generated code.
  asEsModule(name: string): string;
  require(name: string): unknown;
  onRejection(promise: Promise<unknown>, reason: unknown, isHandled: boolean): void;

  // The modules of these names in `globals/` define these. A bundle has each only if the script has that word.
  entity: typeof import("./entity.ts").EntityDefinition;
  projection: typeof import("./projection.ts").ProjectionDefinition;
  /** Returns a tool's `ctx.signal`. */
  signal?(): AbortSignal;
}
