// Formats numbers. `Intl.NumberFormat`, `Intl.RelativeTimeFormat` and `toLocaleString` share this.

import { section, type PluralForms } from "./data.ts";
import { magnitudeOf, toDecimal } from "./digits.ts";
import type { ChosenLocale } from "./negotiation.ts";
import { DIGITS, NumberLayout, type Sign } from "./number-layout.ts";
import { readNumberOptions, type NumberOptions } from "./number-options.ts";
import { chooseNumbering, type Numbering } from "./numbering.ts";
import type { Options } from "./options.ts";
import { joinParts, tidyParts, trimmedParts, type Part } from "./parts.ts";

/** A number after rounding. It is `digits` times ten to the power of `exponent`. */
interface Rounded {
  digits: string;
  exponent: number;
}

/** The parts of a number with `DIGITS` in place of its digits, and the text on either side of the digits. */
interface Template {
  parts: Part[];
  prefix: string;
  /** Missing if the template shows no digits. */
  suffix?: string;
}

function isFinite(digits: string): boolean {
  return digits !== "NaN" && digits !== "Infinity";
}

export class NumberWriter {
  readonly locale: ChosenLocale;
  readonly numbering: Numbering;
  readonly options: NumberOptions;
  readonly #layout: NumberLayout;
  readonly #rounder: (decimal: string, powerOfTen: number) => string;
  /** Compact patterns by magnitude. The list is empty unless the notation is compact. */
  readonly #compactPatterns: (PluralForms | null)[] = [];
  /** An integer with fewer digits than this is not grouped. */
  readonly #groupingThreshold: number;
  readonly #templates = new Map<string, Template>();
  #pluralRules?: ReturnType<NativeIntl["pluralRules"]>;

  constructor(locale: ChosenLocale, options: Options) {
    this.locale = locale;
    this.numbering = chooseNumbering(locale, options);
    this.options = readNumberOptions(options);
    this.#layout = new NumberLayout(locale.info, this.numbering, this.options);
    this.#rounder = __loom.intl.rounder(this.options);

    const { useGrouping, compactDisplay, currency, currencyDisplay } = this.options;
    const { lastGroupSize } = this.#layout;
    const minimums = { always: 1, min2: 2, auto: this.numbering.minimumGroupingDigits };
    this.#groupingThreshold = useGrouping && lastGroupSize ? lastGroupSize + minimums[useGrouping] : Infinity;
    if (compactDisplay) {
      const kind = currency && currencyDisplay !== "name" ? "currency" : compactDisplay;
      const compact = section<PluralForms[]>("compact", locale.info);
      const own = compact[`${this.numbering.system}/${kind}`];
      this.#compactPatterns = own?.length ? own : compact[`latn/${kind}`]!;
    }
  }

