// The body of a request or a response.
//
// Most bodies are never read as a stream. So a body holds plain bytes or a source of chunks, and creates its
// stream only if the script asks for it.

import { Blob, blobBytes } from "./blob.ts";
import { FormData } from "./form-data.ts";
import { isObject } from "./idl.ts";
import { encodeMultipart } from "./multipart.ts";
import { type ChunkSource, ReadableStream, isDisturbed, streamFrom, streamOf } from "./streams.ts";
import { bytesOf, concat, isBufferSource } from "./text.ts";
import { URLSearchParams } from "./url.ts";

/** Reads a body one chunk at a time. `read` gives `null` at the end. */
export interface BodyReader {
  read(): Promise<Uint8Array | null> | Uint8Array | null;
  cancel?(reason: unknown): unknown;
}

export class Body {
  /** The whole body, if it was given as a value. These bytes never change, so they can be sent again. */
  readonly bytes: Uint8Array | undefined;
  readonly #source: ChunkSource | undefined;
  /** Once there is a stream, every read goes through it. */
  #stream: ReadableStream | undefined;
  #isTaken = false;

  constructor(content: Uint8Array | ChunkSource | ReadableStream) {
    if (content instanceof Uint8Array) this.bytes = content;
    else if (content instanceof ReadableStream) this.#stream = content;
    else this.#source = content;
  }

  get stream(): ReadableStream {
    if (this.#stream) return this.#stream;
    if (!this.#isTaken) return (this.#stream = this.bytes ? streamOf(this.bytes) : streamFrom(this.#source!));
    // The body was read without a stream. This stream is locked and disturbed, as that stream would be.
    this.#stream = new ReadableStream();
    void this.#stream.getReader().cancel();
    return this.#stream;
  }

  get isUsed(): boolean {
    return this.#isTaken || (this.#stream !== undefined && isDisturbed(this.#stream));
  }

  checkUsable(): void {
    if (this.isUsed) throw new TypeError("the body has been read already");
    if (this.#stream?.locked) throw new TypeError("the body is locked to a reader");
  }

  /** Marks the body as used, and returns the only reader that it will have. */
  take(): BodyReader {
    this.checkUsable();
    this.#isTaken = true;
    if (this.#stream) return streamReader(this.#stream);
    if (this.#source) return this.#source;
    const chunks = [this.bytes!];
    return { read: () => chunks.pop() ?? null };
  }

  /** Gives bytes that the caller may keep and change. */
  async readAll(): Promise<Uint8Array<ArrayBuffer>> {
    const reader = this.take();
    const chunks: Uint8Array[] = [];
    for (let chunk = await reader.read(); chunk; chunk = await reader.read()) {
      // A script's stream may fill the same buffer again.
      chunks.push(this.#stream && !this.#source ? chunk.slice() : chunk);
    }
    const isOwned = chunks.length === 1 && this.#source && !this.#stream;
    return isOwned ? (chunks[0] as Uint8Array<ArrayBuffer>) : concat(chunks);
  }

  /** Returns a second body with the same content. This body stays readable. */
  clone(): Body {
    this.checkUsable();
    if (this.bytes) return new Body(this.bytes);
    const [own, other] = this.stream.tee();
    this.#stream = own;
    return new Body(other);
  }

  /** Moves the content to a new body, and marks this body as used. */
  move(): Body {
    const reader = this.take();
    if (this.bytes) return new Body(this.bytes);
    return new Body({
      async read() {
        let chunk = await reader.read();
        while (chunk?.length === 0) chunk = await reader.read();
        return chunk?.slice() ?? null;
      },
      cancel: (reason: unknown) => reader.cancel?.(reason),
    });
  }
}

function streamReader(stream: ReadableStream): BodyReader {
  const reader = stream.getReader();
  return {
    async read() {
      const { done, value } = await reader.read();
      if (done) return null;
      if (!(value instanceof Uint8Array)) throw new TypeError("each chunk of a body must be a Uint8Array");
      // This view's `slice` copies, unlike that of a subclass from Node.
      return bytesOf(value as Uint8Array<ArrayBuffer>);
    },
    cancel: (reason) => reader.cancel(reason).catch(() => {}),
  };
}

/** Adapts an async iterable, such as one of Node's streams. As on Node, it may give text as well as bytes. */
function iterableSource(iterable: AsyncIterable<string | BufferSource>): ChunkSource {
  const iterator = iterable[Symbol.asyncIterator]();
  return {
    async read() {
      for (let next = await iterator.next(); !next.done; next = await iterator.next()) {
        const bytes =
          typeof next.value === "string" ? __loom.encodeText(next.value) : bytesOf(next.value).slice();
        if (bytes.length > 0) return bytes;
      }
      return null;
    },
    cancel: () => iterator.return?.(),
  };
}

/** Converts what a script gave as a body. `type` is the content type that such a value implies. */
export function extractBody(value: unknown): { body: Body; type?: string } {
  if (!isObject(value)) return { body: new Body(__loom.encodeText(value)), type: "text/plain;charset=UTF-8" };
  if (isBufferSource(value)) return { body: new Body(bytesOf(value).slice()) };
  if (value instanceof Blob) return { body: new Body(blobBytes(value)), type: value.type };
  if (value instanceof URLSearchParams) {
    return {
      body: new Body(__loom.encodeText(value)),
      type: "application/x-www-form-urlencoded;charset=UTF-8",
    };
  }
  if (value instanceof FormData) {
    const { bytes, type } = encodeMultipart(value);
    return { body: new Body(bytes), type };
  }
  if (value instanceof ReadableStream) {
    const body = new Body(value);
    body.checkUsable();
    return { body };
  }
  if (Symbol.asyncIterator in value)
    return { body: new Body(iterableSource(value as AsyncIterable<string>)) };
  // The web would send "[object Object]", which is never what the script meant.
  const text = Array.isArray(value) ? undefined : `${value}`;
  if (text === undefined || /^\[object \w+\]$/.test(text)) {
    throw new TypeError(
      "a body must be text, bytes, a Blob, FormData, URLSearchParams or a stream; for JSON, use JSON.stringify",
    );
  }
  return extractBody(text);
}
