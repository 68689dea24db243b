// `Intl.Locale`, which is a parsed language tag. The locale does not have to be one that Loom can format.

import { table } from "./data.ts";
import { choice, flag, keywordOption, outOfRange, text, toOptions, type Options } from "./options.ts";
import { baseName, splitTag, unicodeExtension, type TagParts } from "./tags.ts";

export const HOUR_CYCLES = ["h11", "h12", "h23", "h24"] as const;
export const CASE_ORDERS = ["upper", "lower", "false"] as const;
const DAYS = ["mon", "tue", "wed", "thu", "fri", "sat", "sun"];
const SUBTAGS = { language: /^[a-z]{2,3}$/i, script: /^[a-z]{4}$/i, region: /^([a-z]{2}|\d{3})$/i };

interface WeekInfo {
  firstDay: number;
  weekend: number[];
  minimalDays: number;
}

function applyOptions(tag: string, options: Options): string {
  const parts = splitTag(tag);
  for (const name of ["language", "script", "region"] as const) {
    const value = text(options, name);
    if (value === undefined) continue;
    if (!SUBTAGS[name].test(value)) throw outOfRange(name, value);
    parts[name] = value;
  }
  const overrides = {
    ca: keywordOption(options, "calendar"),
    co: keywordOption(options, "collation"),
    hc: choice(options, "hourCycle", HOUR_CYCLES),
    kf: choice(options, "caseFirst", CASE_ORDERS),
    kn: flag(options, "numeric")?.toString(),
    nu: keywordOption(options, "numberingSystem"),
  };
  for (const [key, value] of Object.entries(overrides)) parts.keywords[key] = value ?? parts.keywords[key];
  return baseName(parts) + unicodeExtension(parts.keywords) + parts.extensions.join("");
}

export class Locale {
  readonly #tag: string;
  readonly #parts: TagParts;

  constructor(tag: unknown, options?: unknown) {
    if (typeof tag !== "string" && Object(tag) !== tag) {
      throw new TypeError("The first argument of Intl.Locale must be a string or an Intl.Locale");
    }
    const canonical = __loom.intl.canonicalize(`${tag}`);
    this.#tag = __loom.intl.canonicalize(applyOptions(canonical, toOptions(options)));
    this.#parts = splitTag(this.#tag);
  }

  get baseName(): string {
    return baseName(this.#parts);
  }

  get language(): string {
    return this.#parts.language;
  }

  get script(): string | undefined {
    return this.#parts.script;
  }

  get region(): string | undefined {
    return this.#parts.region;
  }

  get calendar(): string | undefined {
    return this.#parts.keywords.ca;
  }

  get caseFirst(): string | undefined {
    return this.#parts.keywords.kf;
  }

  get collation(): string | undefined {
    return this.#parts.keywords.co;
  }

  get hourCycle(): string | undefined {
    return this.#parts.keywords.hc;
  }

  get numberingSystem(): string | undefined {
    return this.#parts.keywords.nu;
  }

  get numeric(): boolean {
    return this.#parts.keywords.kn === "";
  }

  /** The older form of `getWeekInfo`, which packages still read. */
  get weekInfo(): WeekInfo {
    return this.getWeekInfo();
  }

  /** The older form of `getTextInfo`. */
  get textInfo(): { direction: string } {
    return this.getTextInfo();
  }

  getWeekInfo(): WeekInfo {
    const weeks = table<Record<string, Record<string, string>>>("weeks")!;
    const region = this.maximize().region ?? "001";
    const lookUp = (name: string): string => weeks[name][region] ?? weeks[name]["001"];
    const dayNumber = (day: string): number => DAYS.indexOf(day) + 1;
    return {
      firstDay: dayNumber(this.#parts.keywords.fw ?? "") || dayNumber(lookUp("firstDay")),
      weekend: [...new Set([lookUp("weekendStart"), lookUp("weekendEnd")])].map(dayNumber),
      minimalDays: Number(lookUp("minDays")),
    };
  }

  getTextInfo(): { direction: string } {
    return { direction: __loom.intl.isRightToLeft(this.#tag) ? "rtl" : "ltr" };
  }

  maximize(): Locale {
    return new Locale(__loom.intl.maximize(this.#tag));
  }

  minimize(): Locale {
    return new Locale(__loom.intl.minimize(this.#tag));
  }

  toString(): string {
    return this.#tag;
  }
}
