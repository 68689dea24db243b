// Works out what surrounds the digits of a number: its sign, currency, unit and compact suffix.
//
// The patterns are CLDR's, such as `¤#,##0.00;(¤#,##0.00)`. Unicode Technical Standard 35, part 3, defines them.

import { section, type LocaleInfo, type PluralForms } from "./data.ts";
import type { NumberOptions } from "./number-options.ts";
import type { Numbering } from "./numbering.ts";
import { literal, trimmedParts, type Part } from "./parts.ts";
import { unitPatterns } from "./units.ts";

export type Sign = "" | "plusSign" | "minusSign";

/** Stands for the digits in a list of parts. */
export const DIGITS: Part = { type: "digits", value: "0" };
const PATTERN_DIGITS = /[#0](?:[#0,.]*[#0])?/;
const PATTERN_TOKEN = /[#0](?:[#0,.]*[#0])?|[-+%¤]|(?:'[^']*'|[^-+%¤#0'])+/g;

interface CurrencySigns {
  symbol?: string;
  narrow?: string;
  pattern?: string;
  decimal?: string;
  group?: string;
}

/** Puts a space between the digits and a currency that ends in a letter, as in `CHF 5`. */
function spaceCurrency(parts: Part[]): Part[] {
  const position = parts.indexOf(DIGITS);
  const before = parts[position - 1];
  const after = parts[position + 1];
  const space = literal("\u00a0");
  if (after?.type === "currency" && /^[^\p{S}\p{Z}]/u.test(after.value)) {
    return parts.toSpliced(position + 1, 0, space);
  }
  if (before?.type === "currency" && /[^\p{S}\p{Z}]$/u.test(before.value)) {
    return parts.toSpliced(position, 0, space);
  }
  return parts;
}

export class NumberLayout {
  readonly decimal: string;
  readonly group: string;
  /** The number of digits in the last group of an integer, or zero if digits are not grouped. */
  readonly lastGroupSize: number;
  readonly otherGroupSize: number;
  /** Patterns such as `{0} meters`, if the name of a unit or currency follows the number. */
  readonly namePatterns?: PluralForms;
  readonly #symbols: Numbering["symbols"];
  readonly #pattern: string;
  readonly #currency: string = "";
  readonly #currencyNames?: PluralForms;
  readonly #isUnit: boolean;

  constructor(locale: LocaleInfo, numbering: Numbering, options: NumberOptions) {
    const { style, currency, currencyDisplay, unit, unitDisplay = "short" } = options;
    const { symbols } = numbering;
    this.#symbols = symbols;
    this.#isUnit = style === "unit";
    this.#pattern = numbering.decimal;
    this.decimal = symbols.decimal;
    this.group = symbols.group;
    if (currency) {
      const currencies = section<CurrencySigns>("currencies", locale);
      const signs = currencies[currency] ?? {};
      // As in ICU, a special pattern for the locale's own currency applies to other currencies too.
      const local = locale.currency ? currencies[locale.currency] : undefined;
      const special = !signs.pattern && local?.pattern ? local : signs;
      this.decimal = special.decimal ?? symbols.currencyDecimal ?? symbols.decimal;
      this.group = special.group ?? symbols.currencyGroup ?? symbols.group;
      if (currencyDisplay === "name") {
        this.namePatterns = numbering.currencyName;
        this.#currencyNames = section<PluralForms>("currencyNames", locale)[currency] ?? { other: currency };
      } else {
        const isAccounting = options.currencySign === "accounting";
        this.#pattern = special.pattern ?? (isAccounting ? numbering.accounting : numbering.currency);
        const symbol = currencyDisplay === "narrowSymbol" ? (signs.narrow ?? signs.symbol) : signs.symbol;
        this.#currency = currencyDisplay === "code" ? currency : (symbol ?? currency);
      }
    } else if (style === "percent" || unit === "percent") {
      const isNamed = unitDisplay === "long" || options.notation === "compact";
      if (isNamed) this.namePatterns = unitPatterns(locale, "percent", unitDisplay);
      else this.#pattern = numbering.percent;
    } else if (unit) {
      this.namePatterns = unitPatterns(locale, unit, unitDisplay);
    }
    const groups = PATTERN_DIGITS.exec(this.#pattern)![0].split(".")[0].split(",").slice(1);
    this.lastGroupSize = groups.at(-1)?.length ?? 0;
    this.otherGroupSize = groups.at(-2)?.length ?? this.lastGroupSize;
  }

  /** Returns the parts of a number, with `DIGITS` in place of its digits. A few patterns show no digits. */
  parts(sign: Sign, compactPattern: string | undefined, plural: string, isFinite: boolean): Part[] {
    const parts = this.#signedParts(
      compactPattern ?? this.#pattern,
      sign,
      compactPattern ? "compact" : "literal",
    );
    if (this.namePatterns) return this.#withName(parts, plural);
    return isFinite ? spaceCurrency(parts) : parts;
  }

  #signedParts(pattern: string, sign: Sign, textType: string): Part[] {
    const [positive, negative = `-${positive}`] = pattern.split(";");
    let chosen = sign ? negative : positive;
    // A negative pattern that uses parentheses has no place for a plus sign.
    if (sign === "plusSign" && !negative.includes("-")) chosen = `-${positive}`;
    return chosen.match(PATTERN_TOKEN)!.flatMap((token) => {
      if (token === "-" || token === "+") {
        const type = sign || "minusSign";
        return trimmedParts(type, this.#symbols[type]);
      }
      if (token === "%")
        return trimmedParts(this.#isUnit ? "unit" : "percentSign", this.#symbols.percentSign);
      if (token === "¤") return trimmedParts("currency", this.#currency);
      if (/^[#0]/.test(token)) return DIGITS;
      return trimmedParts(
        textType,
        token.replace(/'([^']*)'/g, (_, quoted) => quoted || "'"),
      );
    });
  }

  #withName(number: Part[], plural: string): Part[] {
    const names = this.#currencyNames;
    let pattern = this.namePatterns![plural] ?? this.namePatterns!.other;
    if (names) pattern = pattern.replace("{1}", () => names[plural] ?? names.other);
    return pattern
      .split(/(\{0\})/)
      .flatMap((piece) => (piece === "{0}" ? number : trimmedParts(names ? "currency" : "unit", piece)));
  }
}
