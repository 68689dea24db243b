// Makes new keys.

import { noteSecureDraw } from "../random.ts";

export function generateSecret(length: number): Bytes {
  noteSecureDraw();
  return __loom.randomBytes(length);
}

/** Only RSA reads `modulusBits` and `exponent`. */
export function generatePrivateKey(kind: KeyKind, modulusBits = 0, exponent = 0): AsymmetricKey {
  noteSecureDraw();
  return __loom.crypto.generateKey(kind, modulusBits, exponent);
}
