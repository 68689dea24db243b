// `CompressionStream` and `DecompressionStream`.

import { Codec, DEFAULT_LEVEL, FINISH, MAX_WINDOW_BITS, NO_FLUSH } from "../web/codec.ts";
import { defineInterface, toChoice } from "../web/idl.ts";
import { type ReadableStream, TransformStream, type WritableStream } from "../web/streams.ts";
import { bytesOf } from "../web/text.ts";

function toFormat(format: unknown): CodecFormat {
  return toChoice("format", format, ["gzip", "deflate", "deflate-raw"]);
}

function transformWith(native: NativeCodec): TransformStream<BufferSource, Uint8Array> {
  const codec = new Codec(native);
  return new TransformStream({
    transform(chunk, controller) {
      const input = bytesOf(chunk);
      if (input.buffer instanceof SharedArrayBuffer)
        throw new TypeError("a chunk cannot be in shared memory");
      const rest = codec.push(input, NO_FLUSH, (output) => controller.enqueue(output));
      if (rest.length > 0) throw new TypeError("more bytes follow the end of the compressed data");
    },
    flush(controller) {
      codec.push(new Uint8Array(), FINISH, (output) => controller.enqueue(output));
      if (!codec.hasEnded) throw new TypeError("the compressed data ends too early");
    },
  });
}

export class CompressionStream {
  readonly #transform: TransformStream<BufferSource, Uint8Array>;

  constructor(format: unknown) {
    this.#transform = transformWith(
      __loom.newCompressor(toFormat(format), DEFAULT_LEVEL, MAX_WINDOW_BITS, undefined),
    );
  }

  get readable(): ReadableStream {
    return this.#transform.readable;
  }

  get writable(): WritableStream<BufferSource> {
    return this.#transform.writable;
  }
}
defineInterface(CompressionStream);

export class DecompressionStream {
  readonly #transform: TransformStream<BufferSource, Uint8Array>;

  constructor(format: unknown) {
    this.#transform = transformWith(__loom.newDecompressor(toFormat(format), undefined));
  }

  get readable(): ReadableStream {
    return this.#transform.readable;
  }

  get writable(): WritableStream<BufferSource> {
    return this.#transform.writable;
  }
}
defineInterface(DecompressionStream);
