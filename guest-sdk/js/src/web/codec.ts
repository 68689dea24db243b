// Drives a native compressor or decompressor. The compression streams and `node:zlib` share this.

/** Two of zlib's flush modes. */
export const NO_FLUSH = 0;
export const FINISH = 4;
export const DEFAULT_LEVEL = 6;
export const MAX_WINDOW_BITS = 15;
/** Each native call copies its input, so a large input goes in pieces. */
const MAX_INPUT_BYTES = 64 << 10;

export class Codec {
  readonly #native: NativeCodec;
  /** True once the end of the compressed data has been written or read. */
  hasEnded = false;

  constructor(native: NativeCodec) {
    this.#native = native;
  }

  /** Passes the output for `input` to `emit`. Returns the input that follows the end of the compressed data. */
  push(input: Uint8Array, flush: number, emit: (output: Uint8Array<ArrayBuffer>) => void): Uint8Array {
    let rest = input;
    while (!this.hasEnded) {
      const isLastPiece = rest.length <= MAX_INPUT_BYTES;
      const progress = this.#native(rest.subarray(0, MAX_INPUT_BYTES), isLastPiece ? flush : NO_FLUSH);
      rest = rest.subarray(progress.read);
      this.hasEnded = progress.hasEnded;
      if (progress.output.length > 0) emit(progress.output);
      if (rest.length === 0 && !progress.mayHaveMore) break;
    }
    return rest;
  }
}
