// The key generation and key agreement of `node:crypto`.

import { type Buffer, asBuffer } from "../../node/internal/buffer.ts";
import { checkInteger, codedError, unsupportedError } from "../../node/internal/errors.ts";
import { generatePrivateKey, generateSecret } from "../generate.ts";
import { COORDINATE_BYTES, padStart, publicPart } from "../keys.ts";
import { type Data, deliver, invalidValue, toBytes, toOutput, withCallback } from "./arguments.ts";
import { asymmetricKey, CURVE_NAMES, type ExportOptions, type KeyObject, toKeyObject } from "./key-object.ts";

interface PairOptions {
  modulusLength?: number;
  publicExponent?: number;
  namedCurve?: string;
  publicKeyEncoding?: ExportOptions;
  privateKeyEncoding?: ExportOptions;
}

export function getCurves(): string[] {
  return Object.values(CURVE_NAMES);
}

function toCurve(name: unknown): KeyKind {
  const entry = Object.entries(CURVE_NAMES).find((names) => names.includes(name as string));
  if (!entry) throw unsupportedError(`The curve ${name}`, `use ${getCurves().join(", ")}`);
  return entry[0] as KeyKind;
}

function generateOfType(type: string, options: PairOptions): AsymmetricKey {
  switch (type) {
    case "rsa": {
      const bits = checkInteger("options.modulusLength", options.modulusLength, 0);
      return generatePrivateKey("RSA", bits, options.publicExponent ?? 65537);
    }
    case "ec":
      return generatePrivateKey(toCurve(options.namedCurve));
    case "ed25519":
      return generatePrivateKey("Ed25519");
    case "x25519":
      return generatePrivateKey("X25519");
    default:
      throw unsupportedError(`A key pair of the type ${type}`, "use rsa, ec, ed25519 or x25519");
  }
}

export function generateKeyPairSync(
  type: string,
  options: PairOptions = {},
): { publicKey: unknown; privateKey: unknown } {
  const key = generateOfType(type, options);
  const present = (part: AsymmetricKey, encoding: ExportOptions | undefined) =>
    encoding ? toKeyObject(part).export(encoding) : toKeyObject(part);
  return {
    publicKey: present(publicPart(key), options.publicKeyEncoding),
    privateKey: present(key, options.privateKeyEncoding),
  };
}

/** Takes optional options, and then a callback. */
export function generateKeyPair(type: string, ...rest: unknown[]): void {
  deliver(rest.pop(), () => {
    const { publicKey, privateKey } = generateKeyPairSync(type, rest[0] as PairOptions);
    return [publicKey, privateKey];
  });
}

Object.defineProperty(generateKeyPair, Symbol.for("nodejs.util.promisify.custom"), {
  value: async (type: string, options?: PairOptions) => generateKeyPairSync(type, options),
});

export function generateKeySync(type: string, { length }: { length: number }): KeyObject {
  if (type !== "aes" && type !== "hmac") throw invalidValue("type", type);
  if (type === "aes" && ![128, 192, 256].includes(length)) throw invalidValue("options.length", length);
  return toKeyObject(generateSecret(checkInteger("options.length", length, 8) >> 3));
}

export const generateKey = withCallback(generateKeySync);

export function diffieHellman({
  privateKey,
  publicKey,
}: {
  privateKey: unknown;
  publicKey: unknown;
}): Buffer {
  return asBuffer(
    __loom.crypto.agree(asymmetricKey(privateKey, "private"), asymmetricKey(publicKey, "public")),
  );
}

export class ECDH {
  readonly #curve: KeyKind;
  #key: AsymmetricKey | undefined;

  constructor(curve: string) {
    this.#curve = toCurve(curve);
  }

  generateKeys(encoding?: string, format?: string): string | Buffer {
    this.#key = generatePrivateKey(this.#curve);
    return this.getPublicKey(encoding, format);
  }

  setPrivateKey(key: Data, encoding?: string): this {
    const scalar = new Uint8Array(toBytes("key", key, encoding));
    __loom.crypto.refusePlaceholder(scalar);
    this.#key = __loom.crypto.makeKey(
      this.#curve,
      undefined,
      padStart(scalar, COORDINATE_BYTES[this.#curve]!),
    );
    return this;
  }

  /** As in Node, the number has no leading zeros. */
  getPrivateKey(encoding?: string): string | Buffer {
    const scalar = this.#ownKey().private!;
    return toOutput(scalar.slice(scalar.findIndex((byte) => byte !== 0)), encoding);
  }

  getPublicKey(encoding?: string, format = "uncompressed"): string | Buffer {
    const point = this.#ownKey().public;
    if (format === "uncompressed") return toOutput(point.slice(), encoding);
    if (format !== "compressed")
      throw unsupportedError(`The point format ${format}`, "use compressed or uncompressed");
    // A compressed point is x, after a tag that holds the lowest bit of y.
    const compressed = point.slice(0, 1 + COORDINATE_BYTES[this.#curve]!);
    compressed[0] = 2 + (point.at(-1)! & 1);
    return toOutput(compressed, encoding);
  }

  computeSecret(point: Data, inputEncoding?: string, outputEncoding?: string): string | Buffer {
    const other = __loom.crypto.makeKey(this.#curve, toBytes("key", point, inputEncoding), undefined);
    return toOutput(__loom.crypto.agree(this.#ownKey(), other), outputEncoding);
  }

  #ownKey(): AsymmetricKey {
    if (this.#key) return this.#key;
    throw codedError(Error, "ERR_CRYPTO_INVALID_STATE", "call generateKeys or setPrivateKey first");
  }
}

export function createECDH(curve: string): ECDH {
  return new ECDH(curve);
}
