// Chooses the locales to support, and works out what each inherits from and prefers.

import { readJson, supplemental } from "./source.js";

export const ROOT = "und";

const { parentLocale } = supplemental("parentLocales").parentLocales;
const { likelySubtags } = supplemental("likelySubtags");
const { timeData } = supplemental("timeData");
const { calendarPreferenceData } = supplemental("calendarPreferenceData");
const { currencyData } = supplemental("currencyData");
const coverage = readJson("cldr-core/coverageLevels").effectiveCoverageLevels;

/** The locales that have files. Those without a coverage level lack even the names of the months. */
export const DATA_LOCALES = readJson("cldr-core/availableLocales").availableLocales.full.filter(
  (locale) => locale !== ROOT && coverage[locale] !== undefined,
);

function subtags(tag) {
  return /^(?<language>[a-z]+)(-(?<script>[A-Z][a-z]{3}))?(-(?<region>[A-Z]{2}|\d{3}))?/.exec(tag).groups;
}

function likely(tag) {
  return subtags(likelySubtags[tag] ?? likelySubtags[subtags(tag).language]);
}

function truncate(tag) {
  return tag.slice(0, Math.max(0, tag.lastIndexOf("-"))) || ROOT;
}

/** Lists the locales with files that `tag` takes its data from, starting with the most specific. */
export function lineage(tag) {
  if (tag === ROOT) return [ROOT];
  const inherited = lineage(parentLocale[tag] ?? truncate(tag));
  return DATA_LOCALES.includes(tag) ? [tag, ...inherited] : inherited;
}

function currentCurrency(region) {
  const currencies = (currencyData.region[region] ?? []).flatMap((entry) => Object.entries(entry));
  return currencies.find(([, use]) => !use["_to"])?.[0];
}

function describe(tag, fullTag) {
  const { language, region = likely(tag).region } = subtags(tag);
  const hours = timeData[`${language}-${region}`] ?? timeData[region] ?? timeData["001"];
  const [calendar] = calendarPreferenceData[region] ?? calendarPreferenceData["001"];
  return {
    lineage: lineage(fullTag),
    region,
    currency: currentCurrency(subtags(tag).region),
    hourCycle: hours["_preferred"] === "h" ? "h12" : "h23",
    calendar: calendar === "gregorian" ? "gregory" : calendar,
  };
}

/** Returns a table for each supported language tag. */
export function localeTables() {
  const { defaultContent } = readJson("cldr-core/defaultContent");
  const tags = new Set(DATA_LOCALES);
  for (const tag of defaultContent) {
    if (tags.has(truncate(tag))) tags.add(tag);
  }
  const tables = {};
  for (const tag of tags) {
    tables[`locale/${tag}`] = describe(tag, tag);
    // People write zh-TW, but CLDR files that locale under zh-Hant-TW.
    const { language, script, region } = subtags(tag);
    const short = `${language}-${region}`;
    if (script && region && !tags.has(short) && likely(short).script === script) {
      tables[`locale/${short}`] = describe(short, tag);
    }
  }
  return tables;
}
