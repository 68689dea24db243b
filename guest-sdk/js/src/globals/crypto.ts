// `crypto` and its random values. In a flow, they derive from the flow's seed.
// `crypto.subtle` is in `subtle.ts`, because it needs the full interpreter.

import { fillRandom } from "../random.ts";
import { defineInterface } from "../web/idl.ts";

const MAX_RANDOM_BYTES = 65536;
const typedArrayName = Object.getOwnPropertyDescriptor(
  Object.getPrototypeOf(Uint8Array.prototype),
  Symbol.toStringTag,
)!.get!;

export class Crypto {
  constructor() {
    throw new TypeError("Illegal constructor");
  }

  getRandomValues<T extends ArrayBufferView>(array: T): T {
    if (!ArrayBuffer.isView(array)) throw new TypeError("getRandomValues needs a typed array");
    if (!/int/i.test(typedArrayName.call(array) ?? "")) {
      throw new DOMException("getRandomValues needs an array of integers", "TypeMismatchError");
    }
    if (array.byteLength > MAX_RANDOM_BYTES) {
      throw new DOMException(`getRandomValues fills at most ${MAX_RANDOM_BYTES} bytes`, "QuotaExceededError");
    }
    fillRandom(new Uint8Array(array.buffer, array.byteOffset, array.byteLength));
    return array;
  }

  randomUUID(): string {
    const bytes = __loom.randomBytes(16);
    // These bits mark a version 4 UUID.
    bytes[6] = (bytes[6] & 0x0f) | 0x40;
    bytes[8] = (bytes[8] & 0x3f) | 0x80;
    return bytes.toHex().replace(/(.{8})(.{4})(.{4})(.{4})/, "$1-$2-$3-$4-");
  }
}

defineInterface(Crypto);

export const crypto: Crypto = Object.create(Crypto.prototype);
