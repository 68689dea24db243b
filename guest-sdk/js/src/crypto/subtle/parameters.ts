// Converts the arguments of `crypto.subtle` as Web IDL does.

import { isObject, toChoice, toList } from "../../web/idl.ts";
import { bytesOf } from "../../web/text.ts";
import { fail } from "./errors.ts";
import { type KeyState, stateOf } from "./key.ts";

/** Every parameter of every algorithm. An operation reads only those that its algorithm lists for it. */
export interface Parameters {
  additionalData?: Bytes;
  counter: Bytes;
  hash: HashName;
  info: Bytes;
  iterations: number;
  iv: Bytes;
  label?: Bytes;
  length?: number;
  modulusLength: number;
  namedCurve: string;
  public: KeyState;
  publicExponent: Bytes;
  salt: Bytes;
  saltLength: number;
  tagLength?: number;
}

/** A parameter's name. A final `?` makes the parameter optional. */
export type Member = keyof Parameters | `${keyof Parameters}?`;

const HASHES: HashName[] = ["SHA-1", "SHA-256", "SHA-384", "SHA-512"];
const FORMATS: KeyFormat[] = ["raw", "spki", "pkcs8", "jwk"];
const USAGES: KeyUsage[] = [
  "encrypt",
  "decrypt",
  "sign",
  "verify",
  "deriveKey",
  "deriveBits",
  "wrapKey",
  "unwrapKey",
];

const CONVERTERS: { [Name in keyof Parameters]-?: (value: unknown) => Parameters[Name] } = {
  additionalData: copyBytes,
  counter: copyBytes,
  hash: toHash,
  info: copyBytes,
  iterations: toUnsigned,
  iv: copyBytes,
  label: copyBytes,
  length: toUnsigned,
  modulusLength: toUnsigned,
  namedCurve: String,
  public: stateOf,
  publicExponent: copyBytes,
  salt: copyBytes,
  saltLength: toUnsigned,
  tagLength: toUnsigned,
};

export function copyBytes(source: unknown): Bytes {
  return new Uint8Array(bytesOf(source as BufferSource));
}

export function toUnsigned(value: unknown): number {
  const number = Math.trunc(Number(value));
  if (!(number >= 0 && number < 2 ** 32)) throw new TypeError(`expected an unsigned integer, not ${value}`);
  return number;
}

export function toFormat(value: unknown): KeyFormat {
  return toChoice("format", value, FORMATS);
}

/** Returns each usage once, in the standard's order. */
export function toUsages(value: unknown): KeyUsage[] {
  const given = toList("`keyUsages`", value as unknown[]).map((usage) =>
    toChoice("keyUsages", usage, USAGES),
  );
  return USAGES.filter((usage) => given.includes(usage));
}

/** Returns the name of an algorithm, which is either a string or an object with a `name`. */
export function nameOf(algorithm: unknown): string {
  if (!isObject(algorithm)) return String(algorithm);
  const { name } = algorithm as { name?: unknown };
  if (name === undefined) throw new TypeError("the algorithm has no `name`");
  return String(name);
}

/** Names match without regard to case, but only in ASCII. */
export function foldCase(name: string): string {
  return /^[ -~]*$/.test(name) ? name.toUpperCase() : name;
}

export function toHash(algorithm: unknown): HashName {
  const name = nameOf(algorithm);
  const folded = foldCase(name) as HashName;
  if (!HASHES.includes(folded)) {
    fail("NotSupportedError", `the hash ${name} is not supported, only ${HASHES.join(", ")}`);
  }
  return folded;
}

export function toParameters(name: string, algorithm: unknown, members: Member[]): Parameters {
  const given = (typeof algorithm === "string" ? {} : algorithm) as Record<string, unknown>;
  const parameters: Record<string, unknown> = {};
  for (const member of members) {
    const key = member.replace("?", "") as keyof Parameters;
    const value = given[key];
    if (value !== undefined) parameters[key] = CONVERTERS[key](value);
    else if (key === member) throw new TypeError(`${name} needs the parameter \`${key}\``);
  }
  return parameters as unknown as Parameters;
}
