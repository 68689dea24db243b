// `Buffer`, from the npm package `buffer`. This module replaces the methods that convert text, which are slow
// there and lack base64url, those that reject a plain `Uint8Array`, and those that round differently from Node.

import { Buffer } from "buffer/index.js";
import { ENCODINGS, type Encoding, findEncoding, getEncoding } from "./encodings.ts";
import { checkInteger, checkString, invalidType } from "./errors.ts";

type Needle = string | number | Uint8Array;

const { from: libraryFrom, byteLength: libraryByteLength } = Buffer;
const { fill: libraryFill } = Buffer.prototype;
const { indexOf: indexOfByte, lastIndexOf: lastIndexOfByte } = Uint8Array.prototype;

/** Turns `bytes`, which nothing else may refer to, into a `Buffer`. */
export function asBuffer(bytes: Uint8Array): Buffer {
  return Object.setPrototypeOf(bytes, Buffer.prototype);
}

/** Returns a part of `bytes`, without the cost of creating a `Buffer`. */
function view(bytes: Uint8Array, start = 0, end = bytes.length): Uint8Array {
  const first = Math.min(Math.max(Math.trunc(start) || 0, 0), bytes.length);
  const last = Math.min(Math.max(Math.trunc(end) || 0, first), bytes.length);
  if (last - first === bytes.length) return bytes;
  return new Uint8Array(bytes.buffer, bytes.byteOffset + first, last - first);
}

function checkBytes(name: string, value: unknown): void {
  if (!(value instanceof Uint8Array)) throw invalidType(name, "an instance of Buffer or Uint8Array", value);
}

/** Writes as many whole characters as fit, and returns the number of bytes. */
function writeText(target: Uint8Array, text: string, encoding: Encoding, offset = 0, max?: number): number {
  checkString("string", text);
  const bytes = encoding.toBytes(text);
  let length = Math.min(bytes.length, max ?? Infinity, target.length - offset);
  if (encoding.name === "utf16le") length -= length % 2;
  if (encoding.name === "utf8") while ((bytes[length] & 0xc0) === 0x80) length--;
  target.set(view(bytes, 0, length), offset);
  return length;
}

function matchesAt(bytes: Uint8Array, needle: Uint8Array, start: number): boolean {
  for (let index = 0; index < needle.length; index++) {
    if (bytes[start + index] !== needle[index]) return false;
  }
  return true;
}

function search(
  bytes: Uint8Array,
  step: 1 | -1,
  value: Needle,
  from: unknown,
  encodingName: unknown,
): number {
  if (typeof from === "string") return search(bytes, step, value, undefined, from);
  const encoding = getEncoding(encodingName);
  let needle = value as Uint8Array;
  if (typeof value === "string") needle = encoding.toBytes(value);
  if (typeof value === "number") needle = Uint8Array.of(value);
  checkBytes("value", needle);

  let start = Math.trunc(Number(from));
  if (Number.isNaN(start)) start = step === 1 ? 0 : bytes.length;
  if (start < 0) start += bytes.length;
  if (needle.length === 0) return Math.min(Math.max(start, 0), bytes.length);
  if (step === 1) start = Math.max(start, 0);

  const findByte = step === 1 ? indexOfByte : lastIndexOfByte;
  const alignment = encoding.name === "utf16le" && typeof value !== "number" ? 2 : 1;
  for (; start >= 0; start += step) {
    start = findByte.call(bytes, needle[0], start);
    if (start === -1) break;
    if (start % alignment === 0 && matchesAt(bytes, needle, start)) return start;
  }
  return -1;
}

function compare(a: Uint8Array, b: Uint8Array): number {
  checkBytes("buf1", a);
  checkBytes("buf2", b);
  const length = Math.min(a.length, b.length);
  for (let index = 0; index < length; index++) {
    if (a[index] !== b[index]) return Math.sign(a[index] - b[index]);
  }
  return Math.sign(a.length - b.length);
}

Object.assign(Buffer, {
  compare,

  from(value: unknown, encodingOrOffset?: unknown, length?: number): Buffer {
    if (typeof value === "string") {
      // `strings.map(Buffer.from)` passes an index here.
      const name = typeof encodingOrOffset === "string" ? encodingOrOffset : undefined;
      return asBuffer(getEncoding(name).toBytes(value));
    }
    if (Array.isArray(value) || value instanceof Uint8Array) return asBuffer(new Uint8Array(value));
    if (Object(value) !== value) throw invalidType("value", "a string, a buffer or an array", value);
    return Reflect.apply(libraryFrom, Buffer, [value, encodingOrOffset, length]);
  },

  copyBytesFrom(source: Uint8Array, offset = 0, length = source.length): Buffer {
    const part = source.subarray(offset, offset + length);
    return Buffer.from(new Uint8Array(part.buffer, part.byteOffset, part.byteLength));
  },

  of: (...bytes: number[]): Buffer => Buffer.from(bytes),

  isEncoding: (name: unknown): boolean => typeof name === "string" && findEncoding(name) !== undefined,

  byteLength(value: string, name?: string): number {
    if (typeof value !== "string") return libraryByteLength(value);
    return (findEncoding(name) ?? getEncoding("utf8")).toBytes(value).length;
  },
});

