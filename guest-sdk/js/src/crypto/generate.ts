// Makes new keys. A package that does so when it is imported must stay out of the snapshot, or every call would
// have the same key. So these functions draw through `fillRandom`, into a buffer that they then drop.

import { fillRandom } from "../random.ts";

export function generateSecret(length: number): Bytes {
  const bytes = new Uint8Array(length);
  fillRandom(bytes);
  return bytes.slice();
}

/** Only RSA reads `modulusBits` and `exponent`. */
export function generatePrivateKey(kind: KeyKind, modulusBits = 0, exponent = 0): AsymmetricKey {
  // The native function asks the host directly, which `fillRandom` cannot see.
  generateSecret(1);
  return __loom.crypto.generateKey(kind, modulusBits, exponent);
}
