// `Headers`. As on other servers, a script may set the headers that a browser would forbid, such as `cookie`.

// oxlint-disable typescript/no-unsafe-declaration-merging -- a static block adds the interface's members

import { defineInterface, isObject, requireArguments } from "./idl.ts";
import { type PairIterable, definePairIteration, toPairs } from "./pairs.ts";

export const TOKEN = /^[!#$%&'*+.^`|~\w-]+$/;

/** Makes `headers` read-only, and returns it. */
export let freezeHeaders: (headers: Headers) => Headers;
/** Copies `headers`. The copy is read-only if the original is. */
export let copyHeaders: (headers: Headers) => Headers;
/** Makes read-only headers from pairs that the host has checked. */
export let receivedHeaders: (pairs: Pairs) => Headers;

function checkName(name: unknown): string {
  const text = `${name}`;
  if (!TOKEN.test(text)) throw new TypeError(`${JSON.stringify(text)} is not a valid name for a header`);
  return text;
}

function toName(name: unknown): string {
  return checkName(name).toLowerCase();
}

function toValue(value: unknown, name: string): string {
  const text = `${value}`;
  let start = 0;
  let end = text.length;
  while (start < end && " \t\r\n".includes(text[start])) start++;
  while (start < end && " \t\r\n".includes(text[end - 1])) end--;
  const trimmed = text.slice(start, end);
  // The message leaves out the value, which may be a secret.
  // oxlint-disable-next-line no-control-regex -- these are the characters that a header cannot hold
  if (/[\0\r\n\u0100-\uffff]/.test(trimmed)) {
    throw new TypeError(
      `the header \`${name}\` cannot hold a line break, a NUL or a character beyond U+00FF`,
    );
  }
  return trimmed;
}

export interface Headers extends PairIterable<string> {}

export class Headers {
  static {
    definePairIteration(this, (headers: Headers) => (headers.#sorted ??= headers.#sort()));
    freezeHeaders = (headers) => {
      headers.#isFrozen = true;
      return headers;
    };
    copyHeaders = (headers) => {
      const copy = new Headers(headers);
      copy.#isFrozen = headers.#isFrozen;
      return copy;
    };
    receivedHeaders = (pairs) => {
      const headers = new Headers();
      for (const [name, value] of pairs) headers.#add(name.toLowerCase(), value);
      return freezeHeaders(headers);
    };
  }

  /** Maps each name, in lower case, to its values. */
  readonly #values = new Map<string, string[]>();
  /** Caches the pairs that iteration gives. */
  #sorted: Pairs | undefined;
  #isFrozen = false;

  constructor(init: unknown = undefined) {
    if (init === undefined) return;
    if (!isObject(init)) throw new TypeError("headers must be an object, or an array of pairs");
    for (const [name, value] of toPairs(init, checkName, toValue)) this.#add(name.toLowerCase(), value);
  }

  #sort(): Pairs {
    const pairs: Pairs = [];
    for (const name of [...this.#values.keys()].toSorted()) {
      const values = this.#values.get(name)!;
      // A cookie may hold a comma, so cookies are never joined.
      if (name === "set-cookie") values.forEach((value) => pairs.push([name, value]));
      else pairs.push([name, this.#joined(name)!]);
    }
    return pairs;
  }

  #joined(name: string): string | null {
    return this.#values.get(name)?.join(name === "cookie" ? "; " : ", ") ?? null;
  }

  #beginChange(): void {
    if (this.#isFrozen)
      throw new TypeError("these headers are read-only; change a copy from `new Headers(headers)`");
    this.#sorted = undefined;
  }

  #add(name: string, value: string): void {
    const values = this.#values.get(name);
    if (values) values.push(value);
    else this.#values.set(name, [value]);
  }

  append(name: unknown, value: unknown): void {
    requireArguments(arguments.length, 2);
    const key = toName(name);
    const text = toValue(value, key);
    this.#beginChange();
    this.#add(key, text);
  }

  delete(name: unknown): void {
    requireArguments(arguments.length, 1);
    const key = toName(name);
    this.#beginChange();
    this.#values.delete(key);
  }

  get(name: unknown): string | null {
    requireArguments(arguments.length, 1);
    return this.#joined(toName(name));
  }

  getSetCookie(): string[] {
    return this.#values.get("set-cookie")?.slice() ?? [];
  }

  has(name: unknown): boolean {
    requireArguments(arguments.length, 1);
    return this.#values.has(toName(name));
  }

  set(name: unknown, value: unknown): void {
    requireArguments(arguments.length, 2);
    const key = toName(name);
    const text = toValue(value, key);
    this.#beginChange();
    this.#values.set(key, [text]);
  }
}
defineInterface(Headers);
