// `Intl` and the locale-sensitive methods. These cases use only output that recent releases of CLDR agree on.

const LOCALES = "en-US en-GB en-IN de-DE fr-FR es pt-BR ja zh-CN ar-EG he hi ru sv nl pl tr th".split(" ");
const MARCH = new Date("2024-03-05T14:07:09.045Z");
const JULY = new Date("2024-07-01T00:30:00Z");

function inEachLocale(format) {
  return Object.fromEntries(LOCALES.map((locale) => [locale, format(locale)]));
}

function errorOf(action) {
  try {
    return `no error: ${action()}`;
  } catch (error) {
    return error;
  }
}

export function dates() {
  return inEachLocale((locale) => [
    MARCH.toLocaleDateString(locale),
    MARCH.toLocaleDateString(locale, { year: "numeric", month: "long", day: "numeric" }),
    MARCH.toLocaleDateString(locale, { month: "long" }),
    MARCH.toLocaleDateString(locale, { dateStyle: "short" }),
    MARCH.toLocaleTimeString(locale),
    MARCH.toLocaleTimeString(locale, { timeStyle: "short", hourCycle: "h23" }),
  ]);
}

export function dateOptions() {
  return [
    undefined,
    { dateStyle: "full", timeStyle: "long" },
    { weekday: "short", month: "short", day: "2-digit", hour: "2-digit", minute: "2-digit" },
    { hour: "numeric", minute: "numeric", second: "numeric", fractionalSecondDigits: 2 },
    { hour: "numeric", minute: "numeric", hourCycle: "h24" },
    { hour: "numeric", minute: "numeric", hourCycle: "h11" },
    { hour: "numeric", dayPeriod: "long" },
    { year: "numeric", era: "long" },
  ].map((options) => [MARCH.toLocaleString(undefined, options), JULY.toLocaleString("default", options)]);
}

export function unusualDates() {
  const options = { era: "short", year: "numeric", month: "long", day: "numeric", timeZone: "Europe/Paris" };
  const texts = ["-000044-03-15T12:00Z", "1500-02-28T23:55Z", "+020000-07-01T22:30Z", "never"];
  return texts.map((text) => new Date(text).toLocaleDateString("en", options));
}

export function timeZones() {
  const zones = ["America/New_York", "europe/berlin", "Asia/Kathmandu", "Australia/Sydney", "US/Arizona"];
  return zones.flatMap((timeZone) =>
    ["short", "long", "longGeneric"].map((timeZoneName) =>
      [MARCH, JULY].map((date) => date.toLocaleString("en-US", { timeZone, timeZoneName })),
    ),
  );
}

export function clockChanges() {
  const { format } = new Intl.DateTimeFormat("en-GB", {
    timeZone: "America/New_York",
    hour: "numeric",
    minute: "numeric",
    timeZoneName: "longOffset",
  });
  const changes = [Date.UTC(2024, 2, 10, 7), Date.UTC(2024, 10, 3, 6)];
  return changes.flatMap((ms) => [format(ms - 1), format(ms)]);
}

export function dateParts() {
  const format = Intl.DateTimeFormat("de-u-hc-h23", {
    weekday: "long",
    year: "numeric",
    month: "2-digit",
    day: "2-digit",
    hour: "2-digit",
    minute: "2-digit",
    timeZone: "asia/tokyo",
  });
  return [format.formatToParts(MARCH), format.resolvedOptions(), Intl.DateTimeFormat().resolvedOptions()];
}

/** Node 20 lacks offsets, and its 24-hour clock in English starts the day at 24:00. */
export function datesAsInNewerNode() {
  return [
    JULY.toLocaleTimeString("en-US", { hour12: false }),
    JULY.toLocaleTimeString("en-GB", { hour12: true }),
    JULY.toLocaleTimeString("en-US", { timeZone: "-0330", timeZoneName: "short" }),
  ];
}
datesAsInNewerNode.expected = ["00:30:00", "12:30:00 am", "9:00:00 PM GMT-3:30"];

export function money() {
  return inEachLocale((locale) => [
    (1234567.891).toLocaleString(locale),
    (0.256).toLocaleString(locale, { style: "percent" }),
    (-1234.5).toLocaleString(locale, { style: "currency", currency: "EUR" }),
    (1234.5).toLocaleString(locale, { style: "currency", currency: "JPY", currencyDisplay: "code" }),
  ]);
}

