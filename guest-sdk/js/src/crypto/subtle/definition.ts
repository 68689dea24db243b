// What each algorithm of `crypto.subtle` provides. `subtle.ts` and `formats.ts` make the checks that they share.

import type { KeyMaterial } from "../keys.ts";
import type { KeyDescription, KeyState } from "./key.ts";
import type { Member, Parameters } from "./parameters.ts";

/** `sign` also stands for `verify`, `encrypt` for `decrypt`, and `wrap` for `unwrap`. */
export type Operation = "generate" | "import" | "keyLength" | "sign" | "encrypt" | "wrap" | "derive";

export interface Definition<Material extends KeyMaterial = KeyMaterial> {
  name: string;
  usages: KeyUsage[];
  formats: KeyFormat[];
  /** Lists the parameters of each operation that the algorithm has. */
  operations: Partial<Record<Operation, Member[]>>;
  /** Returns the kind of an asymmetric key. A symmetric algorithm lacks this method. */
  kind?(parameters: Parameters): KeyKind;
  /** True if no key may be extractable. */
  isNeverExtractable?: boolean;

  /** Checks that a key suits the algorithm, and returns `key.algorithm` without its name. */
  describe(material: Material, parameters: Parameters): Omit<KeyDescription, "name">;
  /** Returns the values that a JWK's `alg` may have. Without this method, it may have any value. */
  jwkAlgorithms?(algorithm: KeyDescription): string[];
  /** True if an exported JWK has no `alg`. Otherwise it has the first of `jwkAlgorithms`. */
  omitsJwkAlgorithm?: boolean;
  generate?(parameters: Parameters): Material;
  /** Returns how many bits `deriveKey` must derive for a key, or `null` if any number will do. */
  keyLength?(parameters: Parameters): number | null;

  sign?(key: KeyState<Material>, parameters: Parameters, data: Uint8Array): Bytes;
  verify?(key: KeyState<Material>, parameters: Parameters, data: Uint8Array, signature: Uint8Array): boolean;
  encrypt?(key: KeyState<Material>, parameters: Parameters, data: Uint8Array): Bytes;
  decrypt?(key: KeyState<Material>, parameters: Parameters, data: Uint8Array): Bytes;
  derive?(key: KeyState<Material>, parameters: Parameters, bits: number | null): Bytes;
}

/** Returns the first `bits` of `bytes`. The rest of the last byte is zero. */
export function firstBits(bytes: Bytes, bits: number): Bytes {
  const kept = bytes.slice(0, Math.ceil(bits / 8));
  if (bits % 8) kept[kept.length - 1] &= 0xff << (8 - (bits % 8));
  return kept;
}

/** Returns the number that JOSE puts in an algorithm's name, such as "256" for SHA-256. */
export function hashSuffix(algorithm: KeyDescription): string {
  return algorithm.hash!.name.slice("SHA-".length);
}
