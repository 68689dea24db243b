// Assembles the object `Intl`.

import { defineHidden } from "../web/idl.ts";
import { Collator } from "./collator.ts";
import { section, table } from "./data.ts";
import { DateTimeFormat } from "./date-time-format.ts";
import { DisplayNames } from "./display-names.ts";
import { ListFormat } from "./list-format.ts";
import { Locale } from "./locale.ts";
import { ChosenLocale, getCanonicalLocales, supportedLocalesOf } from "./negotiation.ts";
import { NumberFormat } from "./number-format.ts";
import { PluralRules } from "./plural-rules.ts";
import { RelativeTimeFormat } from "./relative-time-format.ts";
import { Segmenter } from "./segmenter.ts";

const COLLATIONS = [
  "compat",
  "dict",
  "emoji",
  "eor",
  "phonebk",
  "phonetic",
  "pinyin",
  "stroke",
  "trad",
  "unihan",
  "zhuyin",
];

function supportedValuesOf(key: unknown): string[] {
  switch (`${key}`) {
    case "calendar":
      return ["buddhist", "gregory"];
    case "collation":
      return [...COLLATIONS];
    case "currency":
      return Object.keys(section("currencyNames", new ChosenLocale("en").info)).toSorted();
    case "numberingSystem":
      return Object.keys(table("digits")!).toSorted();
    case "timeZone":
      return [...table<string[]>("timeZones")!];
    case "unit":
      return [...table<string[]>("units")!];
    default:
      throw new RangeError(`Invalid key for Intl.supportedValuesOf: ${key}`);
  }
}

/** Lets code call a class without `new`, which the three oldest classes of `Intl` allow. */
function callable(constructor: new (...args: unknown[]) => object): typeof constructor {
  const proxy = new Proxy(constructor, { apply: (target, _, args) => new target(...args) });
  defineHidden(constructor.prototype, "constructor", proxy);
  return proxy;
}

const classes = {
  Collator: callable(Collator),
  DateTimeFormat: callable(DateTimeFormat),
  DisplayNames,
  ListFormat,
  Locale,
  NumberFormat: callable(NumberFormat),
  PluralRules,
  RelativeTimeFormat,
  Segmenter,
};

export const namespace = {};
defineHidden(namespace, Symbol.toStringTag, "Intl");
defineHidden(namespace, "getCanonicalLocales", getCanonicalLocales);
defineHidden(namespace, "supportedValuesOf", supportedValuesOf);
for (const [name, constructor] of Object.entries(classes)) {
  defineHidden(namespace, name, constructor);
  defineHidden(constructor.prototype, Symbol.toStringTag, `Intl.${name}`);
  if (constructor !== Locale) defineHidden(constructor, "supportedLocalesOf", supportedLocalesOf);
}
