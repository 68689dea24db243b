// Reads the arguments of `node:crypto`'s functions, and delivers their results.

import { type Buffer, asBuffer } from "../../node/internal/buffer.ts";
import { checkFunction, codedError, invalidType } from "../../node/internal/errors.ts";
import { findEncoding, getEncoding } from "../../node/internal/encodings.ts";
import { bytesOf, isBufferSource } from "../../web/text.ts";

export type Data = string | BufferSource;
export type Callback<Results extends unknown[]> = (error: Error | null, ...results: Partial<Results>) => void;

/** The result may share its memory with `value`. As in Node, text in an unknown encoding is UTF-8. */
export function toBytes(name: string, value: unknown, encoding?: string): Uint8Array {
  if (typeof value === "string") return (findEncoding(encoding) ?? getEncoding("utf8")).toBytes(value);
  if (!isBufferSource(value))
    throw invalidType(name, "of type string or an instance of Buffer or TypedArray", value);
  return bytesOf(value);
}

/** Reads the argument of `update`. Decoding an odd number of hex digits would silently drop the last. */
export function toUpdateBytes(data: Data, encoding: string | undefined): Uint8Array {
  if (typeof data === "string" && data.length % 2 === 1 && findEncoding(encoding)?.name === "hex") {
    throw codedError(TypeError, "ERR_INVALID_ARG_VALUE", "the data has an odd number of hex digits");
  }
  return toBytes("data", data, encoding);
}

/** Returns text if `encoding` names an encoding. Otherwise, turns `bytes` itself into a `Buffer`. */
export function toOutput(bytes: Uint8Array, encoding?: string): string | Buffer {
  return findEncoding(encoding)?.toText(bytes) ?? asBuffer(bytes);
}

export function invalidValue(name: string, value: unknown): Error {
  return codedError(
    TypeError,
    "ERR_INVALID_ARG_VALUE",
    `The property '${name}' is invalid. Received ${value}`,
  );
}

/**
 * Runs `compute` now, and passes its results to `callback` in a microtask. As in Node, a bad argument throws
 * and any other error goes to the callback.
 */
export function deliver<Results extends unknown[]>(callback: unknown, compute: () => [...Results]): void {
  checkFunction("callback", callback);
  let outcome: unknown[];
  try {
    outcome = [null, ...compute()];
  } catch (error) {
    if (error instanceof TypeError || error instanceof RangeError) throw error;
    outcome = [error];
  }
  queueMicrotask(() => Reflect.apply(callback as () => void, undefined, outcome));
}

/** Returns a function that takes the arguments of `compute` and then a callback. */
export function withCallback(compute: (...values: never[]) => unknown): (...values: unknown[]) => void {
  return (...values) => deliver(values.pop(), () => [compute(...(values as never[]))]);
}
