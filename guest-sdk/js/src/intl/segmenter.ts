// `Intl.Segmenter`.

import { ChosenLocale } from "./negotiation.ts";
import { choice, toOptions, unsupported, type Options } from "./options.ts";

/** These scripts put no spaces between words. Finding their words needs dictionaries of several megabytes. */
const UNSPACED = /[\p{sc=Han}\p{sc=Hiragana}\p{sc=Katakana}\p{sc=Thai}\p{sc=Lao}\p{sc=Khmer}\p{sc=Myanmar}]/u;
/** ICU4X has its own test, but that one rejects a word that ends in a combining mark. */
const WORD_LIKE = /[\p{Alphabetic}\p{Nd}]/u;

interface Segment {
  segment: string;
  index: number;
  input: string;
  isWordLike?: boolean;
}

class Segments {
  readonly #input: string;
  readonly #boundaries: number[];
  readonly #granularity: string;

  constructor(input: string, granularity: string) {
    this.#input = input;
    this.#boundaries = __loom.intl.segment(input, granularity);
    this.#granularity = granularity;
  }

  containing(position?: unknown): Segment | undefined {
    const index = Math.trunc(Number(position)) || 0;
    if (index < 0 || index >= this.#input.length) return undefined;
    let low = 0;
    let high = this.#boundaries.length - 1;
    while (high - low > 1) {
      const middle = (low + high) >> 1;
      if (this.#boundaries[middle] <= index) low = middle;
      else high = middle;
    }
    return this.#segment(low);
  }

  *[Symbol.iterator](): Generator<Segment> {
    for (let number = 0; number + 1 < this.#boundaries.length; number++) yield this.#segment(number);
  }

  #segment(number: number): Segment {
    const input = this.#input;
    const index = this.#boundaries[number];
    const segment: Segment = { segment: input.slice(index, this.#boundaries[number + 1]), index, input };
    if (this.#granularity === "word") segment.isWordLike = WORD_LIKE.test(segment.segment);
    return segment;
  }
}

export class Segmenter {
  readonly #locale: string;
  readonly #granularity: string;

  constructor(locales?: unknown, options?: unknown) {
    this.#locale = new ChosenLocale(locales).name;
    this.#granularity =
      choice(toOptions(options), "granularity", ["grapheme", "word", "sentence"]) ?? "grapheme";
    // Greek writes its question mark as a semicolon, which the general rules do not treat as an end.
    if (this.#granularity === "sentence" && /^el\b/.test(this.#locale))
      throw unsupported("sentences in Greek");
  }

  segment(value: unknown): Segments {
    const input = `${value}`;
    if (this.#granularity === "word" && UNSPACED.test(input)) {
      throw unsupported("splitting Chinese, Japanese, Thai, Lao, Khmer or Burmese text into words");
    }
    return new Segments(input, this.#granularity);
  }

  resolvedOptions(): Options {
    return { locale: this.#locale, granularity: this.#granularity };
  }
}
