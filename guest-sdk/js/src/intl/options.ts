// Reads and checks the options of `Intl`'s constructors, as ECMA-402 specifies.

export type Options = Record<string, unknown>;

export const WIDTHS = ["long", "short", "narrow"] as const;
export type Width = (typeof WIDTHS)[number];

/** Returns the error for something that is valid, but that Loom cannot format correctly. */
export function unsupported(what: string): RangeError {
  return new RangeError(`Loom's Intl does not support ${what}`);
}

/** Converts the `options` argument of a constructor, and checks the option that all constructors share. */
export function toOptions(argument: unknown): Options {
  if (argument === null) throw new TypeError("The options of an Intl function must not be null");
  const options: Options = argument === undefined ? Object.create(null) : Object(argument);
  choice(options, "localeMatcher", ["lookup", "best fit"]);
  return options;
}

export function outOfRange(name: string, value: unknown): RangeError {
  return new RangeError(`Value ${String(value)} is out of range for the Intl option ${name}`);
}

export function text(options: Options, name: string): string | undefined {
  const value = options[name];
  return value === undefined ? undefined : `${value}`;
}

export function choice<const T extends string>(
  options: Options,
  name: string,
  allowed: readonly T[],
): T | undefined {
  const value = text(options, name) as T | undefined;
  if (value !== undefined && !allowed.includes(value)) throw outOfRange(name, value);
  return value;
}

export function flag(options: Options, name: string): boolean | undefined {
  const value = options[name];
  return value === undefined ? undefined : Boolean(value);
}

export function integer(options: Options, name: string, min: number, max: number): number | undefined {
  const value = options[name];
  if (value === undefined) return undefined;
  const number = Number(value);
  if (!(number >= min && number <= max)) throw outOfRange(name, value);
  return Math.floor(number);
}

/** Reads an option that can also be a keyword of a language tag, such as `calendar`. */
export function keywordOption(options: Options, name: string): string | undefined {
  const value = text(options, name);
  if (value !== undefined && !/^[a-z\d]{3,8}(-[a-z\d]{3,8})*$/i.test(value)) throw outOfRange(name, value);
  return value?.toLowerCase();
}

/** Returns a copy of `object` without its `undefined` fields. */
export function defined(object: object): Options {
  return Object.fromEntries(Object.entries(object).filter(([, value]) => value !== undefined));
}
