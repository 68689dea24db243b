// `http.ClientRequest`, which sends its request as `fetch` does, once its body is complete.

import { AbortController } from "../../web/abort.ts";
import { Body } from "../../web/body.ts";
import { send } from "../../web/fetch.ts";
import { TOKEN } from "../../web/headers.ts";
import { Request, requestState } from "../../web/request.ts";
import type { Response } from "../../web/response.ts";
import { concat } from "../../web/text.ts";
import { Writable } from "../stream.ts";
import { Buffer } from "./buffer.ts";
import { abortError, codedError, unsupportedError } from "./errors.ts";
import { IncomingMessage, RequestSocket } from "./http-response.ts";
import { nextTick } from "./next-tick.ts";

type HeaderValue = string | number | string[];
type Done = (error?: unknown) => void;

interface RequestOptions {
  protocol?: string;
  hostname?: string;
  host?: string;
  port?: string | number;
  path?: string;
  method?: string;
  auth?: string;
  headers?: Record<string, HeaderValue> | string[];
  agent?: { options?: Exports };
  timeout?: number;
  signal?: AbortSignal;
}

/** A request that ignored one of these options would not be the request that the script asked for. */
const CONNECTION_OPTIONS = ["socketPath", "createConnection", "ca", "cert", "pfx"];

export function validateHeaderName(name: string): void {
  if (typeof name === "string" && TOKEN.test(name)) return;
  throw codedError(TypeError, "ERR_INVALID_HTTP_TOKEN", `Header name must be a valid HTTP token ["${name}"]`);
}

export function validateHeaderValue(name: string, value: unknown): void {
  if (value === undefined) {
    throw codedError(
      TypeError,
      "ERR_HTTP_INVALID_HEADER_VALUE",
      `Invalid value "undefined" for header "${name}"`,
    );
  }
  if (/[^\t -~\x80-\xff]/.test(String(value))) {
    throw codedError(TypeError, "ERR_INVALID_CHAR", `Invalid character in header content ["${name}"]`);
  }
}

function urlOptions(url: URL): RequestOptions {
  const { protocol, hostname, port, username, password } = url;
  const auth = username || password ? decodeURIComponent(`${username}:${password}`) : undefined;
  return { protocol, hostname, port, path: url.pathname + url.search, auth };
}

/** Merges the arguments of `request`, which are a URL, options and a callback. Each may be missing. */
function mergeOptions(values: unknown[]): RequestOptions {
  const options: RequestOptions = {};
  for (const value of values) {
    const isUrl = typeof value === "string" || value instanceof URL;
    if (typeof value !== "function") Object.assign(options, isUrl ? urlOptions(new URL(value)) : value);
  }
  const unsupported = CONNECTION_OPTIONS.find(
    (name) => Reflect.get(options, name) ?? options.agent?.options?.[name],
  );
  if (unsupported) {
    throw unsupportedError(
      `The request option \`${unsupported}\``,
      "the host makes the connection, so remove it",
    );
  }
  return options;
}

/** Starts a request. `values` are the arguments of `http.request`. */
export function startRequest(protocol: string, values: unknown[]): ClientRequest {
  const options = mergeOptions(values);
  if (options.protocol && options.protocol !== protocol) {
    const message = `Protocol "${options.protocol}" not supported. Expected "${protocol}"`;
    throw codedError(TypeError, "ERR_INVALID_PROTOCOL", message);
  }
  return new ClientRequest(
    { ...options, protocol },
    values.at(-1) instanceof Function ? values.at(-1) : undefined,
  );
}

export class ClientRequest extends Writable {
  method: string;
  protocol: string;
  host: string;
  path: string;
  agent: unknown;
  socket: RequestSocket;
  res: IncomingMessage | undefined;
  headersSent = false;
  aborted = false;
  reusedSocket = false;
  readonly #origin: string;
  /** Maps the lower-case name of each header to its name as given, and its value. */
  readonly #headers = new Map<string, { name: string; value: HeaderValue }>();
  readonly #chunks: Uint8Array[] = [];
  readonly #controller = new AbortController();
  #idleMs = 0;
  #idleTimer: number | undefined;

  constructor(...values: unknown[]) {
    // The request lasts until its response has been read, which is long after its body is written.
    super({ autoDestroy: false });
    const options = mergeOptions(values);
    this.method = (options.method || "GET").toUpperCase();
    this.protocol = options.protocol || "http:";
    this.host = options.hostname || options.host || "localhost";
    this.path = options.path || "/";
    this.agent = options.agent;
    if (!this.path.startsWith("/")) {
      throw unsupportedError("A request path that does not start with /", "send the request without a proxy");
    }
    if (/[^!-\xff]/.test(this.path)) {
      throw codedError(TypeError, "ERR_UNESCAPED_CHARACTERS", "Request path contains unescaped characters");
    }
    const isBareIpv6 = /^[^[]*:.*:/.test(this.host);
    const port = options.port ? `:${options.port}` : "";
    this.#origin = new URL(`${this.protocol}//${isBareIpv6 ? `[${this.host}]` : this.host}${port}`).origin;
    this.#setInitialHeaders(options);
    this.socket = new RequestSocket({
      encrypted: this.protocol === "https:",
      setTimeout: (ms, callback) => this.setTimeout(ms, callback),
      destroy: (error) => this.destroy(error),
    });

    const onResponse = values.at(-1);
    if (typeof onResponse === "function") this.once("response", onResponse as () => void);
    if (options.timeout) this.setTimeout(options.timeout);
    if (options.signal) this.#destroyOnAbort(options.signal);
    nextTick(() => {
      if (this.destroyed) return;
      this.emit("socket", this.socket);
      // Nothing is sent before the body is complete, so the server cannot be the one to ask for it.
      if (this.hasHeader("expect")) this.emit("continue");
    });
  }

  #setInitialHeaders({ headers, auth }: RequestOptions): void {
    if (Array.isArray(headers)) {
      const flat = headers.flat();
      for (let index = 0; index < flat.length; index += 2) this.appendHeader(flat[index], flat[index + 1]);
    } else {
      for (const [name, value] of Object.entries(headers ?? {})) this.setHeader(name, value);
    }
    if (auth && !this.hasHeader("authorization")) {
      this.setHeader("Authorization", `Basic ${Buffer.from(auth).toString("base64")}`);
    }
  }

