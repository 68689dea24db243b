// JSON that never rounds an integer. It follows the same rules as the SDK for flows: an integer beyond
// 2^53 - 1 is a `bigint`, and a value that JSON would silently change is refused.
//
// Node 20 cannot read or write a number's digits through `JSON`. So a large integer passes through `JSON`
// as a string that starts with a random marker.

/** JavaScript writes numbers of this size with an exponent, so nobody mistakes them for exact integers. */
const EXPONENT_THRESHOLD = 1e21;
/** Every integer beyond 2^53 - 1 has at least 16 digits. */
const LONG_DIGITS = /\d{16}/;

function newMarker(): string {
  return `${crypto.randomUUID()}:`;
}

/** Returns the position just after the string that opens at `start`. */
function endOfString(text: string, start: number): number {
  for (let quote = text.indexOf('"', start + 1); quote !== -1; quote = text.indexOf('"', quote + 1)) {
    let backslashes = 0;
    while (text[quote - 1 - backslashes] === "\\") backslashes++;
    if (backslashes % 2 === 0) return quote + 1;
  }
  return text.length;
}

/** Works like `JSON.parse`, but an integer beyond 2^53 - 1 becomes a `bigint` instead of being rounded. */
export function parseJson(source: string): unknown {
  const text = source.startsWith("\uFEFF") ? source.slice(1) : source;
  if (!LONG_DIGITS.test(text)) return JSON.parse(text);
  const marker = newMarker();
  const tokens = /"|-?\d[\d.eE+-]*/g;
  let marked = "";
  let copiedUpTo = 0;
  for (let match = tokens.exec(text); match; match = tokens.exec(text)) {
    const token = match[0];
    if (token === '"') {
      tokens.lastIndex = endOfString(text, match.index);
    } else if (/^-?[1-9]\d{15,}$/.test(token) && !Number.isSafeInteger(Number(token))) {
      marked += `${text.slice(copiedUpTo, match.index)}"${marker}${token}"`;
      copiedUpTo = tokens.lastIndex;
    }
  }
  if (copiedUpTo === 0) return JSON.parse(text);
  return JSON.parse(marked + text.slice(copiedUpTo), (_key, value: unknown) =>
    typeof value === "string" && value.startsWith(marker) ? BigInt(value.slice(marker.length)) : value,
  );
}

/** If JSON would lose the contents of `value`, returns advice on what to send instead. */
function adviceFor(value: object): string | undefined {
  if (Array.isArray(value) || Object.getPrototypeOf(value) === Object.prototype) return undefined;
  if (value instanceof Promise) return "await it";
  if (value instanceof Error) return "pass its message";
  if (value instanceof ArrayBuffer || ArrayBuffer.isView(value)) return "convert it to text, such as base64";
  if ("bodyUsed" in value) return "read its body";
  if (Symbol.iterator in value || value instanceof RegExp) {
    return "convert it to an array, text or a plain object";
  }
  return undefined;
}

/** Says why JSON cannot hold `value`, which is what `toJSON` has made of `original`. */
function whyNotJson(value: unknown, original: unknown): string | undefined {
  if (typeof value === "number") {
    if (!Number.isFinite(value)) return `${value} is not a JSON number`;
    if (Math.abs(value) > Number.MAX_SAFE_INTEGER && Math.abs(value) < EXPONENT_THRESHOLD) {
      return `${value} is beyond 2^53 - 1 and may have been rounded; use a BigInt`;
    }
  } else if (value === null) {
    if (original instanceof Date) return "the Date is not valid";
  } else if (typeof value === "object") {
    const advice = adviceFor(value);
    if (advice) return `JSON cannot hold this ${value.constructor?.name ?? "object"}; ${advice}`;
  } else if (typeof value === "symbol") {
    return "JSON cannot hold a symbol; use text";
  }
  return undefined;
}

/** Works like `JSON.stringify`, but writes a `bigint` as a number, and throws if data would be lost. */
export function stringifyJson(root: unknown): string {
  let marker: string | undefined;
  const text = JSON.stringify(root, function (this: Record<string, unknown>, key: string, value: unknown) {
    const original = this[key];
    // The original is tested too, because applications often add a `toJSON` to `BigInt.prototype`.
    const integer = typeof original === "bigint" ? original : value;
    if (typeof integer === "bigint") {
      marker ??= newMarker();
      return marker + integer;
    }
    const problem = whyNotJson(value, original);
    if (problem) throw new TypeError(key ? `at \`${key}\`, ${problem}` : problem);
    return value;
  });
  if (marker === undefined) return text ?? "null";
  return text.replace(new RegExp(`"${marker}(-?\\d+)"`, "g"), "$1");
}

/** Returns `value` as it would arrive after passing through JSON. Later changes to `value` do not affect it. */
export function copyJson(value: unknown): unknown {
  return value === undefined ? undefined : parseJson(stringifyJson(value));
}
