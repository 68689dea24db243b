// The native functions behind `Intl`, which `sandbox/src/script/intl` implements. A `tag` is a language tag.

interface NativeIntl {
  /** Returns a table that `sandbox/cldr/pack.js` packed, or `undefined` if none has that name. */
  cldrTable(name: string): unknown;

  /** Throws a `RangeError` if `tag` is malformed. */
  canonicalize(tag: string): string;
  maximize(tag: string): string;
  minimize(tag: string): string;
  isRightToLeft(tag: string): boolean;

  collator(
    tag: string,
    sensitivity: string,
    ignorePunctuation: boolean | undefined,
  ): { compare: (left: string, right: string) => number; caseFirst: string; ignorePunctuation: boolean };
  hasCollation(tag: string, collation: string): boolean;

  /** Returns a function that multiplies a decimal by a power of ten, rounds it, pads it and drops its sign. */
  rounder(options: import("./digits.ts").DigitOptions): (decimal: string, powerOfTen: number) => string;
  pluralRules(
    tag: string,
    isOrdinal: boolean,
  ): { categories: string[]; select(digits: string, compactExponent: number): string };

  /** Returns the text before each item of a list, and then the text after the last. */
  listLiterals(tag: string, type: string, style: string, items: string[]): string[];
  /** Returns the positions at which segments start or end. */
  segment(text: string, granularity: string): number[];
  changeCase(text: string, tag: string, isUpper: boolean): string;

  /** Returns `undefined` if there is no such zone. The name's letter case does not matter. */
  timeZone(name: string): { id: string; offsetAt(ms: number): import("./time-zones.ts").Offset } | undefined;
}

interface Native {
  intl: NativeIntl;
}