  format(value: unknown): string {
    const { isNegative, text } = toDecimal(value);
    const rounded = this.#round(text);
    const { prefix, suffix } = this.#template(isNegative, rounded);
    return suffix === undefined ? prefix : prefix + joinParts(this.#digitParts(rounded)) + suffix;
  }

  formatToParts(value: unknown): Part[] {
    const { isNegative, text } = toDecimal(value);
    const rounded = this.#round(text);
    const { parts } = this.#template(isNegative, rounded);
    return tidyParts(parts.flatMap((part) => (part === DIGITS ? this.#digitParts(rounded) : part)));
  }

  /** Returns the plural category of `value` as it would be shown. */
  pluralCategory(value: number): string {
    return this.#plural(this.#round(toDecimal(value).text));
  }

  #plural({ digits, exponent }: Rounded): string {
    if (!isFinite(digits)) return "other";
    this.#pluralRules ??= __loom.intl.pluralRules(this.locale.name, false);
    if (this.options.notation === "compact") return this.#pluralRules.select(digits, exponent);
    return this.#pluralRules.select(exponent === 0 ? digits : `${digits}e${exponent}`, 0);
  }

  #round(decimal: string): Rounded {
    if (!isFinite(decimal)) return { digits: decimal, exponent: 0 };
    const scale = this.options.style === "percent" ? 2 : 0;
    const unscaled = this.options.notation === "standard" ? undefined : magnitudeOf(decimal);
    if (unscaled === undefined) return { digits: this.#rounder(decimal, scale), exponent: 0 };
    const magnitude = unscaled + scale;
    let exponent = this.#exponentFor(magnitude);
    // Rounding can add a digit, as when 999,999 becomes 1M.
    const roundedMagnitude = magnitudeOf(this.#rounder(decimal, scale - exponent)) ?? -Infinity;
    if (roundedMagnitude + exponent > magnitude) exponent = this.#exponentFor(magnitude + 1);
    return { digits: this.#rounder(decimal, scale - exponent), exponent };
  }

  #exponentFor(magnitude: number): number {
    if (this.options.notation === "scientific") return magnitude;
    if (this.options.notation === "engineering") return Math.floor(magnitude / 3) * 3;
    const index = Math.min(magnitude, this.#compactPatterns.length - 1);
    const pattern = this.#compactPatterns[index]?.other ?? "0";
    return pattern === "0" ? 0 : index + 1 - /0+/.exec(pattern)![0].length;
  }

  #compactPattern({ digits, exponent }: Rounded, isNegative: boolean): string | undefined {
    if (this.options.notation !== "compact" || exponent === 0) return undefined;
    const magnitude = (magnitudeOf(digits) ?? 0) + exponent;
    const forms = this.#compactPatterns[Math.min(magnitude, this.#compactPatterns.length - 1)]!;
    const exact = Number(digits) === 1 && !isNegative ? forms["1"] : undefined;
    const pattern = exact ?? forms[this.#plural({ digits, exponent: 0 })] ?? forms.other;
    return pattern === "0" ? undefined : pattern;
  }

  #sign(isNegative: boolean, digits: string): Sign {
    const { signDisplay } = this.options;
    if (signDisplay === "never") return "";
    const hidesOnZero = signDisplay === "exceptZero" || signDisplay === "negative";
    if (hidesOnZero && !/[1-9]|Infinity/.test(digits)) return "";
    if (isNegative) return "minusSign";
    return signDisplay === "always" || signDisplay === "exceptZero" ? "plusSign" : "";
  }

  #template(isNegative: boolean, rounded: Rounded): Template {
    const sign = this.#sign(isNegative, rounded.digits);
    const compactPattern = this.#compactPattern(rounded, isNegative);
    const plural = this.#layout.namePatterns ? this.#plural(rounded) : "other";
    const hasDigits = isFinite(rounded.digits);
    const key = `${sign} ${plural} ${hasDigits} ${compactPattern}`;
    let template = this.#templates.get(key);
    if (!template) {
      const parts = this.#layout.parts(sign, compactPattern, plural, hasDigits);
      const position = parts.indexOf(DIGITS);
      template = { parts, prefix: joinParts(position < 0 ? parts : parts.slice(0, position)) };
      if (position >= 0) template.suffix = joinParts(parts.slice(position + 1));
      this.#templates.set(key, template);
    }
    return template;
  }

  #digitParts({ digits, exponent }: Rounded): Part[] {
    const { symbols, transliterate } = this.numbering;
    if (digits === "NaN") return [{ type: "nan", value: symbols.nan }];
    if (digits === "Infinity") return [{ type: "infinity", value: symbols.infinity }];
    const [whole, fraction] = digits.split(".");
    const parts = this.#integerParts(whole);
    if (fraction) {
      parts.push({ type: "decimal", value: this.#layout.decimal });
      parts.push({ type: "fraction", value: transliterate(fraction) });
    }
    const { notation } = this.options;
    if (notation === "scientific" || notation === "engineering") {
      parts.push({ type: "exponentSeparator", value: symbols.exponential });
      if (exponent < 0) parts.push(...trimmedParts("exponentMinusSign", symbols.minusSign));
      parts.push({ type: "exponentInteger", value: transliterate(`${Math.abs(exponent)}`) });
    }
    return parts;
  }

  #integerParts(whole: string): Part[] {
    const { transliterate } = this.numbering;
    const parts: Part[] = [];
    let end = whole.length;
    if (end >= this.#groupingThreshold) {
      const { group, lastGroupSize, otherGroupSize } = this.#layout;
      for (let size = lastGroupSize; end > size; size = otherGroupSize) {
        parts.push({ type: "integer", value: transliterate(whole.slice(end - size, end)) });
        parts.push({ type: "group", value: group });
        end -= size;
      }
    }
    parts.push({ type: "integer", value: transliterate(whole.slice(0, end)) });
    return parts.toReversed();
  }
}
