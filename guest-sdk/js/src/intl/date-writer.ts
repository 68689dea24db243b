// Formats dates. `Intl.DateTimeFormat` and the `toLocale…String` methods of `Date` share this.

import { section, type Section } from "./data.ts";
import { chooseDateLayout, type Caller } from "./date-options.ts";
import { isField, kindOf, tokenize, unquote } from "./date-patterns.ts";
import { ChosenLocale } from "./negotiation.ts";
import { chooseNumbering, type Numbering } from "./numbering.ts";
import { defined, keywordOption, text, toOptions, unsupported, type Options } from "./options.ts";
import type { Part } from "./parts.ts";
import { findTimeZone, type TimeZone } from "./time-zones.ts";
import { ZoneNamer } from "./zone-names.ts";

const BUDDHIST_YEAR_OFFSET = 543;
const PART_TYPES: Record<string, string> = {
  G: "era",
  y: "year",
  M: "month",
  E: "weekday",
  d: "day",
  a: "dayPeriod",
  H: "hour",
  m: "minute",
  s: "second",
  S: "fractionalSecond",
  v: "timeZoneName",
};

/** Writes one token of a pattern. The UTC fields of `local` are the fields of the time `ms` in the zone. */
type Write = (local: Date, ms: number) => string;

function widthOf(field: string): string {
  if (field.length < 4) return "abbreviated";
  return field.length === 4 ? "wide" : "narrow";
}

export class DateWriter {
  readonly resolved: Options;
  readonly #locale: ChosenLocale;
  readonly #calendar: string;
  readonly #data: Section<unknown>;
  readonly #numbering: Numbering;
  readonly #zone: TimeZone;
  readonly #tokens: string[];
  readonly #steps: { type: string; write: Write }[];

  constructor(locales: unknown, argument: unknown, caller: Caller) {
    const locale = new ChosenLocale(locales);
    const options = toOptions(argument);
    const calendar = locale.setting("ca", keywordOption(options, "calendar")) ?? locale.info.calendar;
    const data = calendar === "gregory" || calendar === "buddhist" ? section(calendar, locale.info) : {};
    if (!data["era/wide"]) {
      throw unsupported(`the calendar ${calendar} in the locale ${locale.name}. Set calendar to "gregory"`);
    }
    this.#locale = locale;
    this.#calendar = calendar;
    this.#data = data;
    this.#numbering = chooseNumbering(locale, options);
    this.#zone = findTimeZone(text(options, "timeZone") ?? "UTC");
    const layout = chooseDateLayout(locale, data, this.#numbering.symbols.decimal, options, caller);
    this.#tokens = tokenize(layout.pattern);
    this.#steps = this.#tokens.map((token) => {
      if (isField(token)) return { type: PART_TYPES[kindOf(token)], write: this.#fieldWriter(token) };
      const value = unquote(token);
      return { type: "literal", write: () => value };
    });
    this.resolved = defined({
      locale: locale.tag,
      calendar,
      numberingSystem: this.#numbering.system,
      timeZone: this.#zone.id,
      ...layout.resolved,
    });
  }

  format(ms: number): string {
    const local = this.#toLocal(ms);
    let result = "";
    for (const step of this.#steps) result += step.write(local, ms);
    // Node does this too, because much code expects a plain space before "PM".
    return result.replaceAll("\u202f", " ");
  }

  formatToParts(ms: number): Part[] {
    const local = this.#toLocal(ms);
    return this.#steps.map(({ type, write }) => ({ type, value: write(local, ms) }));
  }

  #toLocal(ms: number): Date {
    const local = new Date(ms + this.#zone.offsetAt(ms).seconds * 1000);
    if (Number.isNaN(local.getTime())) throw unsupported("a local time beyond the range of Date");
    return local;
  }

  #fieldWriter(field: string): Write {
    const { transliterate } = this.#numbering;
    const pad = (number: number): string => transliterate(`${number}`.padStart(field.length, "0"));
    const names = (key: string): string[] => this.#data[`${key}/${widthOf(field)}`] as string[];
    switch (field[0]) {
      case "G": {
        const eras = names("era");
        return (local) => (local.getUTCFullYear() > 0 ? eras.at(-1)! : eras[0]);
      }
      case "y":
      case "Y":
        return (local) => pad(field.length === 2 ? this.#year(local) % 100 : this.#year(local));
      case "M":
      case "L": {
        if (field.length < 3) return (local) => pad(local.getUTCMonth() + 1);
        const months = names(field[0] === "M" ? "month/format" : "month/stand-alone");
        return (local) => months[local.getUTCMonth()];
      }
      case "E":
      case "e":
      case "c": {
        const weekdays = names(field[0] === "c" ? "weekday/stand-alone" : "weekday/format");
        return (local) => weekdays[local.getUTCDay()];
      }
      case "d":
        return (local) => pad(local.getUTCDate());
      case "a":
      case "B":
        return this.#dayPeriodWriter(field);
      case "h":
        return (local) => pad(local.getUTCHours() % 12 || 12);
      case "K":
        return (local) => pad(local.getUTCHours() % 12);
      case "H":
        return (local) => pad(local.getUTCHours());
      case "k":
        return (local) => pad(local.getUTCHours() || 24);
      case "m":
        return (local) => pad(local.getUTCMinutes());
      case "s":
        return (local) => pad(local.getUTCSeconds());
      case "S":
        return (local) => pad(Math.floor(local.getUTCMilliseconds() / 10 ** (3 - field.length)));
      case "z":
      case "v":
      case "O": {
        const namer = new ZoneNamer(this.#locale.info, this.#numbering, this.#zone);
        return (_, ms) => namer.name(field, ms);
      }
      default:
        throw unsupported(`the date field ${field}, which the locale ${this.#locale.name} uses`);
    }
  }

  /** Returns the year within its era. */
  #year(local: Date): number {
    const year = local.getUTCFullYear();
    if (this.#calendar === "buddhist") return year + BUDDHIST_YEAR_OFFSET;
    return year > 0 ? year : 1 - year;
  }

  /** The field `a` is AM or PM, and `B` is a phrase such as "in the evening". */
  #dayPeriodWriter(field: string): Write {
    const names = this.#data[`dayPeriod/${widthOf(field)}`] as Section<string>;
    const half = (local: Date): string => names[local.getUTCHours() < 12 ? "am" : "pm"]!;
    if (field[0] === "a") return half;
    const { periods, hasNoon } = this.#data.dayPeriods as { periods: string[]; hasNoon: boolean };
    const showsMinutes = this.#tokens.some((token) => token[0] === "m");
    const showsSeconds = this.#tokens.some((token) => token[0] === "s");
    return (local) => {
      const isOnHour = !(showsMinutes && local.getUTCMinutes()) && !(showsSeconds && local.getUTCSeconds());
      const noon = hasNoon && isOnHour && local.getUTCHours() === 12 ? names.noon : undefined;
      return noon ?? names[periods[local.getUTCHours()]] ?? half(local);
    };
  }
}
