// What headers, query parameters and form data have in common: each is a list of names and values.

import { defineHidden, toList } from "./idl.ts";

/** Reads names and values from a list of pairs, or from the properties of an object. */
export function toPairs(
  init: object,
  toName: (name: unknown) => string,
  toValue: (value: unknown, name: string) => string,
): Pairs {
  const iterate = (init as Iterable<Iterable<unknown>>)[Symbol.iterator];
  if (iterate !== undefined && iterate !== null) {
    return Array.from({ [Symbol.iterator]: () => iterate.call(init) }, (item) => {
      const pair = toList("a pair", item);
      if (pair.length !== 2) throw new TypeError("a pair must have exactly one name and one value");
      const name = toName(pair[0]);
      return [name, toValue(pair[1], name)];
    });
  }
  const record = new Map<string, string>();
  for (const key of Reflect.ownKeys(init)) {
    if (!Reflect.getOwnPropertyDescriptor(init, key)?.enumerable) continue;
    const name = toName(key);
    record.set(name, toValue(Reflect.get(init, key), name));
  }
  return [...record];
}

/** The methods that `definePairIteration` adds. */
export interface PairIterable<V> extends Iterable<[string, V]> {
  entries(): IterableIterator<[string, V]>;
  keys(): IterableIterator<string>;
  values(): IterableIterator<V>;
  forEach(visit: (value: V, name: string, list: this) => void, thisArg?: unknown): void;
}

/** Makes a class iterable. `pairsOf` is called at each step, so an iterator sees changes to the list. */
export function definePairIteration<T, V>(
  type: { name: string; prototype: T & object },
  pairsOf: (list: T) => [string, V][],
): void {
  class PairIterator extends Iterator<unknown> {
    readonly #list: T;
    readonly #pick: (pair: [string, V]) => unknown;
    #index = 0;

    constructor(list: T, pick: (pair: [string, V]) => unknown) {
      super();
      this.#list = list;
      this.#pick = pick;
    }

    next(): IteratorResult<unknown, undefined> {
      const pair = pairsOf(this.#list)[this.#index];
      if (!pair) return { value: undefined, done: true };
      this.#index++;
      return { value: this.#pick(pair), done: false };
    }
  }
  Object.defineProperty(PairIterator.prototype, "next", { enumerable: true });
  const tag = { value: `${type.name} Iterator`, configurable: true };
  Object.defineProperty(PairIterator.prototype, Symbol.toStringTag, tag);

  const methods = {
    entries(this: T): PairIterator {
      return new PairIterator(this, (pair) => pair.slice());
    },
    keys(this: T): PairIterator {
      return new PairIterator(this, (pair) => pair[0]);
    },
    values(this: T): PairIterator {
      return new PairIterator(this, (pair) => pair[1]);
    },
    forEach(this: T, visit: (value: V, name: string, list: T) => void, thisArg: unknown = undefined): void {
      if (typeof visit !== "function") throw new TypeError("forEach takes a function");
      for (let index = 0; index < pairsOf(this).length; index++) {
        const [name, value] = pairsOf(this)[index];
        visit.call(thisArg, value, name, this);
      }
    },
  };
  Object.assign(type.prototype, methods);
  defineHidden(type.prototype, Symbol.iterator, methods.entries);
}

/** Gives the first pair named `name` a new value and drops the others, or else appends a pair. */
export function withPairSet<V>(pairs: [string, V][], name: string, value: V): [string, V][] {
  const first = pairs.find((pair) => pair[0] === name);
  if (!first) {
    pairs.push([name, value]);
    return pairs;
  }
  first[1] = value;
  return pairs.filter((pair) => pair === first || pair[0] !== name);
}
