// Packs the parts of the Unicode CLDR that `Intl` needs into named tables, which the interpreter embeds.
// Usage: node pack.js OUTPUT_FOLDER, in a folder where the packages of `package.json` are installed.
//
// ICU4X's own data cannot reproduce Node's output. It keeps only a few of each locale's date patterns, so German
// dates come out as 05.03.2024 instead of 5.3.2024, and it lacks units such as bytes and degrees.
//
// Dates and numbers are from the release of CLDR that ICU 78.2 has, so that they match Node's. The package for the
// Buddhist calendar is older, because it has no newer release.
//
// A locale's data is split into sections, so that a script unpacks only what it uses. The table `SECTION/LOCALE`
// holds the entries that differ from those of the locale's parent. `guest-sdk/js/src/intl/data.ts` reads them.

import { writeFileSync } from "node:fs";
import { deflateRawSync } from "node:zlib";
import { dateSections, dateTables } from "./dates.js";
import { DATA_LOCALES, lineage, localeTables, ROOT } from "./locales.js";
import { nameSections } from "./names.js";
import { numberSections, numberTables } from "./numbers.js";
import { zoneSections, zoneTables } from "./zones.js";

/** Returns the entries that turn `parent` into `child`. A `null` removes an entry. */
function difference(parent, child) {
  const changes = {};
  for (const key in parent) {
    if (!(key in child)) changes[key] = null;
  }
  for (const key in child) {
    if (JSON.stringify(child[key]) !== JSON.stringify(parent[key])) changes[key] = child[key];
  }
  return changes;
}

const tables = { ...localeTables(), ...numberTables(), ...dateTables(), ...zoneTables() };

/** Adds the tables of `locale` and of every locale that inherits from it. */
function addLocale(locale, inherited) {
  const extractors = [numberSections, dateSections, zoneSections, nameSections];
  const sections = Object.assign({}, ...extractors.map((extract) => extract(locale, inherited)));
  for (const [name, section] of Object.entries(sections)) {
    const changes = difference(inherited[name] ?? {}, section);
    if (Object.keys(changes).length > 0) tables[`${name}/${locale}`] = changes;
  }
  for (const child of children.get(locale) ?? []) addLocale(child, sections);
}

const children = new Map();
for (const locale of DATA_LOCALES) {
  const [, parent] = lineage(locale);
  children.set(parent, [...(children.get(parent) ?? []), locale]);
}
addLocale(ROOT, {});

const chunks = [];
const index = [];
const rangesByJson = new Map();
let length = 0;
for (const name of Object.keys(tables).toSorted()) {
  const json = JSON.stringify(tables[name]);
  if (!rangesByJson.has(json)) {
    const chunk = deflateRawSync(json);
    chunks.push(chunk);
    rangesByJson.set(json, `${length}, ${length + chunk.length}`);
    length += chunk.length;
  }
  index.push(`("${name}", ${rangesByJson.get(json)})`);
}
writeFileSync(`${process.argv[2]}/cldr-tables.bin`, Buffer.concat(chunks));
writeFileSync(`${process.argv[2]}/cldr-index.rs`, `[${index.join(",\n")}]`);
