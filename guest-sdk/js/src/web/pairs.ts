// The base class of `Headers` and `URLSearchParams`, which is an ordered list of names and values.

export type PairsInit = Iterable<Iterable<unknown>> | Record<string, unknown>;

export abstract class PairList {
  protected pairs: Pairs = [];

  /** Returns `name` in the form in which it is stored. */
  protected abstract normalizeName(name: unknown): string;

  protected changed(): void {}

  protected fill(init: PairsInit): void {
    const entries = Symbol.iterator in init ? init : Object.entries(init);
    for (const [name, value] of entries as Iterable<Iterable<unknown>>) this.append(name, value);
  }

  append(name: unknown, value: unknown): void {
    this.pairs.push([this.normalizeName(name), String(value)]);
    this.changed();
  }

  delete(name: unknown, value?: unknown): void {
    this.pairs = this.pairs.filter((pair) => !this.#matches(pair, name, value));
    this.changed();
  }

  has(name: unknown, value?: unknown): boolean {
    return this.pairs.some((pair) => this.#matches(pair, name, value));
  }

  #matches(pair: [string, string], name: unknown, value?: unknown): boolean {
    return pair[0] === this.normalizeName(name) && (value === undefined || pair[1] === String(value));
  }

  getAll(name: unknown): string[] {
    return this.pairs.filter((pair) => this.#matches(pair, name)).map((pair) => pair[1]);
  }

  set(name: unknown, value: unknown): void {
    const first = this.pairs.find((pair) => this.#matches(pair, name));
    if (!first) return this.append(name, value);
    first[1] = String(value);
    this.pairs = this.pairs.filter((pair) => pair === first || pair[0] !== first[0]);
    this.changed();
  }

  entries(): IteratorObject<[string, string]> {
    return this.pairs.map(([name, value]): [string, string] => [name, value]).values();
  }

  keys(): IteratorObject<string> {
    return this.entries().map((pair) => pair[0]);
  }

  values(): IteratorObject<string> {
    return this.entries().map((pair) => pair[1]);
  }

  forEach(visit: (value: string, name: string, list: this) => void, self?: unknown): void {
    for (const [name, value] of this.entries()) visit.call(self, value, name, this);
  }

  [Symbol.iterator](): IteratorObject<[string, string]> {
    return this.entries();
  }
}

export function byName([a]: [string, string], [b]: [string, string]): number {
  if (a < b) return -1;
  return a > b ? 1 : 0;
}
