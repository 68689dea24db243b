// `node:buffer`.

import { bytesOf } from "../web/text.ts";
import * as namespace from "./buffer.ts";
import { Buffer } from "./internal/buffer.ts";
import { unsupported } from "./internal/errors.ts";
import { defaultExport } from "./internal/exports.ts";

export { Buffer };
export const { atob, btoa, Blob, File } = globalThis;
export const INSPECT_MAX_BYTES = 50;
export const kMaxLength = 2 ** 31 - 1;
export const kStringMaxLength = 2 ** 30 - 1;
export const constants = { MAX_LENGTH: kMaxLength, MAX_STRING_LENGTH: kStringMaxLength };
export const resolveObjectURL = unsupported("buffer.resolveObjectURL", "pass the Blob itself");

export function SlowBuffer(size: number): Buffer {
  return Buffer.alloc(size);
}

export function isUtf8(source: BufferSource): boolean {
  return __loom.decodeText(bytesOf(source), false).isValid;
}

export function isAscii(source: BufferSource): boolean {
  return bytesOf(source).every((byte) => byte < 0x80);
}

export function transcode(source: Uint8Array, from: string, to: string): Buffer {
  const text = Buffer.from(source).toString(from);
  if (to === "ascii") return Buffer.from(text.replace(/\P{ASCII}/gu, "?"), to);
  if (to === "latin1" || to === "binary") return Buffer.from(text.replace(/[\u0100-\u{10ffff}]/gu, "?"), to);
  return Buffer.from(text, to);
}

export default defaultExport(namespace);
