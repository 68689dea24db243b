// Converts between text and bytes in the encodings that `Buffer` has. Native code does the long loops.

import { codedError } from "./errors.ts";

export interface Encoding {
  name: string;
  toBytes(text: string): Uint8Array<ArrayBuffer>;
  toText(bytes: Uint8Array): string;
}

/** A call with more arguments than this could overflow the stack. */
const MAX_ARGUMENTS = 4096;

function fromCharCodes(codes: Uint8Array | Uint16Array): string {
  const parts = [];
  for (let start = 0; start < codes.length; start += MAX_ARGUMENTS) {
    parts.push(Reflect.apply(String.fromCharCode, undefined, codes.subarray(start, start + MAX_ARGUMENTS)));
  }
  return parts.join("");
}

function copyCharCodes<T extends Uint8Array | Uint16Array>(text: string, codes: T): T {
  for (let index = 0; index < text.length; index++) codes[index] = text.charCodeAt(index);
  return codes;
}

function latin1ToBytes(text: string): Uint8Array<ArrayBuffer> {
  const utf8 = __loom.encodeText(text);
  const isAscii = utf8.length === text.length;
  return isAscii ? utf8 : copyCharCodes(text, new Uint8Array(text.length));
}

function latin1ToText(bytes: Uint8Array): string {
  const { text, isValid } = __loom.decodeText(bytes, false);
  const isAscii = isValid && text.length === bytes.length;
  return isAscii ? text : fromCharCodes(bytes);
}

/** Node accepts both alphabets, skips other characters, and stops at the first `=`. */
function base64ToBytes(text: string): Uint8Array<ArrayBuffer> {
  const alphabet = text.includes("-") || text.includes("_") ? "base64url" : "base64";
  try {
    return Uint8Array.fromBase64(text, { alphabet });
  } catch {
    const standard = text.split("=", 1)[0].replaceAll("-", "+").replaceAll("_", "/");
    const digits = standard.replace(/[^A-Za-z\d+/]+/g, "");
    return Uint8Array.fromBase64(digits.length % 4 === 1 ? digits.slice(0, -1) : digits);
  }
}

/** Node stops at the first pair of characters that is not a hexadecimal number. */
function hexToBytes(text: string): Uint8Array<ArrayBuffer> {
  try {
    return Uint8Array.fromHex(text);
  } catch {
    const digits = text.search(/[^\da-f]|$/i);
    return Uint8Array.fromHex(text.slice(0, digits - (digits % 2)));
  }
}

const utf8: Encoding = {
  name: "utf8",
  toBytes: (text) => __loom.encodeText(text),
  toText: (bytes) => __loom.decodeText(bytes, false).text,
};
const utf16le: Encoding = {
  name: "utf16le",
  toBytes: (text) => new Uint8Array(copyCharCodes(text, new Uint16Array(text.length)).buffer),
  toText: (bytes) => fromCharCodes(new Uint16Array(new Uint8Array(bytes).buffer, 0, bytes.length >> 1)),
};
const latin1: Encoding = { name: "latin1", toBytes: latin1ToBytes, toText: latin1ToText };
const ascii: Encoding = {
  name: "ascii",
  toBytes: latin1ToBytes,
  toText: (bytes) => latin1ToText(bytes).replace(/[\x80-\xff]/g, withoutHighBit),
};
const base64: Encoding = { name: "base64", toBytes: base64ToBytes, toText: (bytes) => bytes.toBase64() };
const base64url: Encoding = {
  name: "base64url",
  toBytes: base64ToBytes,
  toText: (bytes) => bytes.toBase64({ alphabet: "base64url", omitPadding: true }),
};
const hex: Encoding = { name: "hex", toBytes: hexToBytes, toText: (bytes) => bytes.toHex() };

function withoutHighBit(character: string): string {
  return String.fromCharCode(character.charCodeAt(0) & 0x7f);
}

export const ENCODINGS: Encoding[] = [utf8, utf16le, latin1, ascii, base64, base64url, hex];

const byName = new Map(ENCODINGS.map((encoding) => [encoding.name, encoding]));
byName.set("utf-8", utf8).set("binary", latin1);
byName.set("utf-16le", utf16le).set("ucs2", utf16le).set("ucs-2", utf16le);

export function findEncoding(name: unknown): Encoding | undefined {
  return byName.get(name as string) ?? byName.get(String(name).toLowerCase());
}

/** Returns the encoding of this name, or UTF-8 if there is no name. Throws if the name is unknown. */
export function getEncoding(name: unknown): Encoding {
  const encoding = name ? findEncoding(name) : utf8;
  if (!encoding) throw codedError(TypeError, "ERR_UNKNOWN_ENCODING", `Unknown encoding: ${name}`);
  return encoding;
}
