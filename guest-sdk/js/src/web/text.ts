export function bytesOf(source: BufferSource): Uint8Array {
  if (ArrayBuffer.isView(source)) return new Uint8Array(source.buffer, source.byteOffset, source.byteLength);
  if (source instanceof ArrayBuffer) return new Uint8Array(source);
  throw new TypeError("expected an ArrayBuffer or a view of one, such as a Uint8Array");
}

export function concat(pieces: Uint8Array[]): Uint8Array<ArrayBuffer> {
  const whole = new Uint8Array(pieces.reduce((length, piece) => length + piece.length, 0));
  pieces.reduce((at, piece) => (whole.set(piece, at), at + piece.length), 0);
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
  /** The start of a character that the last piece of a stream cut. */
  #held: Uint8Array = new Uint8Array();
  #isAtStart = true;

  constructor(label = "utf-8", { fatal = false, ignoreBOM = false } = {}) {
    if (!/^utf-?8$/i.test(label.trim())) throw new RangeError(`TextDecoder reads UTF-8 only, not ${label}`);
    this.fatal = fatal;
    this.ignoreBOM = ignoreBOM;
  }

  decode(source: BufferSource = new Uint8Array(), { stream = false } = {}): string {
    const bytes = this.#held.length ? concat([this.#held, bytesOf(source)]) : bytesOf(source);
    const { text, isValid, left } = __loom.decodeText(bytes, stream);
    const hasMark = this.#isAtStart && !this.ignoreBOM && text.startsWith("\ufeff");
    this.#held = bytes.slice(bytes.length - left);
    this.#isAtStart = !stream || (this.#isAtStart && !text);
    if (this.fatal && !isValid) throw new TypeError("the bytes are not valid UTF-8");
    return hasMark ? text.slice(1) : text;
  }
}
