// `Intl.ListFormat`.

import { ChosenLocale } from "./negotiation.ts";
import { choice, toOptions, WIDTHS, type Options } from "./options.ts";
import { joinParts, literal, type Part } from "./parts.ts";

function toStrings(list: Iterable<unknown> = []): string[] {
  const items = [...list];
  if (!items.every((item) => typeof item === "string")) throw new TypeError("A list must hold only strings");
  return items;
}

export class ListFormat {
  readonly #locale: string;
  readonly #type: string;
  readonly #style: string;

  constructor(locales?: unknown, argument?: unknown) {
    this.#locale = new ChosenLocale(locales).name;
    const options = toOptions(argument);
    this.#type = choice(options, "type", ["conjunction", "disjunction", "unit"]) ?? "conjunction";
    this.#style = choice(options, "style", WIDTHS) ?? "long";
  }

  format(list?: Iterable<unknown>): string {
    return joinParts(this.#parts(toStrings(list)));
  }

  formatToParts(list?: Iterable<unknown>): Part[] {
    return this.#parts(toStrings(list));
  }

  resolvedOptions(): Options {
    return { locale: this.#locale, type: this.#type, style: this.#style };
  }

  #parts(items: string[]): Part[] {
    const literals = __loom.intl.listLiterals(this.#locale, this.#type, this.#style, items);
    const parts = items.flatMap((value, index) => [literal(literals[index]), { type: "element", value }]);
    return [...parts, literal(literals[items.length])].filter((part) => part.value);
  }
}
