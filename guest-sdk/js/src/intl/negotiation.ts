// Chooses a supported locale from those that a caller requests.

import { table, type LocaleInfo } from "./data.ts";
import { Locale } from "./locale.ts";
import { keywordOption, toOptions, unsupported, type Options } from "./options.ts";
import { baseName, splitTag, unicodeExtension, type TagParts } from "./tags.ts";

const DEFAULT_LOCALE = "en-US";
/** These tags name no language. Code passes them to ask for the default locale. */
const PLACEHOLDERS = new Set(["default", "fullwide", "und"]);

export function getCanonicalLocales(locales?: unknown): string[] {
  if (locales === undefined) return [];
  if (locales === null) throw new TypeError("A list of locales must not be null");
  const isSingle = typeof locales === "string" || locales instanceof Locale;
  const tags = new Set<string>();
  Array.prototype.forEach.call(isSingle ? [locales] : locales, (tag: unknown) => {
    if (typeof tag !== "string" && Object(tag) !== tag) throw new TypeError("A locale must be a string");
    const text = `${tag}`;
    tags.add(PLACEHOLDERS.has(text) ? text : __loom.intl.canonicalize(text));
  });
  return [...tags];
}

function likelyScript(tag: string): string | undefined {
  return splitTag(__loom.intl.maximize(tag)).script;
}

/** Drops subtags from the end of `requested` until it is supported. The result has the same script. */
function closestSupported(requested: string): string | undefined {
  for (let tag = requested; tag; tag = tag.replace(/-?\w+$/, "")) {
    if (!table(`locale/${tag}`)) continue;
    return tag === requested || likelyScript(tag) === likelyScript(requested) ? tag : undefined;
  }
  return undefined;
}

export function supportedLocalesOf(locales: unknown, options: unknown): string[] {
  const tags = getCanonicalLocales(locales);
  toOptions(options);
  return tags.filter((tag) => closestSupported(baseName(splitTag(tag))));
}

/** The first supported locale in a caller's list. */
export class ChosenLocale {
  /** The tag without extensions. */
  readonly name: string;
  readonly info: LocaleInfo;
  readonly #requestedKeywords: TagParts["keywords"];
  readonly #usedKeywords: TagParts["keywords"] = {};

  constructor(locales: unknown) {
    const tags = getCanonicalLocales(locales);
    for (const tag of tags.length > 0 ? tags : [DEFAULT_LOCALE]) {
      const parts = splitTag(tag);
      const name = PLACEHOLDERS.has(parts.language) ? DEFAULT_LOCALE : closestSupported(baseName(parts));
      if (!name) continue;
      this.name = name;
      this.info = table(`locale/${name}`)!;
      this.#requestedKeywords = parts.keywords;
      return;
    }
    throw unsupported(`the locale ${tags.join(" or ")}`);
  }

  /** The tag that `resolvedOptions` reports. It has the keywords that took effect. */
  get tag(): string {
    return this.name + unicodeExtension(this.#usedKeywords);
  }

  /** Returns the value of a setting that either an option or the keyword `key` can give. The option wins. */
  setting(key: string, option: string | undefined): string | undefined {
    const keyword = this.#requestedKeywords[key] === "" ? "true" : this.#requestedKeywords[key];
    const value = option ?? keyword;
    if (value === keyword) this.#usedKeywords[key] = value;
    return value;
  }

  requestedNumberingSystem(options: Options): string | undefined {
    return this.setting("nu", keywordOption(options, "numberingSystem"));
  }
}
