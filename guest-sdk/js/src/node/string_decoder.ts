// `node:string_decoder`. The npm package of this name lacks base64url, and misreads a plain `Uint8Array`.

import { bytesOf } from "../web/text.ts";
import { Buffer } from "./internal/buffer.ts";
import { getEncoding } from "./internal/encodings.ts";
import { invalidType } from "./internal/errors.ts";

const PENDING = Symbol("pending");

interface Decoder {
  encoding: string;
  /** The first bytes of a character that the last chunk cut off. */
  [PENDING]: Uint8Array;
  write(chunk: string | ArrayBufferView): string;
}

function incompleteUtf8Bytes(bytes: Uint8Array): number {
  for (let count = 1; count <= Math.min(3, bytes.length); count++) {
    // The leading ones of a character's first byte count its bytes. Its other bytes have a single one.
    const leadingOnes = Math.clz32(~bytes[bytes.length - count] << 24);
    if (leadingOnes !== 1) return leadingOnes > count && leadingOnes <= 4 ? count : 0;
  }
  return 0;
}

/** Counts the bytes at the end that cannot be decoded until more arrive. */
function incompleteBytes(encoding: string, bytes: Uint8Array): number {
  if (encoding === "utf8") return incompleteUtf8Bytes(bytes);
  if (encoding.startsWith("base64")) return bytes.length % 3;
  if (encoding !== "utf16le") return 0;
  const odd = bytes.length % 2;
  const endsInHighSurrogate = (bytes[bytes.length - odd - 1] & 0xfc) === 0xd8;
  return endsInHighSurrogate ? odd + 2 : odd;
}

/** This is not a class, because older packages inherit from it with `StringDecoder.call(this)`. */
export function StringDecoder(this: Decoder, encoding?: string): void {
  this.encoding = getEncoding(encoding).name;
  this[PENDING] = new Uint8Array();
}

Object.assign(StringDecoder.prototype, {
  write(this: Decoder, chunk: string | ArrayBufferView): string {
    if (typeof chunk === "string") return chunk;
    if (!ArrayBuffer.isView(chunk)) throw invalidType("buf", "a Buffer, TypedArray or DataView", chunk);
    let bytes = bytesOf(chunk as BufferSource);
    if (this[PENDING].length) bytes = Buffer.concat([this[PENDING], bytes]);
    const end = bytes.length - incompleteBytes(this.encoding, bytes);
    this[PENDING] = new Uint8Array(bytes.subarray(end));
    return getEncoding(this.encoding).toText(bytes.subarray(0, end));
  },

  end(this: Decoder, chunk?: string | ArrayBufferView): string {
    const text = chunk === undefined ? "" : this.write(chunk);
    const rest = this[PENDING];
    this[PENDING] = new Uint8Array();
    return text + getEncoding(this.encoding).toText(rest);
  },
});

export default { StringDecoder };
