// `node:zlib`, with gzip and deflate. Brotli and Zstandard are left out, because their code and data are large.

import { FINISH, NO_FLUSH } from "../web/codec.ts";
import { bytesOf, isBufferSource } from "../web/text.ts";
import { Buffer } from "./internal/buffer.ts";
import { checkFunction, codedError, invalidType } from "./internal/errors.ts";
import { defaultExport, unsupportedExports } from "./internal/exports.ts";
import { nextTick } from "./internal/next-tick.ts";
import { ERROR_NUMBERS, Engine, type Mode, type ZlibOptions } from "./internal/zlib-engine.ts";
import { Transform } from "./stream.ts";
import * as self from "./zlib.ts";

type Input = string | BufferSource;
type Done = (error?: unknown, result?: unknown) => void;

export const constants = Object.freeze({
  ...ERROR_NUMBERS,
  Z_NO_FLUSH: NO_FLUSH,
  Z_PARTIAL_FLUSH: 1,
  Z_SYNC_FLUSH: 2,
  Z_FULL_FLUSH: 3,
  Z_FINISH: FINISH,
  Z_BLOCK: 5,
  Z_NO_COMPRESSION: 0,
  Z_BEST_SPEED: 1,
  Z_BEST_COMPRESSION: 9,
  Z_DEFAULT_COMPRESSION: -1,
  Z_DEFAULT_STRATEGY: 0,
  Z_FILTERED: 1,
  Z_HUFFMAN_ONLY: 2,
  Z_RLE: 3,
  Z_FIXED: 4,
  Z_MIN_WINDOWBITS: 8,
  Z_MAX_WINDOWBITS: 15,
  Z_DEFAULT_WINDOWBITS: 15,
  Z_MIN_CHUNK: 64,
  Z_MAX_CHUNK: Infinity,
  Z_DEFAULT_CHUNK: 16384,
  Z_MIN_MEMLEVEL: 1,
  Z_MAX_MEMLEVEL: 9,
  Z_DEFAULT_MEMLEVEL: 8,
  Z_MIN_LEVEL: -1,
  Z_MAX_LEVEL: 9,
  Z_DEFAULT_LEVEL: -1,
});

/** Maps each error's name to its number, and each number to its name. */
export const codes = Object.freeze({
  ...ERROR_NUMBERS,
  ...Object.fromEntries(Object.entries(ERROR_NUMBERS).map(([name, number]) => [number, name])),
});

function toBytes(input: Input): Uint8Array {
  if (typeof input === "string") return __loom.encodeText(input);
  if (!isBufferSource(input)) throw invalidType("buffer", "a string, a Buffer or an ArrayBuffer", input);
  return bytesOf(input);
}

export function crc32(data: Input, initial = 0): number {
  return __loom.crc32(toBytes(data), initial >>> 0);
}

/** Maps each empty chunk that `flush` wrote to the kind of flush that it stands for. */
const flushRequests = new WeakMap<object, number>();

class ZlibStream extends Transform {
  readonly #engine: Engine;
  readonly #options: ZlibOptions;

  constructor(mode: Mode, options: ZlibOptions) {
    // For a stream, `flush` would name a function.
    super({ ...options, flush: undefined, encoding: undefined, objectMode: false });
    this.#engine = new Engine(mode, options);
    this.#options = options;
  }

  get bytesWritten(): number {
    return this.#engine.bytesWritten;
  }

  #run(input: Uint8Array, flush: number, done: Done): void {
    try {
      this.#engine.push(input, flush, (output) => this.push(Buffer.from(output.buffer)));
    } catch (error) {
      return done(error);
    }
    if (this.#engine.hasTrailingInput) this.push(null);
    // Node does this work on another thread, so its callers expect no answer before they return.
    nextTick(done);
  }

  _transform(chunk: Uint8Array, _encoding: string, done: Done): void {
    this.#run(chunk, flushRequests.get(chunk) ?? this.#options.flush ?? NO_FLUSH, done);
  }

  _flush(done: Done): void {
    this.#run(new Uint8Array(), this.#options.finishFlush ?? FINISH, done);
  }

  flush(kindOrDone?: number | Done, callback?: Done): void {
    const done = typeof kindOrDone === "function" ? kindOrDone : callback;
    if (this.writableEnded) {
      if (done && this.writableFinished) nextTick(done);
      else if (done) this.once("end", done);
      return;
    }
    const request = Buffer.alloc(0);
    flushRequests.set(request, typeof kindOrDone === "number" ? kindOrDone : constants.Z_FULL_FLUSH);
    this.write(request, done);
  }

