// Parses CLDR's date patterns, such as `EEEE, d. MMMM y 'um' HH:mm`. A run of one letter is a field.
// Unicode Technical Standard 35, part 4, defines them.

/** The kinds of field, from the most to the least significant. Each is named by its usual letter. */
export const FIELD_KINDS = "GyMEdaHmsSv";
/** For each letter that is not the usual one, the kind of its field. */
const OTHER_LETTERS: Partial<Record<string, string>> = {
  Y: "y",
  L: "M",
  c: "E",
  e: "E",
  b: "a",
  B: "a",
  h: "H",
  k: "H",
  K: "H",
  z: "v",
  O: "v",
};
const TOKEN = /([a-zA-Z])\1*|(?:'[^']*'|[^a-zA-Z'])+/g;

export function kindOf(field: string): string {
  return OTHER_LETTERS[field[0]] ?? field[0];
}

/** Splits a pattern into fields and literals. The literals keep their quotes. */
export function tokenize(pattern: string): string[] {
  return pattern.match(TOKEN) ?? [];
}

export function isField(token: string): boolean {
  return /^[a-zA-Z]/.test(token);
}

export function unquote(literal: string): string {
  return literal.replace(/''?/g, (quotes) => quotes.slice(1));
}

export function replaceFields(pattern: string, replace: (field: string) => string): string {
  return pattern.replace(TOKEN, (token, letter) => (letter ? replace(token) : token));
}

export function fieldsOf(pattern: string): string[] {
  return tokenize(pattern).filter(isField);
}
