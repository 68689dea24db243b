// `http.IncomingMessage`, which reads a response from `fetch`.

import type { Response } from "../../web/response.ts";
import { Readable } from "../stream.ts";
import { asBuffer } from "./buffer.ts";
import EventEmitter from "./emitter.ts";
import { nextTick } from "./next-tick.ts";

/** Stands in for a request's socket, which the host owns. Packages wait for it and tune it. */
export class RequestSocket extends EventEmitter {
  readonly connecting = false;
  readonly readable = true;
  readonly writable = true;
  readonly encrypted: boolean;
  readonly setTimeout: (ms: number, callback?: () => void) => void;
  readonly destroy: (error?: unknown) => void;

  constructor(parts: Pick<RequestSocket, "encrypted" | "setTimeout" | "destroy">) {
    super();
    this.encrypted = parts.encrypted;
    this.setTimeout = parts.setTimeout;
    this.destroy = parts.destroy;
  }

  setKeepAlive(): this {
    return this;
  }

  setNoDelay(): this {
    return this;
  }

  ref(): this {
    return this;
  }

  unref(): this {
    return this;
  }
}

export class IncomingMessage extends Readable {
  httpVersion = "1.1";
  httpVersionMajor = 1;
  httpVersionMinor = 1;
  statusCode: number | null = null;
  statusMessage: string | null = null;
  headers: Record<string, string | string[]> = {};
  rawHeaders: string[] = [];
  trailers = {};
  rawTrailers = [];
  url = "";
  method = null;
  complete = false;
  aborted = false;
  socket: RequestSocket;
  connection: RequestSocket;
  #reader: { read(): Promise<{ value?: Uint8Array }> } | undefined;
  readonly #onActivity: (() => void) | undefined;

  constructor(socket: RequestSocket, response?: Response, onActivity?: () => void) {
    super();
    this.socket = socket;
    this.connection = socket;
    this.#onActivity = onActivity;
    if (!response) return;
    this.statusCode = response.status;
    this.statusMessage = response.statusText;
    this.headers = Object.fromEntries(response.headers);
    if (this.headers["set-cookie"]) this.headers["set-cookie"] = response.headers.getSetCookie();
    this.rawHeaders = [...response.headers].flat();
    this.#reader = response.body?.getReader();
  }

  setTimeout(ms: number, callback?: () => void): this {
    if (callback) this.on("timeout", callback);
    this.socket.setTimeout(ms);
    return this;
  }

  override _read(): void {
    Promise.resolve(this.#reader?.read()).then(
      // If a listener throws in a tick, the tool fails. In a promise's callback, the stream would only stall.
      (part) => nextTick(() => this.#receive(part?.value)),
      (error) => this.destroy(error),
    );
  }

  #receive(chunk: Uint8Array | undefined): void {
    if (this.destroyed) return;
    this.#onActivity?.();
    this.complete = !chunk;
    this.push(chunk ? asBuffer(chunk) : null);
  }

  override _destroy(error: unknown, done: (error?: unknown) => void): void {
    this.aborted = !this.complete;
    if (this.aborted) this.emit("aborted");
    // As on Node, a response with no listener for errors ends without one.
    done(this.listenerCount("error") ? error : undefined);
  }
}
