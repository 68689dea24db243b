// Compares values as `assert.deepEqual` and `assert.deepStrictEqual` do. The versions of `assert` on npm miss
// some differences, such as those between two URLs or between the causes of two errors.

import { bytesOf } from "../../web/text.ts";
import * as types from "../util/types.ts";

type Entry = [key: unknown, value: unknown];

const LISTS_OF_PAIRS = new Set(["FormData", "Headers", "URLSearchParams"]);
/** Nothing can read the contents of these objects at once, so each is equal only to itself. */
const OPAQUE_TAGS = new Set(["Blob", "CryptoKey", "File", "Promise", "WeakMap", "WeakSet"]);

function isObject(value: unknown): value is object {
  return typeof value === "object" && value !== null;
}

function tagOf(value: object): string {
  return Object.prototype.toString.call(value).slice("[object ".length, -1);
}

class Comparison {
  readonly #isStrict: boolean;
  /** Maps each object that is being compared to the objects that it is being compared with. */
  readonly #inProgress = new Map<object, Set<object>>();

  constructor(isStrict: boolean) {
    this.#isStrict = isStrict;
  }

  equal(a: unknown, b: unknown): boolean {
    if (Object.is(a, b)) return true;
    if (!isObject(a) || !isObject(b)) return !this.#isStrict && !isObject(a) && !isObject(b) && a == b;
    if (this.#isStrict && Object.getPrototypeOf(a) !== Object.getPrototypeOf(b)) return false;
    if (tagOf(a) !== tagOf(b)) return false;

    const partners = this.#inProgress.get(a) ?? new Set();
    if (partners.has(b)) return true;
    this.#inProgress.set(a, partners.add(b));
    const isEqual = this.#equalContents(a, b) && this.#equalProperties(a, b);
    partners.delete(b);
    return isEqual;
  }

  /** Compares the state that is not in enumerable properties. `b` has the same tag as `a`. */
  #equalContents(a: any, b: any): boolean {
    const sameFields = (...keys: string[]): boolean => keys.every((key) => this.equal(a[key], b[key]));
    if (Array.isArray(a)) return a.length === b.length;
    if (types.isDate(a) || types.isBoxedPrimitive(a)) return Object.is(a.valueOf(), b.valueOf());
    if (types.isRegExp(a)) return sameFields("source", "flags", "lastIndex");
    if (a instanceof Error) return sameFields("name", "message", "cause", "errors");
    if (tagOf(a) === "URL") return sameFields("href");
    if (LISTS_OF_PAIRS.has(tagOf(a))) return this.equal([...a], [...b]);
    if (types.isKeyObject(a)) return a.equals(b);
    if (types.isSet(a) || types.isMap(a)) return a.size === b.size && this.#equalEntries(a, b);
    if (types.isTypedArray(a)) {
      return a.length === b.length && a.every((item: unknown, index: number) => this.equal(item, b[index]));
    }
    if (types.isAnyArrayBuffer(a) || types.isDataView(a)) return this.#equalContents(bytesOf(a), bytesOf(b));
    return !OPAQUE_TAGS.has(tagOf(a));
  }

  #keys(value: object): PropertyKey[] {
    const indexCount = types.isTypedArray(value) ? (value as Uint8Array).length : 0;
    const symbols = this.#isStrict ? Object.getOwnPropertySymbols(value) : [];
    return [...Object.keys(value).slice(indexCount), ...symbols.filter((key) => isEnumerable(value, key))];
  }

  #equalProperties(a: any, b: any): boolean {
    const keys = this.#keys(a);
    if (keys.length !== this.#keys(b).length) return false;
    return keys.every((key) => isEnumerable(b, key) && this.equal(a[key], b[key]));
  }

  /** Compares two maps or two sets, in any order. Only the entries with no identical key need a search. */
  #equalEntries(a: Map<unknown, unknown>, b: Map<unknown, unknown>): boolean {
    const isShared = ([key]: Entry): boolean =>
      a.has(key) && b.has(key) && (types.isSet(a) || this.equal(a.get(key), b.get(key)));
    const shared = new Set([...a.entries()].filter(isShared).map(([key]) => key));
    const candidates = new Set([...b.entries()].filter(([key]) => !shared.has(key)));
    return [...a.entries()].every((entry) => {
      if (shared.has(entry[0])) return true;
      const match = candidates.values().find((candidate) => this.equal(entry, candidate));
      return match !== undefined && candidates.delete(match);
    });
  }
}

function isEnumerable(value: object, key: PropertyKey): boolean {
  return Object.prototype.propertyIsEnumerable.call(value, key);
}

export function isDeepStrictEqual(a: unknown, b: unknown): boolean {
  return new Comparison(true).equal(a, b);
}

export function isDeepEqual(a: unknown, b: unknown): boolean {
  return new Comparison(false).equal(a, b);
}
