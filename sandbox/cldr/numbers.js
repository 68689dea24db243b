// Extracts the data for `Intl.NumberFormat`.

import { localeFile, pick, pluralForms, supplemental } from "./source.js";

/** The units that ECMA-402 allows. */
const UNITS =
  `acre bit byte celsius centimeter day degree fahrenheit fluid-ounce foot gallon gigabit gigabyte gram
  hectare hour inch kilobit kilobyte kilogram kilometer liter megabit megabyte meter microsecond mile
  mile-scandinavian milliliter millimeter millisecond minute month nanosecond ounce percent petabyte pound second
  stone terabit terabyte week yard year`.split(/\s+/);
const SYMBOLS = /^((currencyD|d)ecimal|(currencyG|g)roup|(percent|plus|minus)Sign|exponential|infinity|nan)$/;

/** Lists compact patterns by the magnitude of the numbers that they are for. */
function byMagnitude(patterns) {
  const list = [];
  for (let magnitude = 0; magnitude < 20; magnitude++) {
    const forms = pluralForms(patterns ?? {}, "1" + "0".repeat(magnitude));
    if (forms.other) list[magnitude] = forms;
  }
  return list;
}

function patternSections(locale) {
  const source = localeFile("numbers", locale, "numbers").numbers;
  const numbers = {
    numberingSystem: source.defaultNumberingSystem,
    minimumGroupingDigits: Number(source.minimumGroupingDigits),
  };
  const compact = {};
  for (const [system, symbols] of Object.entries(pick(source, /^symbols-numberSystem-(\w+)$/))) {
    const decimal = source[`decimalFormats-numberSystem-${system}`];
    const currency = source[`currencyFormats-numberSystem-${system}`];
    numbers[system] = {
      symbols: pick(symbols, SYMBOLS),
      decimal: decimal.standard,
      percent: source[`percentFormats-numberSystem-${system}`].standard,
      currency: currency.standard,
      accounting: currency.accounting,
      currencyName: pluralForms(
        { ...source["currencyFormats-numberSystem-latn"], ...currency },
        "unitPattern",
      ),
    };
    compact[`${system}/short`] = byMagnitude(decimal.short?.decimalFormat);
    compact[`${system}/long`] = byMagnitude(decimal.long?.decimalFormat);
    compact[`${system}/currency`] = byMagnitude(currency.short?.standard);
  }
  return { numbers, compact };
}

function currencySections(locale, symbols, inherited) {
  const currencies = {};
  const currencyNames = {};
  const source = localeFile("numbers", locale, "currencies").numbers.currencies;
  for (const [code, currency] of Object.entries(source)) {
    const { symbol, pattern, decimal, group, displayName } = currency;
    const narrow = currency["symbol-alt-narrow"];
    const signs = { symbol: symbol === code ? undefined : symbol, narrow, pattern, decimal, group };
    if (pattern) {
      // As in ICU, a currency's own pattern keeps the separators of the locale that defines that pattern.
      const separators = inherited[code]?.pattern === pattern ? inherited[code] : symbols;
      signs.decimal ??= separators.decimal;
      signs.group ??= separators.group;
    }
    if (Object.values(signs).some(Boolean)) currencies[code] = signs;
    const forms = pluralForms(currency, "displayName");
    forms.other ??= displayName;
    if (displayName !== forms.other) forms.title = displayName;
    if (forms.other) currencyNames[code] = forms;
  }
  return { currencies, currencyNames };
}

function unitSections(locale) {
  const { units } = localeFile("units", locale, "units");
  const sections = {};
  for (const width of ["long", "short", "narrow"]) {
    const section = { per: { other: units[width].per.compoundUnitPattern } };
    for (const [name, unit] of Object.entries(pick(units[width], /^\w+-(.+)$/))) {
      if (!name.split("-per-").every((part) => UNITS.includes(part))) continue;
      const forms = { ...pluralForms(unit, "unitPattern"), per: unit.perUnitPattern };
      if (forms.other) section[name] = forms;
    }
    sections[`units-${width}`] = section;
  }
  return sections;
}

/** `inherited` holds the sections of the locale's parent. */
export function numberSections(locale, inherited) {
  const patterns = patternSections(locale);
  const currencies = currencySections(locale, patterns.numbers.latn.symbols, inherited.currencies ?? {});
  return { ...patterns, ...currencies, ...unitSections(locale) };
}

export function numberTables() {
  const currencyDigits = {};
  for (const [code, fraction] of Object.entries(supplemental("currencyData").currencyData.fractions)) {
    if (fraction["_digits"] !== "2") currencyDigits[code] = Number(fraction["_digits"]);
  }
  const digits = {};
  for (const [name, system] of Object.entries(supplemental("numberingSystems").numberingSystems)) {
    digits[name] = system["_digits"];
  }
  return { currencyDigits, digits, units: UNITS };
}
