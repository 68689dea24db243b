// Keys as `CryptoKey` and `KeyObject` both hold them, and their conversion to and from JWK.

import { concat } from "../web/text.ts";

export type KeyMaterial = Bytes | AsymmetricKey;

/** The length of a coordinate on each NIST curve. */
export const COORDINATE_BYTES: Partial<Record<KeyKind, number>> = { "P-256": 32, "P-384": 48, "P-521": 66 };
const RSA_FIELDS = ["n", "e", "d", "p", "q", "dp", "dq", "qi"] as const;
const UNCOMPRESSED_POINT = 4;

export function isNistCurve(name: unknown): name is KeyKind {
  return Object.hasOwn(COORDINATE_BYTES, String(name));
}

export function typeOf(material: KeyMaterial): KeyType {
  if (material instanceof Uint8Array) return "secret";
  return material.private ? "private" : "public";
}

export function publicPart(key: AsymmetricKey): AsymmetricKey {
  return { kind: key.kind, public: key.public };
}

export function rsaDetails(key: AsymmetricKey): { modulusLength: number; publicExponent: Bytes } {
  const [modulus, publicExponent] = __loom.crypto.rsaToNumbers(publicPart(key));
  const leadingZeros = Math.clz32(modulus[0]) - 24;
  return { modulusLength: modulus.length * 8 - leadingZeros, publicExponent };
}

export function toNumber(bigEndian: Uint8Array): number {
  return bigEndian.reduce((number, byte) => number * 256 + byte, 0);
}

export function padStart(bytes: Bytes, length: number): Bytes {
  return concat([new Uint8Array(Math.max(0, length - bytes.length)), bytes]);
}

function encode(bytes: Uint8Array): string {
  return bytes.toBase64({ alphabet: "base64url", omitPadding: true });
}

function decodeField(jwk: JsonWebKey, field: keyof JsonWebKey): Bytes {
  const text = jwk[field];
  if (typeof text !== "string") throw new Error(`the JWK lacks the field "${field}"`);
  // Some providers publish their keys in ordinary base64, which Node accepts.
  return Uint8Array.fromBase64(text.replaceAll("-", "+").replaceAll("_", "/"));
}

export function toJwk(material: KeyMaterial): JsonWebKey {
  if (material instanceof Uint8Array) return { kty: "oct", k: encode(material) };
  const { kind } = material;
  if (kind === "RSA") {
    const fields = __loom.crypto
      .rsaToNumbers(material)
      .map((bytes, index) => [RSA_FIELDS[index], encode(bytes)]);
    return { kty: "RSA", ...Object.fromEntries(fields) };
  }
  const privateField = material.private && { d: encode(material.private) };
  const size = COORDINATE_BYTES[kind];
  if (!size) return { kty: "OKP", crv: kind, x: encode(material.public), ...privateField };
  const x = encode(material.public.subarray(1, 1 + size));
  const y = encode(material.public.subarray(1 + size));
  return { kty: "EC", crv: kind, x, y, ...privateField };
}

export function fromJwk(jwk: JsonWebKey): KeyMaterial {
  const { kty, crv } = jwk;
  if (kty === "oct") return decodeField(jwk, "k");
  if (kty === "RSA") return rsaFromJwk(jwk);
  const d = jwk.d === undefined ? undefined : decodeField(jwk, "d");
  if (kty === "OKP" && (crv === "Ed25519" || crv === "X25519")) {
    return __loom.crypto.makeKey(crv, decodeField(jwk, "x"), d);
  }
  if (kty === "EC" && isNistCurve(crv)) {
    const size = COORDINATE_BYTES[crv]!;
    const x = padStart(decodeField(jwk, "x"), size);
    const y = padStart(decodeField(jwk, "y"), size);
    return __loom.crypto.makeKey(crv, Uint8Array.of(UNCOMPRESSED_POINT, ...x, ...y), d && padStart(d, size));
  }
  throw new Error(`a JWK with the type ${kty} and the curve ${crv} is not supported`);
}

function rsaFromJwk(jwk: JsonWebKey): AsymmetricKey {
  const fields: (keyof JsonWebKey)[] = ["n", "e"];
  if (jwk.d !== undefined) fields.push("d");
  // The other numbers follow from these.
  if (jwk.d !== undefined && jwk.p !== undefined) fields.push("p", "q");
  return __loom.crypto.rsaFromNumbers(fields.map((field) => decodeField(jwk, field)));
}
