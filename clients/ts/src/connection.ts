// Sends calls to one server, and repeats them after faults that may pass.
//
// A repeat sends the same bytes. So every caller must put an id in its body that lets the server recognise
// the repeat, or else say that the call is not repeatable.

import { createTransport } from "#transport";
import { Credentials, type TokenSource } from "./credentials.ts";
import { LoomError } from "./errors.ts";
import { parseJson, stringifyJson } from "./json.ts";
import { checkOptions } from "./options.ts";
import { backoffMs, type Duration, MAX_TIMER_MS, millis, pause } from "./time.ts";
import { createTransport as createFetchTransport } from "./transport/fetch.ts";
import type { Exchange, HttpRequest, HttpResponse, Transport } from "./transport/transport.ts";

export interface ClientOptions {
  /** The server's URL. The default is the environment variable `LOOM_SERVER`. */
  url?: string | undefined;
  /** The token, or a function that returns one. The default is the environment variable `LOOM_TOKEN`. */
  token?: TokenSource | undefined;
  /** The tenant to act for. A tenant's own token does not need this. */
  tenant?: string | undefined;
  /** How long a call may take, with its retries. The default is one minute. */
  timeout?: Duration | undefined;
  /** Sends every request through this function. By default, Node uses `node:http` and others use `fetch`. */
  fetch?: typeof fetch | undefined;
}

/** The options that every call takes. */
export interface CallOptions {
  /** How long this call may take, with its retries. */
  timeout?: Duration | undefined;
  /** Stops waiting. It does not undo what the server has already stored. */
  signal?: AbortSignal | undefined;
}

export const CALL_OPTIONS = ["timeout", "signal"] as const;

/** When a call gives up. */
export interface Limit {
  /** A time on the clock of `performance.now()`. */
  deadline: number;
  signal?: AbortSignal | undefined;
}

export interface Call {
  method: "GET" | "POST";
  path: string;
  body?: string;
  /** How long the call asks the server to wait before it responds. */
  waitMs?: number;
  /** If true, the call is repeated only when it is certain that the server has stored nothing. */
  isUnrepeatable?: boolean;
  /** If true, the call is never repeated, because its caller does that. */
  isSingleTry?: boolean;
  /** Called before a repeat, if an earlier try may have taken effect. */
  onRepeat?: () => void;
}

/** How long a first try may overrun its wait before the connection is taken to be dead. */
const FIRST_PATIENCE_MS = 20_000;
/** A wait ends this long before the deadline, so that the server's response arrives in time. */
const RESPONSE_MARGIN_MS = 250;
/** The longest wait in one call. Many proxies close a connection that is silent for 30 seconds. */
const MAX_WAIT_MS = 25_000;
/** The statuses after which a repeat may succeed. 502 and 504 come from a proxy. */
const PASSING_STATUSES = [408, 429, 502, 503, 504];
/** The system errors that occur before any byte of a request is sent. */
const CONNECT_ERRORS = ["ECONNREFUSED", "ENOTFOUND", "EAI_AGAIN"];

export function get(path: string, query: object = {}): Call {
  const fields: string[] = [];
  for (const [name, value] of Object.entries(query)) {
    if (value === undefined) continue;
    fields.push(`${name}=${encodeURIComponent(value instanceof Date ? value.toISOString() : value)}`);
  }
  return { method: "GET", path: fields.length > 0 ? `${path}?${fields.join("&")}` : path };
}

export function post(path: string, body: object): Call {
  return { method: "POST", path, body: stringifyJson(body) };
}

/** How long the next call may ask the server to wait. It is 0 once the deadline is too near to wait. */
export function nextWaitMs(limit: Limit): number {
  const left = limit.deadline - performance.now();
  return Math.max(0, Math.floor(Math.min(MAX_WAIT_MS, Math.max(left - RESPONSE_MARGIN_MS, left / 2))));
}

export function isPassing(error: unknown): error is LoomError {
  if (!(error instanceof LoomError)) return false;
  return error.code === "unreachable" || PASSING_STATUSES.includes(error.status ?? 0);
}

/** Converts a response that is not a success. */
export function refusal(status: number, text: string): LoomError {
  let error = new LoomError("bad-response", `HTTP ${status}, not from Loom: ${text.slice(0, 200)}`, {
    status,
  });
  try {
    const { code, message } = JSON.parse(text).error;
    if (typeof code === "string" && typeof message === "string")
      error = new LoomError(code, message, { status });
  } catch {
    // The body is not one of Loom's errors, so it comes from a proxy.
  }
  error.mayHaveTakenEffect = status >= 500;
  return error;
}

export function retryAfterMs(response: HttpResponse): number {
  return (Number(response.header("retry-after")) || 0) * 1000;
}

function environment(name: string): string | undefined {
  return globalThis.process?.env?.[name] || undefined;
}

function parseUrl(text: string | undefined): URL {
  if (text === undefined) throw new TypeError("the client needs a server; pass `url`, or set LOOM_SERVER");
  const url = URL.canParse(text) ? new URL(text) : undefined;
  if (url?.protocol !== "http:" && url?.protocol !== "https:") {
    throw new TypeError(`the server's URL must start with http:// or https://, but it is \`${text}\``);
  }
  return url;
}

/** The result of one try. */
type Tried =
  | { error: undefined; value: unknown }
  | { error: LoomError; retryAfterMs: number; isSlow: boolean };

export class Connection {
  readonly tenant: string | undefined;
  readonly timeoutMs: number;
  readonly credentials: Credentials;
  readonly #origin: string;
  readonly #transport: Transport;

