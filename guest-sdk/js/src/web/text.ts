// `TextEncoder` and `TextDecoder`, for UTF-8 only, and helpers for byte arrays.

export function bytesOf(source: BufferSource): Uint8Array {
  if (ArrayBuffer.isView(source)) return new Uint8Array(source.buffer, source.byteOffset, source.byteLength);
  if (source instanceof ArrayBuffer) return new Uint8Array(source);
  throw new TypeError("expected an ArrayBuffer or a view of one, such as a Uint8Array");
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

export class TextEncoder {
  readonly encoding = "utf-8";

  encode(text: unknown = ""): Uint8Array<ArrayBuffer> {
    return __loom.encodeText(text);
  }

  encodeInto(text: string, target: Uint8Array): { read: number; written: number } {
    const fitting = __loom.decodeText(this.encode(text).subarray(0, target.length), true).text;
    const bytes = this.encode(fitting);
    target.set(bytes);
    return { read: fitting.length, written: bytes.length };
  }
}

export class TextDecoder {
  readonly encoding = "utf-8";
  readonly fatal: boolean;
  readonly ignoreBOM: boolean;
  /** The first bytes of a character that the previous chunk of a stream cut off. */
  #incomplete: Uint8Array = new Uint8Array();
  #isAtStart = true;

  constructor(label = "utf-8", { fatal = false, ignoreBOM = false } = {}) {
    if (!/^utf-?8$/i.test(label.trim())) throw new RangeError(`TextDecoder reads UTF-8 only, not ${label}`);
    this.fatal = fatal;
    this.ignoreBOM = ignoreBOM;
  }

  decode(source: BufferSource = new Uint8Array(), { stream = false } = {}): string {
    const bytes = this.#incomplete.length ? concat([this.#incomplete, bytesOf(source)]) : bytesOf(source);
    const { text, isValid, incompleteBytes } = __loom.decodeText(bytes, stream);
    const hasBom = this.#isAtStart && !this.ignoreBOM && text.startsWith("\ufeff");
    this.#incomplete = bytes.slice(bytes.length - incompleteBytes);
    this.#isAtStart = !stream || (this.#isAtStart && !text);
    if (this.fatal && !isValid) throw new TypeError("the bytes are not valid UTF-8");
    return hasBom ? text.slice(1) : text;
  }
}
