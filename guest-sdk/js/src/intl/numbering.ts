// Finds the digits, symbols and number patterns that a locale uses with a numbering system.

import { section, table, type PluralForms, type Section } from "./data.ts";
import type { ChosenLocale } from "./negotiation.ts";
import { unsupported, type Options } from "./options.ts";

type SymbolName =
  | "decimal"
  | "group"
  | "percentSign"
  | "plusSign"
  | "minusSign"
  | "exponential"
  | "infinity"
  | "nan";

interface NumberPatterns {
  symbols: Record<SymbolName, string> & { currencyDecimal?: string; currencyGroup?: string };
  decimal: string;
  percent: string;
  currency: string;
  accounting: string;
  /** Joins an amount to the name of its currency. */
  currencyName: PluralForms;
}

export interface Numbering extends NumberPatterns {
  system: string;
  minimumGroupingDigits: number;
  /** Rewrites ASCII digits in this numbering system. */
  transliterate(text: string): string;
}

function transliterator(system: string): (text: string) => string {
  if (system === "latn") return (text) => text;
  const all = table<Section<string>>("digits")!;
  if (!Object.hasOwn(all, system)) throw unsupported(`the numbering system ${system}`);
  const digits = [...all[system]!];
  return (text) => text.replace(/\d/g, (digit) => digits[Number(digit)]);
}

export function chooseNumbering(locale: ChosenLocale, options: Options): Numbering {
  const data = section<unknown>("numbers", locale.info);
  const system = locale.requestedNumberingSystem(options) ?? (data.numberingSystem as string);
  // The Arabic systems have their own separators, so the locale's Latin ones would be wrong.
  if (!data[system] && system.startsWith("arab")) {
    throw unsupported(`the numbering system ${system} in the locale ${locale.name}`);
  }
  return {
    ...((data[system] ?? data.latn) as NumberPatterns),
    system,
    minimumGroupingDigits: data.minimumGroupingDigits as number,
    transliterate: transliterator(system),
  };
}