export function numberOptions() {
  const dollars = { style: "currency", currency: "usd" };
  return [
    { ...dollars, currencySign: "accounting", signDisplay: "exceptZero" },
    { ...dollars, currencyDisplay: "name", maximumFractionDigits: 0 },
    { ...dollars, notation: "compact" },
    { ...dollars, trailingZeroDisplay: "stripIfInteger" },
    { style: "currency", currency: "KWD" },
    { style: "currency", currency: "CAD", currencyDisplay: "narrowSymbol" },
    { style: "unit", unit: "megabyte-per-second", unitDisplay: "long" },
    { style: "unit", unit: "celsius" },
    { notation: "compact", compactDisplay: "long" },
    { notation: "engineering" },
    { minimumIntegerDigits: 3, minimumFractionDigits: 1, useGrouping: false },
    { minimumSignificantDigits: 2, maximumSignificantDigits: 3, signDisplay: "negative" },
    { minimumFractionDigits: 2, maximumFractionDigits: 2, roundingIncrement: 5 },
    { maximumFractionDigits: 1, maximumSignificantDigits: 2, roundingPriority: "lessPrecision" },
  ].map((options) => {
    const values = [0, -0.001, 1, 1.005, 9.996, -1234.5, 999_999, 1e21, NaN, -Infinity];
    return values.map(new Intl.NumberFormat("en", options).format);
  });
}

export function roundingModes() {
  const modes = "ceil floor expand trunc halfCeil halfFloor halfExpand halfTrunc halfEven".split(" ");
  return modes.map((roundingMode) =>
    [-2.5, -2.4, 1.5, 2.5, 2.6].map((n) =>
      n.toLocaleString("en", { maximumFractionDigits: 0, roundingMode }),
    ),
  );
}

export function exactNumbers() {
  const { format } = new Intl.NumberFormat("en-IN", { style: "currency", currency: "INR" });
  const values = ["12345678901234567890.125", " -.5e+3 ", "0x10", "", "many", -(2n ** 70n), null];
  return [...values.map(format), (10n ** 30n).toLocaleString("de"), (1e21).toLocaleString("fullwide")];
}

export function numberParts() {
  const options = { style: "currency", currency: "CHF", signDisplay: "always" };
  return ["en", "de", "he"].map((locale) => new Intl.NumberFormat(locale, options).formatToParts(12345.678));
}

export function collation() {
  const words = ["b", "a10", "A2", "a2", "ä", "z", "a-c", "ab", "ch", "d", "Ö", "of", "\ud800"];
  return [
    ["en"],
    ["sv"],
    ["cs"],
    ["de-u-co-phonebk"],
    ["en", { numeric: true }],
    ["en", { caseFirst: "upper" }],
    ["en", { sensitivity: "base" }],
    ["en", { ignorePunctuation: true }],
  ].map(([locale, options]) => words.toSorted((left, right) => left.localeCompare(right, locale, options)));
}

export function optionsThatChangeBetweenCalls() {
  const options = { numeric: true };
  const locales = ["de"];
  const results = ["10".localeCompare("9", "en", options), (1.5).toLocaleString(locales)];
  options.numeric = false;
  locales[0] = "en";
  results.push("10".localeCompare("9", "en", options), (1.5).toLocaleString(locales));
  return [...results, "10".localeCompare("9", "en", Object.create({ numeric: true }))];
}

export function plurals() {
  const numbers = [0, 1, 1.5, 2, 3, 11, 22, 101];
  const rules = [["en"], ["en", { type: "ordinal" }], ["en", { minimumFractionDigits: 1 }], ["ru"], ["ar"]];
  return rules.map((args) => numbers.map((number) => new Intl.PluralRules(...args).select(number)));
}

export function relativeTimes() {
  return ["en", "de", "ru"].map((locale) => {
    const format = new Intl.RelativeTimeFormat(locale, { numeric: "auto" });
    return [
      [-5, -1, 0, 1.5, 21].map((days) => format.format(days, "days")),
      format.formatToParts(1000, "year"),
    ];
  });
}

export function lists() {
  return [
    new Intl.ListFormat("en").format(new Set(["a", "b", "c"])),
    new Intl.ListFormat("de", { type: "disjunction" }).format(["a", "b"]),
    new Intl.ListFormat("es").formatToParts(["Ana", "Luis", "Irene"]),
    new Intl.ListFormat().format([]),
  ];
}

