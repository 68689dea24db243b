// Turns the options of `Intl.DateTimeFormat` into a date pattern, and a pattern back into options.

import type { Section } from "./data.ts";
import { fieldsOf, kindOf, replaceFields } from "./date-patterns.ts";
import { HOUR_CYCLES } from "./locale.ts";
import type { ChosenLocale } from "./negotiation.ts";
import { choice, flag, integer, unsupported, type Options } from "./options.ts";
import { fill } from "./parts.ts";
import { bestPattern, STYLES } from "./skeletons.ts";

/** Which function is formatting. That decides what is shown if the options do not say. */
export type Caller = "DateTimeFormat" | "toLocaleString" | "toLocaleDateString" | "toLocaleTimeString";

const HOUR_LETTERS: Record<string, string> = { h11: "K", h12: "h", h23: "H", h24: "k" };
/** For each option, the field that each of its values asks for. */
const COMPONENTS: Record<string, Record<string, string>> = {
  weekday: { short: "E", long: "EEEE", narrow: "EEEEE" },
  era: { short: "GGG", long: "GGGG", narrow: "GGGGG" },
  year: { numeric: "y", "2-digit": "yy" },
  month: { numeric: "M", "2-digit": "MM", short: "MMM", long: "MMMM", narrow: "MMMMM" },
  day: { numeric: "d", "2-digit": "dd" },
  dayPeriod: { short: "B", long: "BBBB", narrow: "BBBBB" },
  hour: { numeric: "H", "2-digit": "HH" },
  minute: { numeric: "m", "2-digit": "mm" },
  second: { numeric: "s", "2-digit": "ss" },
  fractionalSecondDigits: { 1: "S", 2: "SS", 3: "SSS" },
  timeZoneName: {
    short: "z",
    long: "zzzz",
    shortOffset: "O",
    longOffset: "OOOO",
    shortGeneric: "v",
    longGeneric: "vvvv",
  },
};

export interface DateLayout {
  pattern: string;
  /** The options that `resolvedOptions` reports for the pattern. */
  resolved: Options;
}

function readHourCycle(locale: ChosenLocale, options: Options): string {
  const isTwelveHour = flag(options, "hour12");
  const option = choice(options, "hourCycle", HOUR_CYCLES);
  if (isTwelveHour === false) return "h23";
  // Japan counts the hours of a 12-hour clock from zero.
  if (isTwelveHour) return locale.info.region === "JP" ? "h11" : "h12";
  const cycle = locale.setting("hc", option) ?? locale.info.hourCycle;
  if (!Object.hasOwn(HOUR_LETTERS, cycle)) throw unsupported(`the hour cycle ${cycle}`);
  return cycle;
}

function readSkeleton(options: Options): string {
  let skeleton = "";
  for (const [name, fields] of Object.entries(COMPONENTS)) {
    const isNumber = name === "fractionalSecondDigits";
    const value = isNumber ? integer(options, name, 1, 3) : choice(options, name, Object.keys(fields));
    if (value) skeleton += fields[value];
  }
  return skeleton;
}

function withDefaults(skeleton: string, caller: Caller): string {
  const hasDate = /[EyMd]/.test(skeleton);
  const hasTime = /[BHmsS]/.test(skeleton);
  if (caller === "toLocaleDateString") return hasDate ? skeleton : `${skeleton}yMd`;
  if (caller === "toLocaleTimeString") return hasTime ? skeleton : `${skeleton}Hms`;
  if (hasDate || hasTime) return skeleton;
  return skeleton + (caller === "toLocaleString" ? "yMdHms" : "yMd");
}

function describeComponents(pattern: string): Options {
  const usual = fieldsOf(pattern).map((field) => {
    const kind = kindOf(field);
    const letter = kind === "v" || kind === "a" ? field[0].replace("b", "B") : kind;
    if (letter === "G") return field.padEnd(3, "G");
    return "EB".includes(letter) && field.length < 4 ? letter : letter.repeat(field.length);
  });
  const components: Options = {};
  for (const [name, fields] of Object.entries(COMPONENTS)) {
    const value = Object.keys(fields).find((key) => usual.includes(fields[key]));
    if (value) components[name] = name === "fractionalSecondDigits" ? Number(value) : value;
  }
  return components;
}

function withHourLetter(pattern: string, letter: string): string {
  return replaceFields(pattern, (field) => (kindOf(field) === "H" ? letter.repeat(field.length) : field));
}

/** `data` is the section for the locale's calendar. */
export function chooseDateLayout(
  locale: ChosenLocale,
  data: Section<unknown>,
  decimalSign: string,
  options: Options,
  caller: Caller,
): DateLayout {
  const hourCycle = readHourCycle(locale, options);
  const hourLetter = HOUR_LETTERS[hourCycle];
  const clock = { hourCycle, hour12: hourCycle === "h11" || hourCycle === "h12" };
  const match = (fields: string): string =>
    withHourLetter(bestPattern(data, withHourLetter(fields, hourLetter), decimalSign), hourLetter);
  const skeleton = readSkeleton(options);
  choice(options, "formatMatcher", ["basic", "best fit"]);
  const dateStyle = choice(options, "dateStyle", STYLES);
  const timeStyle = choice(options, "timeStyle", STYLES);

  if (!dateStyle && !timeStyle) {
    const fields = withDefaults(skeleton, caller);
    const pattern = match(fields);
    return { pattern, resolved: { ...(fields.includes("H") && clock), ...describeComponents(pattern) } };
  }
  if (skeleton)
    throw new TypeError("dateStyle and timeStyle cannot be used with options such as year or hour");
  if (caller === "toLocaleDateString" && timeStyle)
    throw new TypeError(`${caller} does not take a timeStyle`);
  if (caller === "toLocaleTimeString" && dateStyle)
    throw new TypeError(`${caller} does not take a dateStyle`);
  const date = dateStyle && (data[`date/${dateStyle}`] as string | undefined);
  if (dateStyle && !date) throw unsupported(`the dateStyle ${dateStyle} in the locale ${locale.name}`);
  if (!timeStyle) return { pattern: date!, resolved: { dateStyle } };

  const time = data[`time/${timeStyle}`] as string;
  let pattern = date ? fill(data[`join/${dateStyle}`] as string, time, date) : time;
  const fields = fieldsOf(pattern);
  if (!fields.some((field) => field[0] === hourLetter)) {
    pattern = match(fields.filter((field) => kindOf(field) !== "a").join(""));
  }
  return { pattern, resolved: { ...clock, dateStyle, timeStyle } };
}