  #destroyOnAbort(signal: AbortSignal): void {
    const onAbort = (): void => void this.destroy(abortError(signal));
    if (signal.aborted) return onAbort();
    signal.addEventListener("abort", onAbort);
    this.once("close", () => signal.removeEventListener("abort", onAbort));
  }

  get finished(): boolean {
    return this.writableEnded;
  }

  setHeader(name: string, value: HeaderValue): this {
    if (this.headersSent) {
      throw codedError(
        Error,
        "ERR_HTTP_HEADERS_SENT",
        "Cannot set headers after they are sent to the client",
      );
    }
    validateHeaderName(name);
    validateHeaderValue(name, value);
    this.#headers.set(name.toLowerCase(), { name, value });
    return this;
  }

  appendHeader(name: string, value: HeaderValue): this {
    const earlier = this.getHeader(name);
    return this.setHeader(name, earlier === undefined ? value : [earlier, value].flat().map(String));
  }

  getHeader(name: string): HeaderValue | undefined {
    return this.#headers.get(name.toLowerCase())?.value;
  }

  getHeaders(): Record<string, HeaderValue> {
    return Object.fromEntries([...this.#headers].map(([name, { value }]) => [name, value]));
  }

  getHeaderNames(): string[] {
    return [...this.#headers.keys()];
  }

  getRawHeaderNames(): string[] {
    return [...this.#headers.values()].map(({ name }) => name);
  }

  hasHeader(name: string): boolean {
    return this.#headers.has(name.toLowerCase());
  }

  removeHeader(name: string): void {
    this.#headers.delete(name.toLowerCase());
  }

  /** Emits `timeout` when nothing has happened for `ms`. As on Node, that does not end the request. */
  setTimeout(ms: number, callback?: () => void): this {
    if (callback) this.once("timeout", callback);
    this.#idleMs = ms;
    this.#restartIdleTimer();
    return this;
  }

  #restartIdleTimer(): void {
    clearTimeout(this.#idleTimer);
    if (!this.#idleMs || this.destroyed) return;
    this.#idleTimer = setTimeout(() => {
      for (const emitter of [this.socket, this, this.res]) emitter?.emit("timeout");
    }, this.#idleMs);
  }

  // The host owns the connection, so these methods have nothing to do.
  flushHeaders(): void {}

  setNoDelay(): void {}

  setSocketKeepAlive(): void {}

  abort(): void {
    if (!this.aborted) nextTick(() => this.emit("abort"));
    this.aborted = true;
    this.destroy();
  }

  override _write(chunk: Uint8Array, _encoding: string, done: Done): void {
    // The writer may reuse its buffer once it is called back.
    this.#chunks.push(new Uint8Array(chunk));
    this.#restartIdleTimer();
    done();
  }

  override _final(done: Done): void {
    this.headersSent = true;
    this.#send().then(
      (response) => nextTick(() => this.#receive(response)),
      (error) => this.destroy(error),
    );
    done();
  }

  async #send(): Promise<Response> {
    const { signal } = this.#controller;
    const request = requestState(
      new Request(this.#origin, { method: this.method, signal, redirect: "manual" }),
    );
    for (const [name, { value }] of this.#headers) {
      if (name !== "expect") request.headers.set(name, [value].flat().join(name === "cookie" ? "; " : ", "));
    }
    const host = request.headers.get("host");
    if (host && URL.parse(`${this.protocol}//${host}`)?.origin !== this.#origin) {
      throw unsupportedError("A `host` header that names another server", "put that server in the URL");
    }
    // Parsing the path would remove its `..` and change its escapes, which a signature may cover. So this
    // escapes only the characters that the host refuses.
    request.url.pathname = this.path.replace(/["<>\x7f-\xff]/g, encodeURIComponent);
    // Unlike `fetch`, Node lets a GET request have a body.
    const bytes = concat(this.#chunks.splice(0));
    if (bytes.length > 0) request.body = new Body(bytes);
    return await send(request);
  }

  #receive(response: Response): void {
    if (this.destroyed) return;
    this.#restartIdleTimer();
    this.res = new IncomingMessage(this.socket, response, () => this.#restartIdleTimer());
    Object.assign(this.res, { req: this }).once("close", () => this.destroy());
    if (!this.emit("response", this.res)) this.res.resume();
  }

  override _destroy(error: unknown, done: Done): void {
    clearTimeout(this.#idleTimer);
    if (!this.res?.complete) {
      this.res?.destroy(error ?? codedError(Error, "ECONNRESET", "aborted"));
      this.#controller.abort();
    }
    nextTick(() => this.socket.emit("close"));
    const isHangUp = !this.res && (this.headersSent || !this.aborted);
    done(error ?? (isHangUp ? codedError(Error, "ECONNRESET", "socket hang up") : undefined));
  }
}
