// `Intl.DateTimeFormat`.

import { cached } from "./cache.ts";
import { DateWriter } from "./date-writer.ts";
import { unsupported, type Options } from "./options.ts";
import type { Part } from "./parts.ts";

const dateWriter = cached((locales, options) => new DateWriter(locales, options, "DateTimeFormat"));

function toTime(date: unknown): number {
  const ms = date === undefined ? Date.now() : new Date(Number(date)).getTime();
  if (Number.isNaN(ms)) throw new RangeError("Invalid time value");
  return ms;
}

export class DateTimeFormat {
  readonly #writer: DateWriter;
  readonly #format = (date?: unknown): string => this.#writer.format(toTime(date));

  constructor(locales?: unknown, options?: unknown) {
    this.#writer = dateWriter(locales, options);
  }

  get format(): (date?: unknown) => string {
    return this.#format;
  }

  formatToParts(date?: unknown): Part[] {
    return this.#writer.formatToParts(toTime(date));
  }

  formatRange(): never {
    throw unsupported("DateTimeFormat's formatRange");
  }

  formatRangeToParts(): never {
    throw unsupported("DateTimeFormat's formatRangeToParts");
  }

  resolvedOptions(): Options {
    return { ...this.#writer.resolved };
  }
}
