// Gives the native compressors Node's options and errors. Every form of `node:zlib` runs on this.

import { Codec, DEFAULT_LEVEL, FINISH, MAX_WINDOW_BITS } from "../../web/codec.ts";
import { bytesOf } from "../../web/text.ts";
import { codedError, invalidType } from "./errors.ts";

const GZIP_FIRST_BYTE = 0x1f;
/** zlib treats a window of 8 bits as one of 9. */
const MIN_WINDOW_BITS = 9;

export const ERROR_NUMBERS = {
  Z_OK: 0,
  Z_STREAM_END: 1,
  Z_NEED_DICT: 2,
  Z_ERRNO: -1,
  Z_STREAM_ERROR: -2,
  Z_DATA_ERROR: -3,
  Z_MEM_ERROR: -4,
  Z_BUF_ERROR: -5,
  Z_VERSION_ERROR: -6,
};

/** `memLevel`, `strategy` and `chunkSize` are not listed. They only tune zlib, so they are ignored. */
export interface ZlibOptions {
  level?: number;
  windowBits?: number;
  dictionary?: BufferSource;
  flush?: number;
  finishFlush?: number;
  maxOutputLength?: number;
  info?: boolean;
}

export interface Mode {
  compresses: boolean;
  /** Without a format, a decompressor accepts both gzip and deflate. */
  format?: CodecFormat;
}

function zlibError(code: keyof typeof ERROR_NUMBERS, message: string): Error {
  return Object.assign(codedError(Error, code, message), { errno: ERROR_NUMBERS[code] });
}

function inRange(name: string, value: unknown, min: number, max: number): number | undefined {
  if (value === undefined || Number.isNaN(value)) return undefined;
  if (typeof value !== "number") throw invalidType(`options.${name}`, "of type number", value);
  if (value >= min && value <= max) return Math.trunc(value);
  const message = `The value of "options.${name}" is out of range. It must be >= ${min} and <= ${max}. Received ${value}`;
  throw codedError(RangeError, "ERR_OUT_OF_RANGE", message);
}

export class Engine {
  readonly #mode: Mode;
  readonly #level: number;
  readonly #windowBits: number;
  readonly #dictionary: Uint8Array | undefined;
  #format: CodecFormat | undefined;
  #codec: Codec | undefined;
  /** How many bytes of input the engine has consumed. */
  bytesWritten = 0;
  /** True once input has followed the end of the compressed data. Such input is ignored. */
  hasTrailingInput = false;

  constructor(mode: Mode, options: ZlibOptions) {
    const level = inRange("level", options.level, -1, 9) ?? -1;
    const windowBits = inRange("windowBits", options.windowBits, mode.compresses ? 8 : 0, MAX_WINDOW_BITS);
    this.#mode = mode;
    this.#level = level === -1 ? DEFAULT_LEVEL : level;
    this.#windowBits = Math.max(MIN_WINDOW_BITS, windowBits ?? MAX_WINDOW_BITS);
    this.#dictionary = options.dictionary && bytesOf(options.dictionary).slice();
    this.#format = mode.format;
  }

  reset(): void {
    this.#codec = undefined;
    this.hasTrailingInput = false;
  }

  #newCodec(firstByte: number): Codec {
    this.#format ??= firstByte === GZIP_FIRST_BYTE ? "gzip" : "deflate";
    const native = this.#mode.compresses
      ? __loom.newCompressor(this.#format, this.#level, this.#windowBits, this.#dictionary)
      : __loom.newDecompressor(this.#format, this.#dictionary);
    return new Codec((input, flush) => {
      try {
        return native(input, flush);
      } catch (error) {
        if (!(error instanceof TypeError)) throw error;
        throw zlibError(error.message.endsWith("dictionary") ? "Z_NEED_DICT" : "Z_DATA_ERROR", error.message);
      }
    });
  }

  push(input: Uint8Array, flush: number, emit: (output: Uint8Array<ArrayBuffer>) => void): void {
    const { compresses } = this.#mode;
    let rest = input;
    do {
      if (this.hasTrailingInput || (rest.length === 0 && !compresses)) break;
      // A gzip file may have several members, and may be padded with zeros.
      if (this.#codec?.hasEnded && !compresses && this.#format === "gzip" && rest[0] !== 0) this.reset();
      this.#codec ??= this.#newCodec(rest[0]);
      if (this.#codec.hasEnded) this.hasTrailingInput = rest.length > 0;
      else rest = this.#codec.push(rest, flush, emit);
    } while (rest.length > 0);
    this.bytesWritten += input.length - rest.length;
    if (flush === FINISH && !this.#codec?.hasEnded) throw zlibError("Z_BUF_ERROR", "unexpected end of file");
  }
}
