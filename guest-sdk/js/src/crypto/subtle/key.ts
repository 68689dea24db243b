// `CryptoKey`. A script can read a key's properties, but only the SDK can reach its material.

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

  constructor(...[permit, state]: [] | [typeof states, KeyState]) {
    if (permit !== states || !state) throw new TypeError("Illegal constructor");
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
}

/** Gives a class the tag and the enumerable members that Web IDL gives an interface. */
export function defineInterface({ name, prototype }: { name: string; prototype: object }): void {
  for (const key of Object.getOwnPropertyNames(prototype)) {
    if (key !== "constructor") Object.defineProperty(prototype, key, { enumerable: true });
  }
  Object.defineProperty(prototype, Symbol.toStringTag, { value: name, configurable: true });
}

defineInterface(CryptoKey);

export function createKey(state: KeyState): CryptoKey {
  return new CryptoKey(states, state);
}

export function isCryptoKey(value: unknown): value is CryptoKey {
  return states.has(value as object);
}

export function stateOf(key: unknown): KeyState {
  if (!isCryptoKey(key)) throw new TypeError("expected a CryptoKey");
  return states.get(key)!;
}
