// Digests and HMACs of whole messages, for `crypto.subtle` and `node:crypto`.

/** Returns the digest of `data`, or its HMAC if there is a key. */
export function digest(hash: HashName, data: Uint8Array, key?: Uint8Array): Bytes {
  const state = __loom.crypto.startHash(hash, key);
  __loom.crypto.updateHash(state, data);
  return __loom.crypto.finishHash(state);
}

/** Compares every byte, so that the running time reveals nothing about where the two differ. */
export function isSameBytes(expected: Uint8Array, given: Uint8Array): boolean {
  let difference = expected.length ^ given.length;
  for (let index = 0; index < expected.length; index++) difference |= expected[index] ^ given[index];
  return difference === 0;
}
