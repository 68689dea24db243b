// Reading and writing JSON without parsing the user's values in it.
//
// A user's value stays JSON text from the server to the screen and back. This keeps every digit of a number
// and the order of keys. It also means that a huge value costs one scan, and no tree of objects.

/** @import { JsonText } from "inspector/api/types.js" */

/** The fields of API responses that hold a user's value. */
const USER_VALUE_FIELDS = new Set([
  "input",
  "output",
  "payload",
  "view",
  "answerSchema",
  "data",
  "before",
  "after",
  "surfaces",
  "attributes",
  "a",
  "b",
]);

/**
 * Returns the index just past the string whose opening quote is at `start`.
 * @param {string} text
 * @param {number} start
 */
function endOfString(text, start) {
  for (let quote = text.indexOf('"', start + 1); quote >= 0; quote = text.indexOf('"', quote + 1)) {
    let backslashes = 0;
    while (text[quote - 1 - backslashes] === "\\") backslashes++;
    if (backslashes % 2 === 0) return quote + 1;
  }
  return text.length;
}

/**
 * Returns the index of the comma or closing bracket that follows the value at `start`.
 * @param {string} text
 * @param {number} start
 */
function endOfValue(text, start) {
  let depth = 0;
  for (let index = start; index < text.length; index++) {
    const char = text[index];
    if (char === '"') {
      index = endOfString(text, index) - 1;
    } else if (char === "{" || char === "[") {
      depth++;
    } else if (char === "}" || char === "]") {
      if (depth === 0) return index;
      depth--;
    } else if (char === "," && depth === 0) {
      return index;
    }
  }
  return text.length;
}

/**
 * Parses an API response, but leaves each user's value in it as JSON text.
 * @param {string} text
 * @returns {any}
 */
export function parseResponse(text) {
  // Each user's value moves to `values`, and its index there takes its place in the text that is parsed.
  /** @type {JsonText[]} */
  const values = [];
  let withIndexes = "";
  let copiedUpTo = 0;
  let quote = text.indexOf('"');
  while (quote >= 0) {
    let end = endOfString(text, quote);
    if (text[end] === ":" && USER_VALUE_FIELDS.has(text.slice(quote + 1, end - 1))) {
      const valueStart = end + 1;
      end = endOfValue(text, valueStart);
      withIndexes += text.slice(copiedUpTo, valueStart) + values.length;
      values.push(text.slice(valueStart, end).trim());
      copiedUpTo = end;
    }
    quote = text.indexOf('"', end);
  }
  withIndexes += text.slice(copiedUpTo);
  return JSON.parse(withIndexes, (key, value) => (USER_VALUE_FIELDS.has(key) ? values[value] : value));
}

/**
 * Splits JSON text at its top-level commas. `text` must be an object or an array.
 * @param {JsonText} text
 */
function splitMembers(text) {
  const members = [];
  let start = 1;
  while (start < text.length) {
    const end = endOfValue(text, start);
    const member = text.slice(start, end).trim();
    if (member) members.push(member);
    start = end + 1;
  }
  return members;
}

/**
 * Returns the items of an array. Any other value has no items.
 * @param {JsonText} [text]
 * @returns {JsonText[]}
 */
export function jsonItems(text = "") {
  return text[0] === "[" ? splitMembers(text) : [];
}

/**
 * Returns the fields of an object. Any other value has no fields.
 * @param {JsonText} [text]
 */
export function jsonFields(text = "") {
  /** @type {Map<string, JsonText>} */
  const fields = new Map();
  if (text[0] !== "{") return fields;
  for (const member of splitMembers(text)) {
    const keyEnd = endOfString(member, 0);
    const colon = member.indexOf(":", keyEnd);
    fields.set(JSON.parse(member.slice(0, keyEnd)), member.slice(colon + 1).trim());
  }
  return fields;
}

/**
 * Builds an object from fields whose values are JSON text already. It leaves out undefined values.
 * @param {[name: string, value: JsonText | undefined][]} fields
 * @returns {JsonText}
 */
export function jsonObject(fields) {
  const members = [];
  for (const [name, value] of fields) {
    if (value !== undefined) members.push(`${JSON.stringify(name)}:${value}`);
  }
  return `{${members.join(",")}}`;
}
