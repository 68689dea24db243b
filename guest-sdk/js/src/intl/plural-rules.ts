// `Intl.PluralRules`.

import { readDigitOptions, toDecimal, type DigitOptions } from "./digits.ts";
import { ChosenLocale } from "./negotiation.ts";
import { choice, toOptions, unsupported, type Options } from "./options.ts";

export class PluralRules {
  readonly #locale: string;
  readonly #type: string;
  readonly #digits: DigitOptions;
  readonly #round: ReturnType<NativeIntl["rounder"]>;
  readonly #rules: ReturnType<NativeIntl["pluralRules"]>;

  constructor(locales?: unknown, argument?: unknown) {
    this.#locale = new ChosenLocale(locales).name;
    const options = toOptions(argument);
    this.#type = choice(options, "type", ["cardinal", "ordinal"]) ?? "cardinal";
    if ((options.notation ?? "standard") !== "standard")
      throw unsupported("the option notation of PluralRules");
    this.#digits = readDigitOptions(options, { min: 0, max: 3 }, false);
    this.#round = __loom.intl.rounder(this.#digits);
    this.#rules = __loom.intl.pluralRules(this.#locale, this.#type === "ordinal");
  }

  select(value: unknown): string {
    const number = Number(value);
    if (!Number.isFinite(number)) return "other";
    return this.#rules.select(this.#round(toDecimal(number).text, 0), 0);
  }

  selectRange(): never {
    throw unsupported("PluralRules' selectRange");
  }

  resolvedOptions(): Options {
    const pluralCategories = [...this.#rules.categories];
    return { locale: this.#locale, type: this.#type, ...this.#digits, pluralCategories };
  }
}
