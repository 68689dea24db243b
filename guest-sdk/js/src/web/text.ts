// `TextEncoder` and `TextDecoder`, and helpers for byte arrays.

import { defineInterface, toOptions } from "./idl.ts";

export function isBufferSource(value: unknown): value is BufferSource {
  return ArrayBuffer.isView(value) || value instanceof ArrayBuffer || value instanceof SharedArrayBuffer;
}

/** Returns a view of the same memory. A detached buffer counts as empty. */
export function bytesOf(source: BufferSource): Uint8Array {
  if (!isBufferSource(source)) {
    throw new TypeError("expected an ArrayBuffer or a view of one, such as a Uint8Array");
  }
  if (!ArrayBuffer.isView(source)) return source.detached ? new Uint8Array() : new Uint8Array(source);
  if (source.buffer.detached) return new Uint8Array();
  return new Uint8Array(source.buffer, source.byteOffset, source.byteLength);
}

export function concat(chunks: Uint8Array[]): Uint8Array<ArrayBuffer> {
  const whole = new Uint8Array(chunks.reduce((length, chunk) => length + chunk.length, 0));
  let offset = 0;
  for (const chunk of chunks) {
    whole.set(chunk, offset);
    offset += chunk.length;
  }
  return whole;
}

/** Decodes UTF-8, and keeps a byte order mark. */
export function decodeUtf8(bytes: Uint8Array): string {
  return __loom.decodeText(bytes, false).text;
}

export function withoutBom(text: string): string {
  return text.startsWith("\ufeff") ? text.slice(1) : text;
}

export class TextEncoder {
  get encoding(): string {
    return "utf-8";
  }

  encode(text: unknown = ""): Uint8Array<ArrayBuffer> {
    return __loom.encodeText(text);
  }

  encodeInto(text: unknown, target: Uint8Array): { read: number; written: number } {
    if (!(target instanceof Uint8Array)) throw new TypeError("encodeInto writes to a Uint8Array");
    // Each code unit takes at least one byte. The extra unit keeps a surrogate pair at the limit whole.
    const bytes = __loom.encodeText(`${text}`.slice(0, target.length + 1));
    const { text: fitting, incompleteBytes } = __loom.decodeText(bytes.subarray(0, target.length), true);
    const written = Math.min(bytes.length, target.length) - incompleteBytes;
    if (written > 0) target.set(bytes.subarray(0, written));
    return { read: fitting.length, written };
  }
}
defineInterface(TextEncoder);

export class TextDecoder {
  readonly #encoding: string;
  readonly #isFatal: boolean;
  readonly #keepsBom: boolean;
  readonly #decode: NativeTextDecoder;

  constructor(label: unknown = "utf-8", options: TextDecoderOptions | undefined = undefined) {
    const encoding = __loom.encodingName(`${label}`);
    if (encoding === undefined) throw new RangeError(`the encoding "${label}" is not supported`);
    const { fatal, ignoreBOM } = toOptions(options);
    this.#encoding = encoding.toLowerCase();
    this.#isFatal = Boolean(fatal);
    this.#keepsBom = Boolean(ignoreBOM);
    this.#decode = __loom.newTextDecoder(encoding, this.#isFatal, this.#keepsBom);
  }

  get encoding(): string {
    return this.#encoding;
  }

  get fatal(): boolean {
    return this.#isFatal;
  }

  get ignoreBOM(): boolean {
    return this.#keepsBom;
  }

  decode(source: BufferSource = new Uint8Array(), options?: TextDecodeOptions): string {
    const isLast = !toOptions(options).stream;
    const text = this.#decode(bytesOf(source), isLast);
    if (text === undefined) throw new TypeError(`the bytes are not valid ${this.#encoding}`);
    return text;
  }
}
defineInterface(TextDecoder);
