// `Intl.Collator`.

import { cached } from "./cache.ts";
import { CASE_ORDERS } from "./locale.ts";
import { ChosenLocale } from "./negotiation.ts";
import { choice, flag, keywordOption, toOptions, unsupported, type Options } from "./options.ts";
import { unicodeExtension } from "./tags.ts";

/** True if `collation` names the locale's own order, which ICU4X does not store under a name. */
function isDefaultOrder({ info }: ChosenLocale, collation: string): boolean {
  if (info.lineage.includes("zh-Hant")) return collation === "stroke";
  return collation === (info.lineage.includes("zh") ? "pinyin" : "standard");
}

export const collation = cached((locales, argument) => {
  const locale = new ChosenLocale(locales);
  const options = toOptions(argument);
  const usage = choice(options, "usage", ["sort", "search"]) ?? "sort";
  if (usage === "search") throw unsupported('the usage "search" of Collator');
  const co = locale.setting("co", keywordOption(options, "collation"));
  const isDefault = co === undefined || co === "default" || isDefaultOrder(locale, co);
  if (!isDefault && !__loom.intl.hasCollation(locale.name, co)) {
    throw unsupported(`the collation ${co} in the locale ${locale.name}`);
  }
  const kn = locale.setting("kn", flag(options, "numeric")?.toString());
  const kf = locale.setting("kf", choice(options, "caseFirst", CASE_ORDERS));
  const sensitivity = choice(options, "sensitivity", ["base", "accent", "case", "variant"]) ?? "variant";
  const tag = locale.name + unicodeExtension({ co: isDefault ? undefined : co, kn, kf });
  const native = __loom.intl.collator(tag, sensitivity, flag(options, "ignorePunctuation"));
  const resolved = {
    locale: locale.tag,
    usage,
    sensitivity,
    ignorePunctuation: native.ignorePunctuation,
    collation: co ?? "default",
    numeric: kn === "true",
    caseFirst: native.caseFirst,
  };
  return { compare: native.compare, resolved };
});

export class Collator {
  readonly #compare: (left: unknown, right: unknown) => number;
  readonly #resolved: Options;

  constructor(locales?: unknown, options?: unknown) {
    const { compare, resolved } = collation(locales, options);
    this.#compare = (left, right) => compare(`${left}`, `${right}`);
    this.#resolved = resolved;
  }

  get compare(): (left: unknown, right: unknown) => number {
    return this.#compare;
  }

  resolvedOptions(): Options {
    return { ...this.#resolved };
  }
}
