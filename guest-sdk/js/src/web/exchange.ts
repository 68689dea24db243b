// One HTTP request and its response, as they pass through the host. The two bodies flow independently.

import { fromWire } from "../failure.ts";
import { type ToolLoop, endOnlyAfter } from "../tool.ts";
import type { AbortSignal } from "./abort.ts";
import type { BodyReader } from "./body.ts";
import type { ChunkSource } from "./streams.ts";

/** The host copies the bytes of each write, even those that it has no room for. */
const MAX_WRITE_BYTES = 64 << 10;

type Chunk = Uint8Array<ArrayBuffer>;

export interface Upload {
  reader: BodyReader;
  /** The value of `content-length`. Without one, the body is sent in chunks. */
  length: number | undefined;
}

let lastId = 0;

export class Exchange implements ChunkSource {
  readonly #id = ++lastId;
  readonly #loop: ToolLoop;
  readonly #signal: AbortSignal | null;
  /** The request's body, until all of it is sent. */
  #upload: Upload | undefined;
  /** True if the server took the request, so the rest of its body must be sent even after the response. */
  #isAccepted = false;
  #isReading = true;
  /** A chunk that `peek` took from the host. */
  #peeked: Chunk | undefined;
  /** What broke off the exchange. Each later read throws it. */
  #broken: { reason: unknown } | undefined;
  readonly #onAbort = (): void =>
    this.#breakOff(this.#signal?.reason ?? new DOMException("This operation was aborted", "AbortError"));

  constructor(loop: ToolLoop, signal: AbortSignal | null) {
    this.#loop = loop;
    this.#signal = signal;
  }

  /** Sends the request, and resolves when the head of the response has arrived. */
  async send(head: Parameters<Native["httpSend"]>[1], upload: Upload | undefined): Promise<ResponseHead> {
    this.#upload = upload;
    if (this.#signal?.aborted) {
      this.#onAbort();
      throw this.#broken?.reason;
    }
    try {
      __loom.httpSend(this.#id, head, upload !== undefined);
    } catch (failure) {
      const error = fromWire(failure as WireFailure);
      this.#breakOff(error);
      throw error;
    }
    this.#signal?.addEventListener("abort", this.#onAbort);
    const sending = upload && this.#sendBody(upload).catch((error: unknown) => this.#breakOff(error));
    const response = (await this.#nextPart()) as ResponseHead;
    this.#isAccepted = response.status < 300;
    if (sending && this.#upload && this.#isAccepted) endOnlyAfter(sending);
    return response;
  }

  async #sendBody({ reader, length }: Upload): Promise<void> {
    let total = 0;
    for (let chunk = await reader.read(); chunk; chunk = await reader.read()) {
      total += chunk.length;
      if (length !== undefined && total > length) break;
      for (let offset = 0; offset < chunk.length;) {
        const piece = chunk.subarray(offset, offset + MAX_WRITE_BYTES);
        const written = __loom.httpWrite(this.#id, piece) || (await this.#loop.writeRequest(this.#id, piece));
        if (written === null) return this.#stopSending(new TypeError("the server stopped reading the body"));
        offset += written;
      }
    }
    if (!this.#upload) return;
    if (length !== undefined && total !== length) {
      throw new TypeError(
        `the request's body does not have the ${length} bytes that \`content-length\` says`,
      );
    }
    __loom.httpEndBody(this.#id, true);
    this.#upload = undefined;
    this.#releaseSignal();
  }

  #stopSending(reason: unknown): void {
    const upload = this.#upload;
    this.#upload = undefined;
    if (upload) __loom.httpEndBody(this.#id, false);
    upload?.reader.cancel?.(reason);
    this.#releaseSignal();
  }

  #releaseSignal(): void {
    if (!this.#upload && !this.#isReading) this.#signal?.removeEventListener("abort", this.#onAbort);
  }

  #breakOff(reason: unknown): void {
    this.#broken ??= { reason };
    this.#stopSending(reason);
    this.cancel();
  }

  /** Closes the response. A read that is waiting then gives `null`. */
  cancel(): void {
    this.#isReading = false;
    __loom.httpClose(this.#id);
    if (!this.#isAccepted && this.#upload)
      this.#stopSending(new TypeError("the server has answered already"));
    this.#releaseSignal();
  }

  async #nextPart(): Promise<ResponseHead | Uint8Array | null> {
    try {
      const part = await this.#loop.readResponse!(this.#id);
      if (this.#broken) throw this.#broken.reason;
      if (part === null) this.cancel();
      return part;
    } catch (error) {
      this.#breakOff(error);
      throw error;
    }
  }

  /** Returns a copy of the start of the response's body, if it has arrived. `read` still gives those bytes. */
  peek(): Uint8Array | undefined {
    try {
      this.#peeked = (__loom.httpRead(this.#id) as Chunk | null | undefined) ?? undefined;
    } catch (failure) {
      this.#breakOff(fromWire(failure as WireFailure));
    }
    return this.#peeked?.slice();
  }

  read(): Promise<Chunk | null> | Chunk {
    const peeked = this.#peeked;
    this.#peeked = undefined;
    return peeked && !this.#broken ? peeked : (this.#nextPart() as Promise<Chunk | null>);
  }

  /** Reads the response to its end, so that the host knows that the request was answered. */
  async drain(): Promise<void> {
    while (await this.read());
  }
}
