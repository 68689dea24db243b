// `crypto`: random values, SHA-2 digests and HMACs. In a flow, the random values derive from the flow's seed.

import { bytesOf } from "../web/text.ts";

type Algorithm = string | { name: string };
type Key = { algorithm: { name: string; hash: Algorithm }; secret: Uint8Array };

function nameOf(algorithm: Algorithm): string {
  return (typeof algorithm === "string" ? algorithm : algorithm.name).toUpperCase();
}

function unsupported(what: string): never {
  throw new DOMException(
    `crypto.subtle supports SHA-256, SHA-384, SHA-512 and raw HMAC keys, not ${what}`,
    "NotSupportedError",
  );
}

function hash(algorithm: Algorithm, data: BufferSource, key?: Uint8Array): Uint8Array<ArrayBuffer> {
  return __loom.hash(nameOf(algorithm), bytesOf(data), key) ?? unsupported(nameOf(algorithm));
}

const subtle = {
  async digest(algorithm: Algorithm, data: BufferSource): Promise<ArrayBuffer> {
    return hash(algorithm, data).buffer;
  },

  async importKey(format: string, secret: BufferSource, algorithm: Key["algorithm"]): Promise<Key> {
    if (format !== "raw" || nameOf(algorithm) !== "HMAC") unsupported(`${format} ${nameOf(algorithm)} keys`);
    return { algorithm, secret: bytesOf(secret).slice() };
  },

  async sign(_: Algorithm, key: Key, data: BufferSource): Promise<ArrayBuffer> {
    return hash(key.algorithm.hash, data, key.secret).buffer;
  },

  async verify(_: Algorithm, key: Key, signature: BufferSource, data: BufferSource): Promise<boolean> {
    const expected = hash(key.algorithm.hash, data, key.secret);
    const given = bytesOf(signature);
    // The loop compares every byte, so that its running time reveals nothing about the signature.
    let difference = expected.length ^ given.length;
    for (let index = 0; index < expected.length; index++) difference |= expected[index] ^ given[index];
    return difference === 0;
  },
};

export const crypto = {
  subtle,

  getRandomValues<T extends ArrayBufferView<ArrayBuffer>>(array: T): T {
    bytesOf(array).set(__loom.randomBytes(array.byteLength));
    return array;
  },

  randomUUID(): string {
    const bytes = __loom.randomBytes(16);
    // These bits mark a version 4 UUID.
    bytes[6] = (bytes[6] & 0x0f) | 0x40;
    bytes[8] = (bytes[8] & 0x3f) | 0x80;
    return bytes.toHex().replace(/(.{8})(.{4})(.{4})(.{4})/, "$1-$2-$3-$4-");
  },
};
