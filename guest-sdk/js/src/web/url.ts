// `URL` and `URLSearchParams`. Native functions do the parsing.

// oxlint-disable typescript/no-unsafe-declaration-merging -- a static block adds the interface's members

import { defineInterface, isObject, requireArguments, wellFormed } from "./idl.ts";
import { type PairIterable, definePairIteration, toPairs, withPairSet } from "./pairs.ts";

const SETTABLE_PARTS = [
  "protocol",
  "username",
  "password",
  "host",
  "hostname",
  "port",
  "pathname",
  "search",
  "hash",
] as const;

/** Replaces the pairs of `params` with those of a URL's query. `onChange` is called after each later change. */
let attach: (params: URLSearchParams, search: string, onChange: () => void) => void;

function byName([a]: [string, string], [b]: [string, string]): number {
  if (a < b) return -1;
  return a > b ? 1 : 0;
}

export interface URLSearchParams extends PairIterable<string> {}

export class URLSearchParams {
  static {
    definePairIteration(this, (params: URLSearchParams) => params.#pairs);
    attach = (params, search, onChange) => {
      params.#pairs = __loom.parseQuery(search.slice(1));
      params.#onChange = onChange;
    };
  }

  #pairs: Pairs;
  #onChange: (() => void) | undefined;

  constructor(init: unknown = "") {
    this.#pairs = isObject(init)
      ? toPairs(init, wellFormed, wellFormed)
      : __loom.parseQuery(`${init}`.replace(/^\?/, ""));
  }

  get size(): number {
    return this.#pairs.length;
  }

  append(name: unknown, value: unknown): void {
    requireArguments(arguments.length, 2);
    this.#pairs.push([wellFormed(name), wellFormed(value)]);
    this.#onChange?.();
  }

  delete(name: unknown, value: unknown = undefined): void {
    requireArguments(arguments.length, 1);
    const matches = matcher(name, value);
    this.#pairs = this.#pairs.filter((pair) => !matches(pair));
    this.#onChange?.();
  }

  get(name: unknown): string | null {
    requireArguments(arguments.length, 1);
    return this.#pairs.find(matcher(name))?.[1] ?? null;
  }

  getAll(name: unknown): string[] {
    requireArguments(arguments.length, 1);
    return this.#pairs.filter(matcher(name)).map((pair) => pair[1]);
  }

  has(name: unknown, value: unknown = undefined): boolean {
    requireArguments(arguments.length, 1);
    return this.#pairs.some(matcher(name, value));
  }

  set(name: unknown, value: unknown): void {
    requireArguments(arguments.length, 2);
    this.#pairs = withPairSet(this.#pairs, wellFormed(name), wellFormed(value));
    this.#onChange?.();
  }

  sort(): void {
    this.#pairs.sort(byName);
    this.#onChange?.();
  }

  toString(): string {
    return this.#pairs.map((pair) => pair.map((text) => __loom.escapeQuery(text)).join("=")).join("&");
  }
}
defineInterface(URLSearchParams);

/** Returns a test for the pairs that have this name and, if one is given, this value. */
function matcher(name: unknown, value?: unknown): (pair: [string, string]) => boolean {
  const wantedName = wellFormed(name);
  const wantedValue = value === undefined ? undefined : wellFormed(value);
  return (pair) => pair[0] === wantedName && (wantedValue === undefined || pair[1] === wantedValue);
}

function tryParse(url: unknown, base: unknown): UrlParts | undefined {
  return __loom.parseUrl(`${url}`, base === undefined ? undefined : `${base}`);
}

export function parseUrl(url: unknown, base?: unknown): UrlParts {
  const parts = tryParse(url, base);
  if (parts) return parts;
  throw Object.assign(new TypeError(`Invalid URL: ${url}`), { code: "ERR_INVALID_URL", input: `${url}` });
}

export interface URL extends Record<UrlPart, string> {}

export class URL {
  static canParse(url: unknown, base: unknown = undefined): boolean {
    requireArguments(arguments.length, 1);
    return tryParse(url, base) !== undefined;
  }

  static parse(url: unknown, base: unknown = undefined): URL | null {
    requireArguments(arguments.length, 1);
    return tryParse(url, base) ? new URL(url, base) : null;
  }

  static {
    for (const part of SETTABLE_PARTS) {
      Object.defineProperty(this.prototype, part, {
        get(this: URL): string {
          return this.#currentParts()[part];
        },
        set(this: URL, value: unknown): void {
          this.#parts = __loom.setUrlPart(this.#currentParts().href, part, value);
          if (part === "search") this.#updateSearchParams();
        },
        configurable: true,
      });
    }
  }

  #parts: UrlParts;
  /** This is created when it is first read. */
  #searchParams: URLSearchParams | undefined;
  /** True if `searchParams` has changed. The query is rebuilt only when it is read, so many appends stay cheap. */
  #hasNewQuery = false;

  constructor(url: unknown, base: unknown = undefined) {
    requireArguments(arguments.length, 1);
    this.#parts = parseUrl(url, base);
  }

  #updateSearchParams(): void {
    this.#hasNewQuery = false;
    if (this.#searchParams) attach(this.#searchParams, this.#parts.search, () => (this.#hasNewQuery = true));
  }

  #currentParts(): UrlParts {
    if (this.#hasNewQuery) this.#parts = __loom.setUrlPart(this.#parts.href, "search", this.#searchParams);
    this.#hasNewQuery = false;
    return this.#parts;
  }

  get href(): string {
    return this.#currentParts().href;
  }

  set href(url: string) {
    this.#parts = parseUrl(url);
    this.#updateSearchParams();
  }

  get origin(): string {
    return this.#parts.origin;
  }

  get searchParams(): URLSearchParams {
    if (!this.#searchParams) {
      this.#searchParams = new URLSearchParams();
      this.#updateSearchParams();
    }
    return this.#searchParams;
  }

  toString(): string {
    return this.#currentParts().href;
  }

  toJSON(): string {
    return this.#currentParts().href;
  }
}
defineInterface(URL);
