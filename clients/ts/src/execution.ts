// A handle to one execution. The id names the whole chain, so a handle follows a flow that continues as new.

import type { Arguments, FlowShape, InputOf, OutputOf, UntypedFlow } from "./api.ts";
import { CALL_OPTIONS, type CallOptions, type Connection, get, type Limit, post } from "./connection.ts";
import { hasCode, withIds } from "./errors.ts";
import { awaitGate, sendAnswer } from "./gates.ts";
import { checkOptions, segment } from "./options.ts";
import type {
  ApprovalLink,
  ExecutionState,
  LogEvent,
  Progress,
  Receipt,
  Status,
  Surface,
  ToolProgress,
  TranscriptMessage,
} from "./responses.ts";
import { follow } from "./streams.ts";
import { type Duration, span } from "./time.ts";
import { awaitResult, executionPath, readProgress, sendRequest } from "./waiting.ts";

/** The options of a request, a message, an event or an answer by key. */
export interface SendOptions extends CallOptions {
  /** Loom acts only once on each id. The default is random, which covers the client's own retries. */
  id?: string | undefined;
}

export const SEND_OPTIONS = ["id", ...CALL_OPTIONS] as const;

export interface AnswerOptions extends CallOptions {
  /** The digest of the gate that somebody looked at. With it, no other opening can take the answer. */
  viewDigest?: string | undefined;
}

export interface CancelOptions extends CallOptions {
  /** The reason, which the flow receives and the log records. */
  reason?: string | undefined;
  /** If true, the execution stops at once, with no cleanup. */
  force?: boolean | undefined;
}

export interface LinkOptions extends CallOptions {
  /** Who the link is for. The log records this with the answer. */
  for?: string | undefined;
  /** How long the link works. */
  expires?: Duration | undefined;
}

export interface StreamOptions {
  /** Ends the stream, which then throws the signal's reason. Leaving the loop also ends it. */
  signal?: AbortSignal | undefined;
}

export interface EventOptions extends StreamOptions {
  /** The sequence number to begin at. The default is 0. */
  from?: number | undefined;
  /** The `position` of an event from an earlier stream. The stream begins just after it. */
  after?: string | undefined;
  /** Receives provisional text from this execution's running tools, such as a model's tokens. */
  onProgress?: ((progress: ToolProgress) => void) | undefined;
  /** Receives the same from the tools of its descendants. */
  onChildProgress?: ((progress: ToolProgress) => void) | undefined;
  /** Receives each change of status, if the token lacks `read`. Other tokens get the events that say this. */
  onStatus?: ((status: Status) => void) | undefined;
}

/** One opening of a gate. */
export interface Gate<View = unknown> {
  /** The execution that waits, which may be a child. */
  readonly executionId: string;
  /** The gate's id, such as `approval` or `approval#1`. */
  readonly id: string;
  readonly view: View;
  readonly viewDigest: string | undefined;
  /** Answers this opening of the gate, and no other. */
  answer(payload?: unknown, options?: CallOptions): Promise<Receipt>;
}

export class Execution<F extends FlowShape = UntypedFlow> {
  readonly id: string;
  /** True if `start` found that this execution already existed. That includes a start that was retried. */
  readonly joined: boolean;
  readonly #connection: Connection;
  readonly #path: string;

  /** @internal */
  constructor(connection: Connection, id: string, joined = false) {
    this.id = id;
    this.joined = joined;
    this.#connection = connection;
    this.#path = executionPath(id);
  }

  /**
   * Waits for the execution to end, and returns its output. It throws a `FlowError` if the execution failed
   * or was cancelled. By default, it waits for as long as the server can be reached.
   */
  async result(options: CallOptions = {}): Promise<F["output"]> {
    checkOptions("result", options, CALL_OPTIONS);
    const connection = this.#connection;
    const result = awaitResult(connection, connection.limit(options, Infinity), (waitMs, limit) =>
      readProgress(connection, this.id, limit, waitMs),
    );
    return await withIds({ executionId: this.id }, result);
  }

