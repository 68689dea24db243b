// `KeyObject`, and the many ways in which a caller of `node:crypto` can give a key.

import { type Buffer, asBuffer } from "../../node/internal/buffer.ts";
import { getEncoding } from "../../node/internal/encodings.ts";
import { codedError, invalidType } from "../../node/internal/errors.ts";
import { isBufferSource } from "../../web/text.ts";
import { isSameBytes } from "../hash.ts";
import {
  fromJwk,
  isNistCurve,
  type KeyMaterial,
  publicPart,
  rsaDetails,
  toJwk,
  toNumber,
  typeOf,
} from "../keys.ts";
import { isCryptoKey, stateOf } from "../subtle/key.ts";
import { type Data, invalidValue, toBytes } from "./arguments.ts";
import { encryptedKeyError, fromPem, labelOf, toPem } from "./pem.ts";

export type ExportOptions = { format?: string; type?: string; cipher?: string; passphrase?: Data };
type KeyOptions = { key: unknown; format?: string; type?: string; encoding?: string };

/** OpenSSL's name for each NIST curve. */
export const CURVE_NAMES: Partial<Record<KeyKind, string>> = {
  "P-256": "prime256v1",
  "P-384": "secp384r1",
  "P-521": "secp521r1",
};

const materials = new WeakMap<object, KeyMaterial>();

export class KeyObject {
  constructor() {
    throw new TypeError("Illegal constructor: use createSecretKey, createPublicKey or createPrivateKey");
  }

  static from(key: unknown): KeyObject {
    if (!isCryptoKey(key)) throw invalidType("key", "an instance of CryptoKey", key);
    return toKeyObject(stateOf(key).material);
  }

  get type(): KeyType {
    return typeOf(materials.get(this)!);
  }

  get symmetricKeySize(): number | undefined {
    const material = materials.get(this);
    return material instanceof Uint8Array ? material.length : undefined;
  }

  get asymmetricKeyType(): string | undefined {
    const { kind } = materials.get(this) as Partial<AsymmetricKey>;
    return isNistCurve(kind) ? "ec" : (kind as string | undefined)?.toLowerCase();
  }

  get asymmetricKeyDetails(): object | undefined {
    const material = materials.get(this)!;
    if (material instanceof Uint8Array) return undefined;
    if (isNistCurve(material.kind)) return { namedCurve: CURVE_NAMES[material.kind] };
    if (material.kind !== "RSA") return {};
    const { modulusLength, publicExponent } = rsaDetails(material);
    return { modulusLength, publicExponent: BigInt(toNumber(publicExponent)) };
  }

  get [Symbol.toStringTag](): string {
    return "KeyObject";
  }

  export({ format, type, cipher, passphrase }: ExportOptions = {}): string | Buffer | JsonWebKey {
    const material = materials.get(this)!;
    if (cipher !== undefined || passphrase !== undefined) throw encryptedKeyError();
    if (format === "jwk") return toJwk(material);
    if (material instanceof Uint8Array) {
      if (format !== undefined && format !== "buffer") throw invalidValue("options.format", format);
      return asBuffer(material.slice());
    }
    if (format !== "pem" && format !== "der") throw invalidValue("options.format", format);
    const label = labelOf(type, this.type);
    if (!label) throw invalidValue("options.type", type);
    const der = __loom.crypto.encodeKey(type as DerFormat, material);
    return format === "pem" ? toPem(label, der) : asBuffer(der);
  }

  equals(other: KeyObject): boolean {
    if (!materials.has(other)) throw invalidType("otherKeyObject", "an instance of KeyObject", other);
    const identity = (key: KeyObject): Uint8Array => {
      const material = materials.get(key)!;
      return material instanceof Uint8Array ? material : __loom.crypto.encodeKey("spki", material);
    };
    return this.type === other.type && isSameBytes(identity(this), identity(other));
  }
}

export function toKeyObject(material: KeyMaterial): KeyObject {
  const key = Object.create(KeyObject.prototype);
  materials.set(key, material);
  return key;
}

/** Returns the material of a `KeyObject` or a `CryptoKey`, or `undefined` for any other value. */
function materialOf(key: unknown): KeyMaterial | undefined {
  return isCryptoKey(key) ? stateOf(key).material : materials.get(key as object);
}

function wrongType(material: KeyMaterial, expected: KeyType): Error {
  const message = `Invalid key object type ${typeOf(material)}, expected ${expected}.`;
  return codedError(TypeError, "ERR_CRYPTO_INVALID_KEY_OBJECT_TYPE", message);
}

export function secretBytes(name: string, key: unknown, encoding?: string): Uint8Array {
  const material = materialOf(key) ?? toBytes(name, key, encoding);
  if (material instanceof Uint8Array) return material;
  throw wrongType(material, "secret");
}

/** Where a public key is needed, this also accepts a private key. */
export function asymmetricKey(given: unknown, type: "public" | "private"): AsymmetricKey {
  const isBare = typeof given !== "object" || given === null || isBufferSource(given) || materialOf(given);
  const options = (isBare ? { key: given } : given) as KeyOptions;
  const material = materialOf(options.key) ?? parse(options, type);
  if (material instanceof Uint8Array || (type === "private" && !material.private))
    throw wrongType(material, type);
  return type === "public" ? publicPart(material) : material;
}

function parse({ key, format = "pem", type, encoding }: KeyOptions, wanted: KeyType): KeyMaterial {
  if (format === "jwk") return fromJwk(key as JsonWebKey);
  const bytes = toBytes("key", key, encoding);
  __loom.crypto.refusePlaceholder(bytes);
  if (format === "pem") return fromPem(getEncoding("utf8").toText(bytes), wanted);
  if (format !== "der") throw invalidValue("options.format", format);
  if (!labelOf(type, "private") && !labelOf(type, wanted)) throw invalidValue("options.type", type);
  return __loom.crypto.decodeKey(type as DerFormat, bytes);
}

/** A placeholder is refused only when the key is used, because jsonwebtoken hides any error from here. */
export function createSecretKey(key: Data, encoding?: string): KeyObject {
  return toKeyObject(new Uint8Array(toBytes("key", key, encoding)));
}

export function createPublicKey(key: unknown): KeyObject {
  return toKeyObject(asymmetricKey(key, "public"));
}

export function createPrivateKey(key: unknown): KeyObject {
  return toKeyObject(asymmetricKey(key, "private"));
}
