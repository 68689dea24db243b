// `URL` and `URLSearchParams`. Native functions do the parsing.

import { PairList, type PairsInit, byName } from "./pairs.ts";

const attach = Symbol("attach");

export class URLSearchParams extends PairList {
  #onChange: (() => void) | undefined;

  constructor(init: PairsInit | string = "") {
    super();
    if (typeof init === "object" && init !== null) this.fill(init);
    else this.pairs = __loom.parseQuery(String(init).replace(/^\?/, ""));
  }

  /** Replaces the pairs with those of a URL's query. `onChange` is called after each later change. */
  [attach](search: string, onChange: () => void): void {
    this.pairs = __loom.parseQuery(search.slice(1));
    this.#onChange = onChange;
  }

  protected normalizeName(name: unknown): string {
    return String(name);
  }

  protected override changed(): void {
    this.#onChange?.();
  }

  get size(): number {
    return this.pairs.length;
  }

  get(name: unknown): string | null {
    return this.getAll(name)[0] ?? null;
  }

  sort(): void {
    this.pairs.sort(byName);
    this.changed();
  }

  override toString(): string {
    return this.pairs.map((pair) => pair.map((text) => __loom.escapeQuery(text)).join("=")).join("&");
  }
}

function parse(url: unknown, base?: unknown): UrlParts {
  const parts = __loom.parseUrl(url, base);
  if (!parts) throw new TypeError(`${url} is not a valid URL`);
  return parts;
}

export class URL {
  static canParse(url: unknown, base?: unknown): boolean {
    return __loom.parseUrl(url, base) !== undefined;
  }

  static parse(url: unknown, base?: unknown): URL | null {
    return URL.canParse(url, base) ? new URL(url, base) : null;
  }

  static {
    const parts = [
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
    for (const part of parts) {
      Object.defineProperty(URL.prototype, part, {
        enumerable: true,
        get(this: URL): string {
          return this.#currentParts()[part];
        },
        set(this: URL, value: unknown): void {
          this.#setParts(__loom.setUrlPart(this.href, part, value));
        },
      });
    }
  }

  readonly searchParams: URLSearchParams = new URLSearchParams();
  #parts!: UrlParts;
  /**
   * True if `searchParams` has changed. The query is rebuilt only when it is read, so many appends stay
   * cheap.
   */
  #hasNewQuery = false;

  constructor(url: unknown, base?: unknown) {
    this.#setParts(parse(url, base));
  }

  #setParts(parts: UrlParts): void {
    this.#parts = parts;
    this.#hasNewQuery = false;
    this.searchParams[attach](parts.search, () => (this.#hasNewQuery = true));
  }

  #currentParts(): UrlParts {
    if (this.#hasNewQuery) this.#setParts(__loom.setUrlPart(this.#parts.href, "search", this.searchParams));
    return this.#parts;
  }

  get href(): string {
    return this.#currentParts().href;
  }

  set href(url: string) {
    this.#setParts(parse(url));
  }

  get origin(): string {
    return this.#parts.origin;
  }

  toString(): string {
    return this.href;
  }

  toJSON(): string {
    return this.href;
  }
}
