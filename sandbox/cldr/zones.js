// Extracts the names of time zones. A metazone is a group of zones that share names, such as `Europe_Central`.

import { byZone, localeFile, readJson, supplemental } from "./source.js";

export function zoneSections(locale) {
  const names = localeFile("dates", locale, "timeZoneNames").dates.timeZoneNames;
  const { hourFormat, gmtFormat, regionFormat, fallbackFormat } = names;
  const zones = byZone(names.zone, (node) => node["_type"] === "zone");
  const sections = {
    zoneFormats: { hourFormat, gmtFormat, regionFormat, fallbackFormat },
    "zones-short": {},
    "zones-long": {},
    cities: {},
  };
  for (const [id, zone] of [...zones, ...Object.entries(names.metazone ?? {})]) {
    if (zone.short) sections["zones-short"][id] = zone.short;
    if (zone.long) sections["zones-long"][id] = zone.long;
    if (zone.exemplarCity) sections.cities[id] = zone.exemplarCity;
  }
  return sections;
}

function toPeriod({ usesMetazone: use }) {
  const parseTime = (text) => Date.parse(`${text.replace(" ", "T")}Z`);
  return {
    metazone: use["_mzone"],
    start: parseTime(use["_from"] ?? "1970-01-01 00:00"),
    end: parseTime(use["_to"] ?? "9999-12-31 23:59"),
  };
}

/** Returns a table for each name of each zone, and tables about all zones. */
export function zoneTables() {
  const { metazoneInfo, metazones } = supplemental("metaZones").metaZones;
  const periods = new Map(byZone(metazoneInfo.timezone, Array.isArray));
  const { primaryZones } = supplemental("primaryZones");
  const zones = [];
  for (const [key, zone] of Object.entries(readJson("cldr-bcp47/bcp47/timezone").keyword.u.tz)) {
    if (!zone["_alias"] || key === "unk") continue;
    const names = zone["_alias"].split(" ");
    const isPlace = /^(?!Etc).+\//.test(names[0]);
    const region = isPlace ? (zone["_region"] ?? key.slice(0, 2).toUpperCase()) : undefined;
    zones.push({ id: names[0], names, region });
  }
  const places = zones.filter(({ region }) => region);
  const tables = { timeZones: places.map(({ id }) => id).toSorted(), referenceZones: {} };
  for (const { id, names, region } of zones) {
    const isAlone = places.filter((other) => other.region === region).length === 1;
    const isPrimary = isAlone || primaryZones[region] === id;
    const table = { id, region, isPrimary, periods: (periods.get(id) ?? []).map(toPeriod) };
    for (const name of names) tables[`zone/${name.toLowerCase()}`] = table;
  }
  for (const { mapZone } of metazones) {
    tables.referenceZones[`${mapZone["_other"]}/${mapZone["_territory"]}`] = mapZone["_type"];
  }
  return tables;
}