  constructor(options: ClientOptions) {
    checkOptions("the client", options, ["url", "token", "tenant", "timeout", "fetch"]);
    const url = parseUrl(options.url ?? environment("LOOM_SERVER"));
    this.credentials = new Credentials(options.token ?? environment("LOOM_TOKEN"));
    this.tenant = options.tenant;
    this.timeoutMs = millis("timeout", options.timeout ?? "1m");
    this.#origin = url.origin;
    this.#transport = options.fetch ? createFetchTransport(url, options.fetch) : createTransport(url);
  }

  limit({ timeout, signal }: CallOptions = {}, defaultMs = this.timeoutMs): Limit {
    const ms = timeout === undefined ? defaultMs : millis("timeout", timeout);
    return { deadline: performance.now() + ms, signal };
  }

  /** The limit for one call of a wait that may have no end. It keeps a dead server from going unnoticed. */
  limitOfPoll(limit: Limit, waitMs: number): Limit {
    return { ...limit, deadline: Math.min(limit.deadline, performance.now() + waitMs + this.timeoutMs) };
  }

  /** Sends a request once. */
  open(call: Call, headers?: HttpRequest["headers"]): Exchange {
    const { method, path, body } = call;
    const all: HttpRequest["headers"] = { "content-type": "application/json", ...headers };
    if (this.credentials.header) all.authorization = this.credentials.header;
    return this.#transport({ method, path, body, headers: all });
  }

  /**
   * Waits for a result or a reply. The test kit overrides this to skip time meanwhile. `isReady` asks the
   * server, without waiting, whether `work` is about to finish.
   */
  waitFor<T>(work: Promise<T>, _isReady: () => Promise<boolean>): Promise<T> {
    return work;
  }

  /** Sends `call` until it succeeds, is refused or reaches `limit`. Returns the response's JSON. */
  async call<T>(call: Call, limit: Limit): Promise<T> {
    let mayHaveTakenEffect = false;
    let patienceMs = FIRST_PATIENCE_MS;
    let hasRenewed = false;
    for (let failures = 1; ; failures++) {
      limit.signal?.throwIfAborted();
      if (this.credentials.isStale) await this.credentials.renew(limit.deadline, limit.signal);
      const header = this.credentials.header;
      const allowedMs = Math.min((call.waitMs ?? 0) + patienceMs, limit.deadline - performance.now());
      const tried = await this.#tryOnce(call, allowedMs, limit.signal);
      if (!tried.error) return tried.value as T;
      limit.signal?.throwIfAborted();

      const { error } = tried;
      mayHaveTakenEffect ||= call.method === "POST" && error.mayHaveTakenEffect;
      error.mayHaveTakenEffect = mayHaveTakenEffect;
      if (error.status === 401 && this.credentials.discard(header) && !hasRenewed) {
        hasRenewed = true;
        continue;
      }
      const delayMs = tried.retryAfterMs + backoffMs(failures);
      const hasTime = performance.now() + delayMs + 1 < limit.deadline;
      const mayRepeat = !call.isSingleTry && !(call.isUnrepeatable && mayHaveTakenEffect);
      if (!isPassing(error) || !hasTime || !mayRepeat) throw error;
      if (mayHaveTakenEffect) call.onRepeat?.();
      // A large body on a slow link needs more time than a dead connection deserves.
      if (tried.isSlow) patienceMs *= 2;
      await pause(delayMs, limit.signal);
    }
  }

  /** Yields the items under `key` on each page of a list. `callFor` returns the call that fetches one page. */
  async *pages<Item>(
    key: string,
    callFor: (cursor: string | undefined) => Call,
    options: CallOptions,
  ): AsyncGenerator<Item, void> {
    let cursor: string | undefined;
    do {
      const page = await this.call<Record<string, unknown>>(callFor(cursor), this.limit(options));
      yield* page[key] as Item[];
      cursor = page.next as string | undefined;
    } while (cursor);
  }

  /** Converts an error of the transport. */
  unreachable(cause: unknown): LoomError {
    // `fetch` wraps the system's error.
    const inner = ((cause as Error)?.cause ?? cause) as { code?: string; message?: string } | undefined;
    const message = `cannot reach ${this.#origin}: ${inner?.message || inner?.code || cause}`;
    const error = new LoomError("unreachable", message, { cause });
    error.mayHaveTakenEffect = !CONNECT_ERRORS.includes(inner?.code ?? "");
    return error;
  }

  async #tryOnce(call: Call, allowedMs: number, signal: AbortSignal | undefined): Promise<Tried> {
    const exchange = this.open(call);
    let isSlow = false;
    const timer = setTimeout(
      () => {
        isSlow = true;
        exchange.abort();
      },
      Math.min(Math.max(allowedMs, 1), MAX_TIMER_MS),
    );
    signal?.addEventListener("abort", exchange.abort);
    let response: HttpResponse;
    let text: string;
    try {
      response = await exchange.response;
      text = await response.text();
    } catch (cause) {
      const error = this.unreachable(isSlow ? new Error("it did not respond in time") : cause);
      return { error, retryAfterMs: 0, isSlow };
    } finally {
      clearTimeout(timer);
      signal?.removeEventListener("abort", exchange.abort);
    }
    if (response.status >= 200 && response.status < 300) {
      try {
        return { error: undefined, value: parseJson(text) };
      } catch {
        // `refusal` reports a body that is not JSON.
      }
    }
    return { error: refusal(response.status, text), retryAfterMs: retryAfterMs(response), isSlow };
  }
}
