// The random values of `node:crypto`.

import { Buffer } from "../../node/internal/buffer.ts";
import { checkInteger, invalidType } from "../../node/internal/errors.ts";
import { fillRandom } from "../../random.ts";
import { bytesOf, isBufferSource } from "../../web/text.ts";
import { generateSecret } from "../generate.ts";
import { toNumber } from "../keys.ts";
import { type Callback, deliver, withCallback } from "./arguments.ts";

/** `randomInt` draws this many bytes at a time. */
const DRAW_BYTES = 6;
const DRAW_LIMIT = 256 ** DRAW_BYTES;

export function randomBytes(size: number, callback?: Callback<[Buffer]>): Buffer | void {
  const bytes = Buffer.alloc(checkInteger("size", typeof size === "number" ? Math.floor(size) : size, 0));
  fillRandom(bytes);
  return callback === undefined ? bytes : deliver(callback, () => [bytes]);
}

/** `offset` and `size` count the elements of a typed array. */
export function randomFillSync<T extends BufferSource>(target: T, offset = 0, size?: number): T {
  if (!isBufferSource(target))
    throw invalidType("buf", "an instance of ArrayBuffer or ArrayBufferView", target);
  const elementBytes = (target as Partial<Uint8Array>).BYTES_PER_ELEMENT ?? 1;
  const elements = target.byteLength / elementBytes;
  checkInteger("offset", offset, 0, elements);
  const count = checkInteger("size", size ?? elements - offset, 0, elements - offset);
  fillRandom(bytesOf(target).subarray(offset * elementBytes, (offset + count) * elementBytes));
  return target;
}

export const randomFill = withCallback(randomFillSync);

/** Takes `max` or `min, max`, and then an optional callback. */
export function randomInt(...values: unknown[]): number | void {
  const callback = typeof values.at(-1) === "function" ? values.pop() : undefined;
  if (values[1] === undefined) values.unshift(0);
  const min = checkInteger("min", values[0], Number.MIN_SAFE_INTEGER, Number.MAX_SAFE_INTEGER);
  const max = checkInteger(
    "max",
    values[1],
    min + 1,
    Math.min(min + DRAW_LIMIT - 1, Number.MAX_SAFE_INTEGER),
  );
  const range = max - min;
  // A draw from the last, partial run of `range` numbers would favour the small results.
  const fairLimit = DRAW_LIMIT - (DRAW_LIMIT % range);
  let draw: number;
  do draw = toNumber(generateSecret(DRAW_BYTES));
  while (draw >= fairLimit);
  const result = min + (draw % range);
  return callback ? deliver(callback, () => [result]) : result;
}
