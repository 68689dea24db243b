// Builds the lists of parts that the `formatToParts` methods return.

export interface Part {
  type: string;
  value: string;
  unit?: string;
}

/** Matches a text, and separates the spaces and direction marks at its ends. */
const PADDED = /^([\s\u061c\u200e\u200f\u202a-\u202e]*)(.*?)([\s\u061c\u200e\u200f\u202a-\u202e]*)$/s;

export function literal(value: string): Part {
  return { type: "literal", value };
}

/** Returns a part for `text`. Spaces and direction marks at its ends become literals. */
export function trimmedParts(type: string, text: string): Part[] {
  const [, before, value, after] = PADDED.exec(text)!;
  return [literal(before), { type, value }, literal(after)].filter((part) => part.value);
}

/** Returns copies of `parts`, without empty parts and with adjacent literals joined. */
export function tidyParts(parts: Part[]): Part[] {
  const tidy: Part[] = [];
  for (const part of parts) {
    const last = tidy.at(-1);
    if (part.type === "literal" && last?.type === "literal") last.value += part.value;
    else if (part.value) tidy.push({ ...part });
  }
  return tidy;
}

export function joinParts(parts: Part[]): string {
  let text = "";
  for (const part of parts) text += part.value;
  return text;
}

/** Replaces `{0}` and `{1}` in a CLDR pattern. */
export function fill(pattern: string, ...values: string[]): string {
  return pattern.replace(/\{(\d)\}/g, (_, index) => values[index]);
}
