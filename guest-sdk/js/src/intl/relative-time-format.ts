// `Intl.RelativeTimeFormat`.

import { section, type PluralForms, type Section } from "./data.ts";
import { ChosenLocale } from "./negotiation.ts";
import { NumberWriter } from "./number-writer.ts";
import { choice, toOptions, WIDTHS, type Options, type Width } from "./options.ts";
import { joinParts, literal, tidyParts, type Part } from "./parts.ts";

interface UnitPatterns {
  /** Words such as "yesterday", by their distance from now. */
  words: Section<string>;
  future: PluralForms;
  past: PluralForms;
}

export class RelativeTimeFormat {
  readonly #numbers: NumberWriter;
  readonly #style: Width;
  readonly #numeric: string;

  constructor(locales?: unknown, argument?: unknown) {
    const locale = new ChosenLocale(locales);
    const options = toOptions(argument);
    this.#numbers = new NumberWriter(locale, { numberingSystem: options.numberingSystem });
    this.#style = choice(options, "style", WIDTHS) ?? "long";
    this.#numeric = choice(options, "numeric", ["always", "auto"]) ?? "always";
  }

  format(value: unknown, unit: unknown): string {
    return joinParts(this.#parts(Number(value), `${unit}`));
  }

  formatToParts(value: unknown, unit: unknown): Part[] {
    return tidyParts(this.#parts(Number(value), `${unit}`));
  }

  resolvedOptions(): Options {
    const { locale, numbering } = this.#numbers;
    return {
      locale: locale.tag,
      style: this.#style,
      numeric: this.#numeric,
      numberingSystem: numbering.system,
    };
  }

  #parts(value: number, unitName: string): Part[] {
    if (!Number.isFinite(value)) throw new RangeError(`A relative time must be finite, not ${value}`);
    const unit = unitName.replace(/s$/, "");
    const units = section<UnitPatterns>("relative", this.#numbers.locale.info);
    const patterns = units[this.#style === "long" ? unit : `${unit}-${this.#style}`];
    if (!patterns || unit.includes("-")) throw new RangeError(`Invalid unit of relative time: ${unitName}`);

    const word = this.#numeric === "auto" && patterns.words[value];
    if (word) return [literal(word)];
    const forms = value < 0 || Object.is(value, -0) ? patterns.past : patterns.future;
    const pattern = forms[this.#numbers.pluralCategory(Math.abs(value))] ?? forms.other;
    const number = this.#numbers.formatToParts(Math.abs(value));
    for (const part of number) part.unit = unit;
    return pattern.split(/(\{0\})/).flatMap((piece) => (piece === "{0}" ? number : literal(piece)));
  }
}
