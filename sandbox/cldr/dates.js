// Extracts the data for `Intl.DateTimeFormat` and `Intl.RelativeTimeFormat`, other than time zones.

import { lineage } from "./locales.js";
import { localeFile, pick, pluralForms, supplemental } from "./source.js";

const STYLES = ["full", "long", "medium", "short"];
const ERA_WIDTHS = { abbreviated: "eraAbbr", wide: "eraNames", narrow: "eraNarrow" };
/** For each letter of a pattern, the keys of its field in `appendItems` and in `dateFields.json`. */
const FIELDS = {
  G: ["Era", "era"],
  y: ["Year", "year"],
  M: ["Month", "month"],
  E: ["Day-Of-Week", "weekday"],
  d: ["Day", "day"],
  H: ["Hour", "hour"],
  m: ["Minute", "minute"],
  s: ["Second", "second"],
  v: ["Timezone", "zone"],
};
const { dayPeriodRuleSet } = supplemental("dayPeriods");

/** Names the period of the day, such as `morning1`, that each hour is in. */
function dayPeriodsByHour(locale) {
  const rules = dayPeriodRuleSet[locale] ?? dayPeriodRuleSet[locale.split("-")[0]] ?? {};
  const periods = Array.from({ length: 24 }, (_, hour) => (hour < 12 ? "am" : "pm"));
  for (const [name, rule] of Object.entries(rules)) {
    if (rule["_at"]) continue;
    const start = parseInt(rule["_from"]);
    const length = (parseInt(rule["_before"]) - start + 24) % 24;
    for (let hour = start; hour < start + length; hour++) periods[hour % 24] = name;
  }
  return { periods, hasNoon: "noon" in rules };
}

/** Returns a calendar's eras and patterns. A pattern that needs special numerals is left out. */
function patterns(calendar) {
  const section = {};
  for (const [width, key] of Object.entries(ERA_WIDTHS)) {
    section[`era/${width}`] = Object.values(pick(calendar.eras[key], /^(\d)$/));
  }
  for (const style of STYLES) section[`date/${style}`] = calendar.dateFormats[style];
  const skeletons = pick(calendar.dateTimeFormats.availableFormats, /^([GyMEcdBhHKmsvz]+)$/);
  // The order breaks ties between skeletons, and this is the order that ICU stores them in.
  for (const skeleton of Object.keys(skeletons).toSorted())
    section[`skeleton/${skeleton}`] = skeletons[skeleton];
  return Object.fromEntries(Object.entries(section).filter(([, pattern]) => !pattern["_value"]));
}

function gregorianSection(locale, fields) {
  const calendar = localeFile("dates", locale, "ca-gregorian").dates.calendars.gregorian;
  const section = { ...patterns(calendar), dayPeriods: dayPeriodsByHour(locale) };
  for (const width of Object.keys(ERA_WIDTHS)) {
    for (const context of ["format", "stand-alone"]) {
      section[`month/${context}/${width}`] = Object.values(calendar.months[context][width]);
      section[`weekday/${context}/${width}`] = Object.values(calendar.days[context][width]);
    }
    section[`dayPeriod/${width}`] = pick(calendar.dayPeriods.format[width], /^(\w+)$/);
  }
  for (const style of STYLES) {
    section[`time/${style}`] = calendar.timeFormats[style];
    section[`join/${style}`] = calendar["dateTimeFormats-atTime"].standard[style];
  }
  for (const [letter, [item, field]] of Object.entries(FIELDS)) {
    const name = `'${fields[field].displayName.replaceAll("'", "''")}'`;
    section[`append/${letter}`] = calendar.dateTimeFormats.appendItems[item].replace("{2}", name);
  }
  return section;
}

/** Only Thai has this calendar by default. It shares its months, weekdays and times with the Gregorian one. */
function buddhistSection(locale, gregorian) {
  if (!lineage(locale).includes("th")) return {};
  const generic = patterns(localeFile("dates", "th", "ca-generic").dates.calendars.generic);
  const buddhist = patterns(localeFile("cal-buddhist", "th", "ca-buddhist").dates.calendars.buddhist);
  const shared = Object.entries(gregorian).filter(([key]) => !key.startsWith("skeleton/"));
  return { ...Object.fromEntries(shared), ...generic, ...buddhist };
}

function relativeSection(fields) {
  const section = {};
  const units = pick(fields, /^((year|quarter|month|week|day|hour|minute|second)(-short|-narrow)?)$/);
  for (const [unit, field] of Object.entries(units)) {
    section[unit] = {
      words: pick(field, /^relative-type-(-?\d)$/),
      future: pluralForms(field["relativeTime-type-future"], "relativeTimePattern"),
      past: pluralForms(field["relativeTime-type-past"], "relativeTimePattern"),
    };
  }
  return section;
}

export function dateSections(locale) {
  const { fields } = localeFile("dates", locale, "dateFields").dates;
  const gregory = gregorianSection(locale, fields);
  return { gregory, buddhist: buddhistSection(locale, gregory), relative: relativeSection(fields) };
}

export function dateTables() {
  const { firstDay, minDays, weekendStart, weekendEnd } = supplemental("weekData").weekData;
  return { weeks: { firstDay, minDays, weekendStart, weekendEnd } };
}
