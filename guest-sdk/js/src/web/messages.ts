// `Headers`, `Request` and `Response`.

import { fetchedResponses, fromWire } from "../failure.ts";
import { AbortSignal } from "./abort.ts";
import { PairList, type PairsInit, byName } from "./pairs.ts";
import { TextDecoder, bytesOf, concat } from "./text.ts";
import { URL, URLSearchParams } from "./url.ts";

export class Headers extends PairList {
  constructor(init?: PairsInit | null) {
    super();
    this.fill(init ?? []);
  }

  protected normalizeName(name: unknown): string {
    return String(name).toLowerCase();
  }

  get(name: unknown): string | null {
    return this.has(name) ? this.getAll(name).join(", ") : null;
  }

  getSetCookie(): string[] {
    return this.getAll("set-cookie");
  }

  override entries(): IteratorObject<[string, string]> {
    const joined = new Map<string, string>();
    for (const [name, value] of this.pairs) {
      joined.set(name, joined.has(name) ? `${joined.get(name)}, ${value}` : value);
    }
    return [...joined].toSorted(byName).values();
  }
}

/** A minimal `ReadableStream`, with only the methods that reading a body needs. */
export class Stream {
  readonly #chunks: AsyncIterator<Uint8Array>;
  isUsed = false;

  constructor(chunks: AsyncIterator<Uint8Array>) {
    this.#chunks = chunks;
  }

  [Symbol.asyncIterator](): AsyncIterator<Uint8Array> {
    this.isUsed = true;
    return this.#chunks;
  }

  async cancel(): Promise<void> {
    await this[Symbol.asyncIterator]().return?.();
  }

  getReader(): { read(): Promise<IteratorResult<Uint8Array>>; cancel(): Promise<void>; releaseLock(): void } {
    return { read: () => this[Symbol.asyncIterator]().next(), cancel: () => this.cancel(), releaseLock() {} };
  }
}

type BodyInit = string | BufferSource | URLSearchParams | Stream | null | undefined;

async function* singleChunk(bytes: Uint8Array | Promise<Uint8Array>): AsyncGenerator<Uint8Array> {
  yield bytes;
}

/** The headers and body that `Request` and `Response` have in common. */
class Message {
  readonly headers: Headers;
  body: Stream | null;

  constructor(body: BodyInit, headers: PairsInit | undefined) {
    this.headers = new Headers(headers);
    if (typeof body === "string" || body instanceof URLSearchParams) {
      const type = typeof body === "string" ? "text/plain" : "application/x-www-form-urlencoded";
      if (!this.headers.has("content-type")) this.headers.set("content-type", `${type};charset=UTF-8`);
      body = __loom.encodeText(body);
    }
    if (body === undefined || body === null || body instanceof Stream) {
      this.body = body ?? null;
    } else if (body instanceof ArrayBuffer || ArrayBuffer.isView(body)) {
      this.body = new Stream(singleChunk(bytesOf(body).slice()));
    } else {
      throw new TypeError("a body must be text, bytes or URLSearchParams; for JSON, use JSON.stringify");
    }
  }

  get bodyUsed(): boolean {
    return this.body?.isUsed ?? false;
  }

  async bytes(): Promise<Uint8Array<ArrayBuffer>> {
    if (this.bodyUsed) throw new TypeError("the body has been read already");
    return concat(await Array.fromAsync(this.body ?? []));
  }

  async arrayBuffer(): Promise<ArrayBuffer> {
    return (await this.bytes()).buffer;
  }

  async text(): Promise<string> {
    const bytes = await this.bytes();
    if (!fetchedResponses.has(this)) return new TextDecoder().decode(bytes);
    try {
      return __loom.responseText([...this.headers], bytes);
    } catch (failure) {
      throw fromWire(failure as WireFailure);
    }
  }

  async json(): Promise<unknown> {
    return __loom.parseJson(await this.text());
  }

  /** Returns a second stream with the same bytes. This message's own body stays readable. */
  protected copyBody(): Stream | null {
    if (!this.body) return null;
    const bytes = this.bytes();
    this.body = new Stream(singleChunk(bytes));
    return new Stream(singleChunk(bytes));
  }
}

export interface RequestInit {
  method?: string;
  headers?: PairsInit;
  body?: BodyInit;
  redirect?: RequestRedirect;
  signal?: AbortSignal | null;
}

export class Request extends Message {
  readonly url: string;
  readonly method: string;
  readonly redirect: RequestRedirect;
  readonly signal: AbortSignal;

  constructor(input: unknown, init: RequestInit = {}) {
    const base = input instanceof Request ? input : undefined;
    super(init.body ?? base?.body, init.headers ?? base?.headers);
    this.url = base?.url ?? new URL(input).href;
    this.method = (init.method ?? base?.method ?? "GET").toUpperCase();
    this.redirect = init.redirect ?? base?.redirect ?? "follow";
    this.signal = init.signal ?? base?.signal ?? new AbortSignal();
    if (this.body && ["GET", "HEAD"].includes(this.method)) {
      throw new TypeError(`a ${this.method} request cannot have a body; set \`method\``);
    }
  }

  clone(): Request {
    return new Request(this, { method: this.method, body: this.copyBody() });
  }
}

interface ResponseInit {
  status?: number;
  statusText?: string;
  headers?: PairsInit;
}

export class Response extends Message {
  static json(value: unknown, init?: ResponseInit): Response {
    const response = new Response(__loom.encodeText(JSON.stringify(value)), init);
    if (!response.headers.has("content-type")) response.headers.set("content-type", "application/json");
    return response;
  }

  readonly status: number;
  readonly statusText: string;
  url = "";
  redirected = false;

  constructor(body?: BodyInit, { status = 200, statusText = "", headers }: ResponseInit = {}) {
    super(body, headers);
    this.status = status;
    this.statusText = statusText;
  }

  get ok(): boolean {
    return this.status >= 200 && this.status < 300;
  }

  clone(): Response {
    const copy = new Response(this.copyBody(), this);
    const bodyStart = fetchedResponses.get(this);
    if (bodyStart) fetchedResponses.set(copy, bodyStart);
    return Object.assign(copy, { url: this.url, redirected: this.redirected });
  }
}
