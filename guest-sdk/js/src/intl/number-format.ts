// `Intl.NumberFormat`.

import { cached } from "./cache.ts";
import { ChosenLocale } from "./negotiation.ts";
import { NumberWriter } from "./number-writer.ts";
import { defined, toOptions, unsupported, type Options } from "./options.ts";
import type { Part } from "./parts.ts";

export const numberWriter = cached(
  (locales, options) => new NumberWriter(new ChosenLocale(locales), toOptions(options)),
);

export class NumberFormat {
  readonly #writer: NumberWriter;
  readonly #format = (value: unknown): string => this.#writer.format(value);

  constructor(locales?: unknown, options?: unknown) {
    this.#writer = numberWriter(locales, options);
  }

  get format(): (value: unknown) => string {
    return this.#format;
  }

  formatToParts(value: unknown): Part[] {
    return this.#writer.formatToParts(value);
  }

  formatRange(): never {
    throw unsupported("NumberFormat's formatRange");
  }

  formatRangeToParts(): never {
    throw unsupported("NumberFormat's formatRangeToParts");
  }

  resolvedOptions(): Options {
    const { locale, numbering, options } = this.#writer;
    return defined({ locale: locale.tag, numberingSystem: numbering.system, ...options });
  }
}