  params(): never {
    return unsupportedExports("zlib", "choose the level when you create the stream").params();
  }

  reset(): void {
    this.#engine.reset();
  }

  close(done?: Done): void {
    if (done && this.closed) nextTick(done);
    else if (done) this.once("close", done);
    this.destroy();
  }
}

function runWhole(engine: Engine, input: Uint8Array, options: ZlibOptions): unknown {
  const { finishFlush = FINISH, maxOutputLength = Infinity } = options;
  const chunks: Uint8Array[] = [];
  let length = 0;
  engine.push(input, finishFlush, (output) => {
    length += output.length;
    if (length > maxOutputLength) {
      const message = `Cannot create a Buffer larger than ${maxOutputLength} bytes`;
      throw codedError(RangeError, "ERR_BUFFER_TOO_LARGE", message);
    }
    chunks.push(output);
  });
  const buffer = Buffer.concat(chunks);
  return options.info ? { buffer, engine } : buffer;
}

/** The four ways to use one mode, such as `Gzip`, `createGzip`, `gzip` and `gzipSync`. */
interface Forms {
  Stream: new (options?: ZlibOptions) => ZlibStream;
  create(options?: ZlibOptions): ZlibStream;
  withCallback(input: Input, optionsOrDone: ZlibOptions | Done, done?: Done): void;
  sync(input: Input, options?: ZlibOptions): unknown;
}

function formsOf(name: string, mode: Mode): Forms {
  class Stream extends ZlibStream {
    constructor(options?: ZlibOptions) {
      super(mode, options ?? {});
    }
  }
  Object.defineProperty(Stream, "name", { value: name });
  return {
    Stream,
    create: (options) => new Stream(options),
    sync: (input, options) => runWhole(new Engine(mode, options ?? {}), toBytes(input), options ?? {}),
    withCallback(input, optionsOrDone, callback) {
      const done = typeof optionsOrDone === "function" ? optionsOrDone : callback!;
      const options = typeof optionsOrDone === "function" ? {} : (optionsOrDone ?? {});
      checkFunction("callback", done);
      const engine = new Engine(mode, options);
      const bytes = toBytes(input);
      try {
        nextTick(done, null, runWhole(engine, bytes, options));
      } catch (error) {
        nextTick(done, error);
      }
    },
  };
}

export const {
  Stream: Gzip,
  create: createGzip,
  withCallback: gzip,
  sync: gzipSync,
} = formsOf("Gzip", { compresses: true, format: "gzip" });
export const {
  Stream: Gunzip,
  create: createGunzip,
  withCallback: gunzip,
  sync: gunzipSync,
} = formsOf("Gunzip", { compresses: false, format: "gzip" });
export const {
  Stream: Deflate,
  create: createDeflate,
  withCallback: deflate,
  sync: deflateSync,
} = formsOf("Deflate", { compresses: true, format: "deflate" });
export const {
  Stream: Inflate,
  create: createInflate,
  withCallback: inflate,
  sync: inflateSync,
} = formsOf("Inflate", { compresses: false, format: "deflate" });
export const {
  Stream: DeflateRaw,
  create: createDeflateRaw,
  withCallback: deflateRaw,
  sync: deflateRawSync,
} = formsOf("DeflateRaw", { compresses: true, format: "deflate-raw" });
export const {
  Stream: InflateRaw,
  create: createInflateRaw,
  withCallback: inflateRaw,
  sync: inflateRawSync,
} = formsOf("InflateRaw", { compresses: false, format: "deflate-raw" });
export const {
  Stream: Unzip,
  create: createUnzip,
  withCallback: unzip,
  sync: unzipSync,
} = formsOf("Unzip", { compresses: false });

export const {
  BrotliCompress,
  createBrotliCompress,
  brotliCompress,
  brotliCompressSync,
  BrotliDecompress,
  createBrotliDecompress,
  brotliDecompress,
  brotliDecompressSync,
  ZstdCompress,
  createZstdCompress,
  zstdCompress,
  zstdCompressSync,
  ZstdDecompress,
  createZstdDecompress,
  zstdDecompress,
  zstdDecompressSync,
} = unsupportedExports("zlib", "use gzip or deflate");

// Older packages read the constants from the module itself.
export default { ...constants, ...defaultExport(self) };
