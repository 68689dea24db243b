// Loads the CLDR data that `sandbox/cldr/pack.js` packed into the interpreter.

/** What the table `locale/TAG` says about a supported locale. */
export interface LocaleInfo {
  /** The locales that this one takes its data from, starting with the most specific. */
  lineage: string[];
  region: string;
  /** The currency of the region, if the tag itself names the region. */
  currency?: string;
  hourCycle: "h12" | "h23";
  calendar: string;
}

/** The forms of a text, by plural category or by an exact number. */
export type PluralForms = { other: string } & Partial<Record<string, string>>;
export type Section<T> = Partial<Record<string, T>>;

const loaded = new Map<string, unknown>();

export function table<T>(name: string): T | undefined {
  let found = loaded.get(name);
  if (found === undefined) {
    found = __loom.intl.cldrTable(name);
    if (found !== undefined) loaded.set(name, found);
  }
  return found as T | undefined;
}

/**
 * Returns one section of a locale's data. The locale's own entries come first, and then those that it inherits.
 * A removed entry is `null`.
 */
export function section<T>(name: string, { lineage }: LocaleInfo): Section<T> {
  const key = `${name} of ${lineage[0]}`;
  if (!loaded.has(key)) {
    const layers = lineage.map((locale) => table(`${name}/${locale}`));
    // The first pass sets the order of the keys, and the second sets their values.
    loaded.set(key, Object.assign(Object.create(null), ...layers, ...layers.toReversed()));
  }
  return loaded.get(key) as Section<T>;
}
