// Reads the options of `Intl.NumberFormat`.

import { table, type Section } from "./data.ts";
import { readDigitOptions, type DigitOptions } from "./digits.ts";
import { choice, outOfRange, text, WIDTHS, type Options, type Width } from "./options.ts";

const NOTATIONS = ["standard", "scientific", "engineering", "compact"] as const;
const SIGN_DISPLAYS = ["auto", "never", "always", "exceptZero", "negative"] as const;

interface StyleOptions {
  style: "decimal" | "percent" | "currency" | "unit";
  currency?: string;
  currencyDisplay?: "code" | "symbol" | "narrowSymbol" | "name";
  currencySign?: "standard" | "accounting";
  unit?: string;
  unitDisplay?: Width;
}

export interface NumberOptions extends StyleOptions, DigitOptions {
  useGrouping: "min2" | "auto" | "always" | false;
  notation: (typeof NOTATIONS)[number];
  compactDisplay?: "short" | "long";
  signDisplay: (typeof SIGN_DISPLAYS)[number];
}

function isUnit(unit: string): boolean {
  const parts = unit.split("-per-");
  return parts.length <= 2 && parts.every((part) => table<string[]>("units")!.includes(part));
}

function readStyle(options: Options): StyleOptions {
  const style = choice(options, "style", ["decimal", "percent", "currency", "unit"]) ?? "decimal";
  const currency = text(options, "currency");
  if (currency !== undefined && !/^[a-z]{3}$/i.test(currency)) throw outOfRange("currency", currency);
  const currencyDisplay = choice(options, "currencyDisplay", ["code", "symbol", "narrowSymbol", "name"]);
  const currencySign = choice(options, "currencySign", ["standard", "accounting"]) ?? "standard";
  const unit = text(options, "unit");
  if (unit !== undefined && !isUnit(unit)) throw outOfRange("unit", unit);
  const unitDisplay = choice(options, "unitDisplay", WIDTHS) ?? "short";

  if (style === "currency") {
    if (!currency) throw new TypeError("Currency code is required with currency style.");
    const code = currency.toUpperCase();
    return { style, currency: code, currencyDisplay: currencyDisplay ?? "symbol", currencySign };
  }
  if (style === "unit") {
    if (!unit) throw new TypeError("Unit is required with unit style.");
    return { style, unit, unitDisplay };
  }
  return { style };
}

function defaultFractionDigits({ style, currency }: StyleOptions): { min: number; max: number } {
  if (!currency) return { min: 0, max: style === "percent" ? 0 : 3 };
  const digits = table<Section<number>>("currencyDigits")![currency] ?? 2;
  return { min: digits, max: digits };
}

function readGrouping(options: Options, isCompact: boolean): NumberOptions["useGrouping"] {
  const value = options.useGrouping;
  if (value === true) return "always";
  if (value !== undefined && !value) return false;
  const grouping = choice(options, "useGrouping", ["min2", "auto", "always", "true", "false"]);
  if (grouping === undefined || grouping === "true" || grouping === "false")
    return isCompact ? "min2" : "auto";
  return grouping;
}

export function readNumberOptions(options: Options): NumberOptions {
  const style = readStyle(options);
  const notation = choice(options, "notation", NOTATIONS) ?? "standard";
  const isCompact = notation === "compact";
  const compactDisplay = choice(options, "compactDisplay", ["short", "long"]) ?? "short";
  return {
    ...style,
    ...readDigitOptions(options, defaultFractionDigits(style), isCompact),
    useGrouping: readGrouping(options, isCompact),
    notation,
    compactDisplay: isCompact ? compactDisplay : undefined,
    signDisplay: choice(options, "signDisplay", SIGN_DISPLAYS) ?? "auto",
  };
}