  /** Returns the status, with the result or what the execution waits on. It does not wait. */
  async status(options: CallOptions = {}): Promise<Progress<F["output"]>> {
    return await readProgress(this.#connection, this.id, this.#limit("status", options));
  }

  /** Returns the whole state, with the input, the attributes and the frames. */
  async describe(options: CallOptions = {}): Promise<ExecutionState<F["output"]>> {
    return await this.#connection.call(get(this.#path), this.#limit("describe", options));
  }

  /** Calls one of the flow's handlers, and returns its output. It throws a `FlowError` if the handler fails. */
  request<Name extends keyof F["requests"] & string>(
    name: Name,
    ...rest: Arguments<InputOf<F["requests"][Name]>, SendOptions>
  ): Promise<OutputOf<F["requests"][Name]>>;
  async request(name: string, payload?: unknown, options: SendOptions = {}): Promise<unknown> {
    const limit = this.#limit("request", options, SEND_OPTIONS);
    const id = options.id ?? crypto.randomUUID();
    return await sendRequest(this.#connection, `${this.#path}/requests`, { name, payload }, id, limit);
  }

  /** Puts a message in the execution's inbox. */
  send<Topic extends keyof F["topics"] & string>(
    topic: Topic,
    ...rest: Arguments<F["topics"][Topic], SendOptions>
  ): Promise<Receipt>;
  async send(topic: string, payload?: unknown, options: SendOptions = {}): Promise<Receipt> {
    const limit = this.#limit("send", options, SEND_OPTIONS);
    const id = options.id ?? crypto.randomUUID();
    const call = post(`${this.#path}/messages`, { topic, payload, messageId: id });
    return await withIds({ id }, this.#connection.call<Receipt>(call, limit));
  }

  /** Answers a gate that is open. `gate` is its name, or an id such as `approval#1`. */
  async answer(gate: string, payload?: unknown, options: AnswerOptions = {}): Promise<Receipt> {
    const limit = this.#limit("answer", options, ["viewDigest", ...CALL_OPTIONS]);
    const answer = { executionId: this.id, gate, payload, viewDigest: options.viewDigest };
    return await sendAnswer(this.#connection, answer, limit);
  }

  /** Waits until a gate with this name is open, and returns it with its view. */
  async gate<View = unknown>(name: string, options: CallOptions = {}): Promise<Gate<View>> {
    const connection = this.#connection;
    const open = await awaitGate(connection, this.id, name, this.#limit("gate", options));
    const { executionId, on, viewDigest } = open;
    const gate = on.includes("#") ? on : `${on}#0`;
    return {
      executionId,
      id: on,
      view: open.view as View,
      viewDigest,
      answer: async (payload, answerOptions = {}) =>
        await sendAnswer(
          connection,
          { executionId, gate, payload, viewDigest },
          this.#limit("answer", answerOptions),
        ),
    };
  }

  /** Makes a link to a page on which a person can answer the gate that is open now. */
  async link(gate: string, options: LinkOptions = {}): Promise<ApprovalLink> {
    const limit = this.#limit("link", options, ["for", "expires", ...CALL_OPTIONS]);
    const body = { gate, for: options.for, expires: span("expires", options.expires) };
    return await this.#connection.call(post(`${this.#path}/links`, body), limit);
  }

  /** Asks the execution to stop. It returns once that is on disk, and the flow may still be cleaning up. */
  async cancel(options: CancelOptions = {}): Promise<Receipt> {
    const limit = this.#limit("cancel", options, ["reason", "force", ...CALL_OPTIONS]);
    const call = post(`${this.#path}/cancel`, { reason: options.reason, force: options.force });
    try {
      return await this.#connection.call(call, limit);
    } catch (error) {
      // A try whose response was lost may be what has ended the execution.
      if (hasCode(error, "conflict") && error.mayHaveTakenEffect) {
        const progress = await readProgress(this.#connection, this.id, limit).catch(() => undefined);
        if (progress?.status === "cancelled") return { executionId: this.id, delivery: "duplicate" };
      }
      throw error;
    }
  }

  /**
   * Yields each event of the log once, in order, until the execution ends. It reconnects by itself. A token that
   * lacks `read` gets only the user's side of an agent's messages.
   */
  async *events(options: EventOptions = {}): AsyncGenerator<LogEvent & { position: string }, void> {
    checkOptions("events", options, ["from", "after", "onProgress", "onChildProgress", "onStatus", "signal"]);
    const call = get(`${this.#path}/stream`, { from: options.from });
    for await (const { event, id, value } of follow(this.#connection, call, options)) {
      if (event === "progress") {
        const progress = value as ToolProgress;
        const isOwn = depthOf(progress.executionId) === depthOf(this.id);
        (isOwn ? options.onProgress : options.onChildProgress)?.(progress);
      } else if (event === "status") {
        options.onStatus?.((value as Progress).status);
      } else if (event === undefined && id !== undefined) {
        yield { ...(value as LogEvent), position: id };
      }
    }
  }

  /** Yields the messages that an agent has so far. A token that lacks `read` gets only the user's side. */
  async *transcript(options: CallOptions = {}): AsyncGenerator<TranscriptMessage, void> {
    let page: TranscriptPage | undefined;
    do {
      const call = get(`${this.#path}/transcript`, { cursor: page?.cursor });
      page = await this.#connection.call<TranscriptPage>(call, this.#limit("transcript", options));
      yield* page.messages;
    } while (page.more);
  }

  /** Returns the current value of a surface. */
  async surface<State = unknown>(name = "ui", options: CallOptions = {}): Promise<Surface<State>> {
    return await this.#connection.call(get(this.#surfacePath(name)), this.#limit("surface", options));
  }

  /** Yields a surface's value each time it changes, until the execution ends. It reconnects by itself. */
  async *watchSurface<State = unknown>(
    name = "ui",
    options: StreamOptions = {},
  ): AsyncGenerator<Surface<State>, void> {
    checkOptions("watchSurface", options, ["signal"]);
    const call = get(`${this.#surfacePath(name)}/stream`);
    let previous: string | undefined;
    for await (const { event, value } of follow(this.#connection, call, options)) {
      if (event !== undefined) continue;
      const surface = value as Surface<State>;
      // Each new connection begins with the current value, which may not have changed.
      const current = JSON.stringify([surface.published, surface.state], bigintAsText);
      if (current !== previous) yield surface;
      previous = current;
    }
  }

  #surfacePath(name: string): string {
    return `${this.#path}/surfaces/${segment("a surface's name", name)}`;
  }

  #limit<T extends CallOptions>(label: string, options: T, keys: readonly (keyof T)[] = CALL_OPTIONS): Limit {
    checkOptions(label, options, keys);
    return this.#connection.limit(options);
  }
}

interface TranscriptPage {
  messages: TranscriptMessage[];
  more: boolean;
  cursor?: string;
}

/** A child's id is `PARENT/NAME`. Whole ids cannot be compared, because a handle's may lack its tenant. */
function depthOf(executionId: string): number {
  return executionId.split("/").length;
}

function bigintAsText(_key: string, value: unknown): unknown {
  return typeof value === "bigint" ? `${value}n` : value;
}