Object.assign(Buffer.prototype, {
  toString(this: Buffer, name?: string, start?: number, end?: number): string {
    return getEncoding(name).toText(view(this, start, end));
  },

  write(this: Buffer, text: string, ...rest: unknown[]): number {
    const nameIndex = rest.findIndex((value) => typeof value === "string");
    const name = nameIndex === -1 ? undefined : rest.splice(nameIndex)[0];
    const [offset = 0, length = this.length] = rest as number[];
    checkInteger("offset", offset, 0, this.length);
    checkInteger("length", length, 0, this.length);
    return writeText(this, text, getEncoding(name), offset, length);
  },

  fill(this: Buffer, value: Needle, ...rest: unknown[]): Buffer {
    const name = rest.find((item) => typeof item === "string");
    const [start = 0, end = this.length] = rest.filter((item) => typeof item !== "string") as number[];
    checkInteger("offset", start, 0, Number.MAX_SAFE_INTEGER);
    checkInteger("end", end, 0, this.length);
    if (value !== "" && (typeof value === "string" || ArrayBuffer.isView(value))) {
      return Reflect.apply(libraryFill, this, [value, Math.min(start, end), end, name]);
    }
    Uint8Array.prototype.fill.call(this, Number(value), start, end);
    return this;
  },

  copy(this: Buffer, target: Uint8Array, targetStart = 0, start = 0, end = this.length): number {
    checkBytes("target", target);
    const offset = checkInteger("targetStart", Math.trunc(targetStart) || 0, 0, Number.MAX_SAFE_INTEGER);
    checkInteger("sourceStart", Math.trunc(start) || 0, 0, this.length);
    const bytes = view(view(this, start, end), 0, target.length - offset);
    if (bytes.length) target.set(bytes, offset);
    return bytes.length;
  },

  equals(this: Buffer, other: Uint8Array): boolean {
    checkBytes("otherBuffer", other);
    return this.length === other.length && matchesAt(this, other, 0);
  },

  compare(this: Buffer, target: Uint8Array, ...bounds: number[]): number {
    checkBytes("target", target);
    const [targetStart, targetEnd, start, end] = bounds;
    return compare(view(this, start, end), view(target, targetStart, targetEnd));
  },

  indexOf(this: Buffer, value: Needle, from?: unknown, name?: string): number {
    return search(this, 1, value, from, name);
  },

  lastIndexOf(this: Buffer, value: Needle, from?: unknown, name?: string): number {
    return search(this, -1, value, from, name);
  },

  [Symbol.for("nodejs.util.inspect.custom")](this: Buffer): string {
    const shown = this.toString("hex", 0, 50).replace(/..(?!$)/g, "$& ");
    const hidden = this.length - 50;
    return `<Buffer ${shown}${hidden > 0 ? ` ... ${hidden} more byte${hidden > 1 ? "s" : ""}` : ""}>`;
  },
});
Object.assign(Buffer.prototype, { toLocaleString: Buffer.prototype.toString });

// The package rounds a tie away from zero instead of to the even neighbour, and writes other bytes for NaN.
for (const [type, size, set] of [
  ["Float", 4, DataView.prototype.setFloat32],
  ["Double", 8, DataView.prototype.setFloat64],
] as const) {
  for (const order of ["BE", "LE"]) {
    Object.assign(Buffer.prototype, {
      [`write${type}${order}`](this: Buffer, value: number, offset = 0): number {
        checkInteger("offset", offset, 0, this.length - size);
        set.call(new DataView(this.buffer), this.byteOffset + offset, value, order === "LE");
        return offset + size;
      },
    });
  }
}

// The package rounds a negative fraction down in these two methods, and towards zero in the others.
for (const name of ["writeInt8", "writeInt32BE"] as const) {
  const write = Buffer.prototype[name];
  Buffer.prototype[name] = function (this: Buffer, value: number, offset: number): number {
    return write.call(this, Math.trunc(value), offset);
  };
}

// The package has only the spelling `UInt` for 64 bits.
for (const name of ["readBigUInt64BE", "readBigUInt64LE", "writeBigUInt64BE", "writeBigUInt64LE"] as const) {
  Reflect.set(Buffer.prototype, name.replace("UInt", "Uint"), Buffer.prototype[name]);
}

// Node does not document methods such as `utf8Slice` and `latin1Write`, but packages call them for speed.
for (const encoding of ENCODINGS) {
  const prefix = encoding.name === "utf16le" ? "ucs2" : encoding.name;
  Object.assign(Buffer.prototype, {
    [`${prefix}Slice`](this: Buffer, start?: number, end?: number): string {
      return encoding.toText(view(this, start, end));
    },
    [`${prefix}Write`](this: Buffer, text: string, offset?: number, length?: number): number {
      return writeText(this, text, encoding, offset, length);
    },
  });
}

export { Buffer };