export function segments() {
  const text = "Hi, e\u0301 👨‍👩‍👧🇸🇪! It's 3.5 m.";
  return ["grapheme", "word", "sentence"].map((granularity) => {
    const all = new Intl.Segmenter("en", { granularity }).segment(text);
    return [Array.from(all, ({ segment, isWordLike }) => [segment, isWordLike]), all.containing(9)];
  });
}

export function displayNames() {
  const codes = { region: "CH", language: "en-GB", script: "Cyrl", currency: "EUR" };
  return Object.entries(codes).map(([type, code]) =>
    ["en", "de"].map((locale) => new Intl.DisplayNames(locale, { type }).of(code)),
  );
}

export function languageTags() {
  const locale = new Intl.Locale("zh-tw-u-kn-x-mine", { hourCycle: "h23" });
  return [
    [`${locale}`, locale.baseName, locale.region, locale.numeric, locale.maximize().script],
    Intl.getCanonicalLocales(["EN-us", "iw", "en-US"]),
    Intl.NumberFormat.supportedLocalesOf(["xx", "de-US", "sr-Latn-RS"]),
    new Intl.NumberFormat(["xx", "de-US-u-nu-deva-ca-gregory"]).resolvedOptions().locale,
    Intl.supportedValuesOf("timeZone").includes("Europe/Berlin"),
  ];
}

export function otherMethods() {
  return [
    [1234.5, null, MARCH, "text"].toLocaleString("de"),
    new Float64Array([1234.5, 2]).toLocaleString("de"),
    "istanbul".toLocaleUpperCase("tr"),
    "IRMAK".toLocaleLowerCase("tr-TR"),
    "istanbul".toLocaleUpperCase(),
    [Intl.Collator() instanceof Intl.Collator, `${Intl}`, `${Intl.NumberFormat()}`],
  ];
}

export function invalidArguments() {
  return [
    () => MARCH.toLocaleString("en_US"),
    () => MARCH.toLocaleString("en", { timeZone: "Mars/Olympus" }),
    () => MARCH.toLocaleString("en", { dateStyle: "long", year: "numeric" }),
    () => MARCH.toLocaleDateString("en", { timeStyle: "long" }),
    () => MARCH.toLocaleString("en", { month: "huge" }),
    () => Intl.DateTimeFormat().format(NaN),
    () => Intl.NumberFormat("en", { style: "currency" }),
    () => Intl.NumberFormat("en", { style: "unit", unit: "furlong" }),
    () => Intl.NumberFormat("en", { minimumFractionDigits: 3, maximumFractionDigits: 2 }),
    () => new Intl.RelativeTimeFormat().format(1, "decade"),
  ].map((action) => errorOf(action).name);
}

const UNSUPPORTED = {
  "the locale tlh": () => (1).toLocaleString("tlh"),
  "the locale ru-Latn": () => MARCH.toLocaleString("ru-Latn"),
  'the calendar persian in the locale fa. Set calendar to "gregory"': () => MARCH.toLocaleString("fa"),
  "the numbering system roman": () => (1).toLocaleString("en-u-nu-roman"),
  "the numbering system arab in the locale en": () => (1).toLocaleString("en-u-nu-arab"),
  "the collation phonebk in the locale fr": () => Intl.Collator("fr", { collation: "phonebk" }),
  "DateTimeFormat's formatRange": () => Intl.DateTimeFormat().formatRange(MARCH, JULY),
  "splitting Chinese, Japanese, Thai, Lao, Khmer or Burmese text into words": () =>
    new Intl.Segmenter("ja", { granularity: "word" }).segment("今日は"),
};

export function hugeNumbersThrow() {
  return `${errorOf(() => BigInt("9".repeat(32_767)).toLocaleString("en", { style: "percent" }))}`;
}
hugeNumbersThrow.expected = "RangeError: Intl cannot format more than 30000 digits";

export function unsupportedRequestsThrow() {
  return Object.values(UNSUPPORTED).map((action) => `${errorOf(action)}`);
}
unsupportedRequestsThrow.expected = Object.keys(UNSUPPORTED).map(
  (what) => `RangeError: Loom's Intl does not support ${what}`,
);
