// `Intl.DisplayNames`.

import { section, type PluralForms } from "./data.ts";
import { ChosenLocale } from "./negotiation.ts";
import { choice, defined, toOptions, unsupported, WIDTHS, type Options } from "./options.ts";
import { fill } from "./parts.ts";
import { baseName, splitTag } from "./tags.ts";

const CODES = {
  language: /^[a-z]{2,3}(-\w{2,8})*$/i,
  region: /^([a-z]{2}|\d{3})$/i,
  script: /^[a-z]{4}$/i,
  currency: /^[a-z]{3}$/i,
};

export class DisplayNames {
  readonly #locale: ChosenLocale;
  readonly #type: keyof typeof CODES;
  readonly #style: string;
  readonly #fallback: string;
  readonly #languageDisplay: string;

  constructor(locales: unknown, argument: unknown) {
    this.#locale = new ChosenLocale(locales);
    const options = toOptions(argument);
    this.#style = choice(options, "style", WIDTHS) ?? "long";
    const type = choice(options, "type", [
      "language",
      "region",
      "script",
      "currency",
      "calendar",
      "dateTimeField",
    ]);
    if (!type) throw new TypeError("Intl.DisplayNames needs the option type");
    if (type === "calendar" || type === "dateTimeField")
      throw unsupported(`the type ${type} of DisplayNames`);
    this.#type = type;
    this.#fallback = choice(options, "fallback", ["code", "none"]) ?? "code";
    this.#languageDisplay = choice(options, "languageDisplay", ["dialect", "standard"]) ?? "dialect";
  }

  of(value: unknown): string | undefined {
    const code = `${value}`;
    if (!CODES[this.#type].test(code)) throw new RangeError(`Invalid ${this.#type} code: ${code}`);
    return this.#name(code) ?? (this.#fallback === "code" ? code : undefined);
  }

  resolvedOptions(): Options {
    return defined({
      locale: this.#locale.name,
      style: this.#style,
      type: this.#type,
      fallback: this.#fallback,
      languageDisplay: this.#type === "language" ? this.#languageDisplay : undefined,
    });
  }

  #name(code: string): string | undefined {
    switch (this.#type) {
      case "language":
        return this.#languageName(__loom.intl.canonicalize(code));
      case "region":
        return this.#lookUp("regions", code.toUpperCase());
      case "script":
        return this.#lookUp("scripts", code[0].toUpperCase() + code.slice(1).toLowerCase());
      case "currency":
        return this.#currencyName(code.toUpperCase());
    }
  }

  #lookUp(sectionName: string, code: string): string | undefined {
    const names = section<string>(sectionName, this.#locale.info);
    const short = this.#style === "long" ? undefined : names[`${code}-alt-short`];
    return short ?? names[code] ?? undefined;
  }

  #currencyName(code: string): string | undefined {
    const names = section<PluralForms>("currencyNames", this.#locale.info)[code];
    return names?.title ?? names?.other;
  }

  #languageName(tag: string): string | undefined {
    const parts = splitTag(tag);
    if (parts.variants) throw unsupported(`naming a language that has a variant, such as ${tag}`);
    // A dialect, such as British English, has a name of its own.
    const dialect = this.#languageDisplay === "dialect" && this.#lookUp("languages", baseName(parts));
    if (dialect) return dialect;
    const subtags = { languages: parts.language, scripts: parts.script, regions: parts.region };
    const names = [];
    for (const [sectionName, code] of Object.entries(subtags)) {
      if (!code) continue;
      const name = this.#lookUp(sectionName, code);
      if (!name && this.#fallback === "none") return undefined;
      names.push(name ?? code);
    }
    return this.#withDetails(names[0], names.slice(1));
  }

  #withDetails(name: string, details: string[]): string {
    if (details.length === 0) return name;
    const { localePattern, localeSeparator } = section<string>("languages", this.#locale.info);
    const joined = details.length === 1 ? details[0] : fill(localeSeparator!, ...details);
    const brackets: Record<string, string> = { "(": "[", ")": "]", "（": "［", "）": "］" };
    return fill(
      localePattern!,
      name,
      joined.replace(/[()（）]/g, (parenthesis) => brackets[parenthesis]),
    );
  }
}
