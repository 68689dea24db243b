// `CryptoKey`. A script can read a key's properties, but only the SDK can reach its material.

import { checkInternal, cloneSelf, defineInterface, internal } from "../../web/idl.ts";
import { type KeyMaterial, typeOf } from "../keys.ts";

/** The value of `key.algorithm`. */
export interface KeyDescription {
  name: string;
  hash?: { name: HashName };
  length?: number;
  namedCurve?: KeyKind;
  modulusLength?: number;
  publicExponent?: Bytes;
}

export interface KeyState<Material extends KeyMaterial = KeyMaterial> {
  material: Material;
  algorithm: KeyDescription;
  extractable: boolean;
  usages: KeyUsage[];
}

const states = new WeakMap<object, KeyState>();

export class CryptoKey {
  // These are copies, so that a script which changes them does not change the key.
  readonly #algorithm: KeyDescription;
  readonly #usages: KeyUsage[];

  constructor(permit: typeof internal, state: KeyState) {
    checkInternal(permit);
    states.set(this, state);
    const { hash, publicExponent } = state.algorithm;
    this.#algorithm = { ...state.algorithm };
    if (hash) this.#algorithm.hash = { ...hash };
    if (publicExponent) this.#algorithm.publicExponent = publicExponent.slice();
    this.#usages = [...state.usages];
  }

  get type(): KeyType {
    return typeOf(stateOf(this).material);
  }

  get extractable(): boolean {
    return stateOf(this).extractable;
  }

  get algorithm(): KeyDescription {
    return this.#algorithm;
  }

  get usages(): KeyUsage[] {
    return this.#usages;
  }

  [cloneSelf](): CryptoKey {
    return createKey(stateOf(this));
  }
}

defineInterface(CryptoKey);

export function createKey(state: KeyState): CryptoKey {
  return new CryptoKey(internal, state);
}

export function isCryptoKey(value: unknown): value is CryptoKey {
  return states.has(value as object);
}

export function stateOf(key: unknown): KeyState {
  if (!isCryptoKey(key)) throw new TypeError("expected a CryptoKey");
  return states.get(key)!;
}
