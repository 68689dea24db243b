// The signatures and RSA encryption of `node:crypto`.

import { type Buffer, asBuffer } from "../../node/internal/buffer.ts";
import { checkInteger, codedError, unsupportedError } from "../../node/internal/errors.ts";
import { digest } from "../hash.ts";
import { COORDINATE_BYTES } from "../keys.ts";
import { type Callback, type Data, deliver, invalidValue, toBytes, toOutput } from "./arguments.ts";
import { constants } from "./constants.ts";
import { Digester, toHash } from "./hash.ts";
import { asymmetricKey } from "./key-object.ts";

/** A key may come with these options, in the same object. */
interface KeyOptions {
  padding?: number;
  saltLength?: number;
  dsaEncoding?: string;
  oaepHash?: string;
  oaepLabel?: Data;
  encoding?: string;
}

/** What a key signs: a digest or, for Ed25519, the whole message. */
interface Input {
  hash?: HashName;
  bytes: Uint8Array;
}

function schemeOf(key: AsymmetricKey, options: KeyOptions, { hash, bytes }: Input): SignatureScheme {
  if (key.kind === "Ed25519" && hash) {
    const message = "Ed25519 takes no digest: call crypto.sign or crypto.verify with null as the algorithm";
    throw codedError(Error, "ERR_CRYPTO_UNSUPPORTED_OPERATION", message);
  }
  const { padding = constants.RSA_PKCS1_PADDING, saltLength = constants.RSA_PSS_SALTLEN_AUTO } = options;
  if (key.kind !== "RSA" || padding === constants.RSA_PKCS1_PADDING) return { hash };
  if (padding !== constants.RSA_PKCS1_PSS_PADDING) {
    throw unsupportedError(`A signature with the padding ${padding}`, "use PKCS #1 or PSS");
  }
  if (saltLength === constants.RSA_PSS_SALTLEN_AUTO) return { hash, isPss: true };
  if (saltLength === constants.RSA_PSS_SALTLEN_DIGEST) return { hash, isPss: true, saltLength: bytes.length };
  return { hash, isPss: true, saltLength: checkInteger("saltLength", saltLength, 0) };
}

function usesDer(key: AsymmetricKey, { dsaEncoding = "der" }: KeyOptions): boolean {
  if (dsaEncoding !== "der" && dsaEncoding !== "ieee-p1363")
    throw invalidValue("options.dsaEncoding", dsaEncoding);
  return dsaEncoding === "der" && key.kind in COORDINATE_BYTES;
}

function signInput(key: AsymmetricKey, options: KeyOptions, input: Input): Bytes {
  const signature = __loom.crypto.sign(key, schemeOf(key, options, input), input.bytes);
  return usesDer(key, options) ? __loom.crypto.signatureToDer(signature) : signature;
}

function verifyInput(key: AsymmetricKey, options: KeyOptions, input: Input, given: Uint8Array): boolean {
  const scheme = schemeOf(key, options, input);
  const signature = usesDer(key, options)
    ? __loom.crypto.signatureFromDer(given, COORDINATE_BYTES[key.kind]!)
    : given;
  return signature !== undefined && __loom.crypto.verify(key, scheme, input.bytes, signature);
}

function inputOf(key: AsymmetricKey, algorithm: string | null | undefined, data: Data): Input {
  const bytes = toBytes("data", data);
  if (!algorithm && key.kind === "Ed25519") return { bytes };
  const hash = toHash(algorithm ?? "sha256");
  return { hash, bytes: digest(hash, bytes) };
}

export function sign(
  algorithm: string | null,
  data: Data,
  given: KeyOptions,
  callback?: Callback<[Buffer]>,
): Buffer | void {
  const key = asymmetricKey(given, "private");
  const compute = () => asBuffer(signInput(key, given, inputOf(key, algorithm, data)));
  return callback === undefined ? compute() : deliver(callback, () => [compute()]);
}

export function verify(
  algorithm: string | null,
  data: Data,
  given: KeyOptions,
  signature: Data,
  callback?: Callback<[boolean]>,
): boolean | void {
  const key = asymmetricKey(given, "public");
  const compute = () =>
    verifyInput(key, given, inputOf(key, algorithm, data), toBytes("signature", signature));
  return callback === undefined ? compute() : deliver(callback, () => [compute()]);
}

class Signer extends Digester {
  readonly #hash: HashName;

  constructor(algorithm: string, options?: object) {
    const hash = toHash(algorithm);
    super(__loom.crypto.startHash(hash, undefined), options);
    this.#hash = hash;
  }

  static input(signer: Signer): Input {
    return { hash: signer.#hash, bytes: Digester.finish(signer) };
  }
}

export class Sign extends Signer {
  sign(key: KeyOptions, encoding?: string): string | Buffer {
    return toOutput(signInput(asymmetricKey(key, "private"), key, Signer.input(this)), encoding);
  }
}

export class Verify extends Signer {
  verify(key: KeyOptions, signature: Data, encoding?: string): boolean {
    const bytes = toBytes("signature", signature, encoding);
    return verifyInput(asymmetricKey(key, "public"), key, Signer.input(this), bytes);
  }
}

export function createSign(algorithm: string, options?: object): Sign {
  return new Sign(algorithm, options);
}

export function createVerify(algorithm: string, options?: object): Verify {
  return new Verify(algorithm, options);
}

function rsaKey(given: KeyOptions, type: "public" | "private"): AsymmetricKey {
  const key = asymmetricKey(given, type);
  if (key.kind !== "RSA")
    throw new Error(`only an RSA key can encrypt or decrypt, and this key is ${key.kind}`);
  return key;
}

function oaep(options: KeyOptions): { hash: HashName; label: Uint8Array } {
  const { padding = constants.RSA_PKCS1_OAEP_PADDING, oaepHash = "sha1", oaepLabel = "", encoding } = options;
  if (padding !== constants.RSA_PKCS1_OAEP_PADDING) {
    throw unsupportedError(`This operation with the RSA padding ${padding}`, "use RSA_PKCS1_OAEP_PADDING");
  }
  return { hash: toHash(oaepHash), label: toBytes("oaepLabel", oaepLabel, encoding) };
}

export function publicEncrypt(given: KeyOptions, data: Data): Buffer {
  const key = rsaKey(given, "public");
  const isPkcs1 = given.padding === constants.RSA_PKCS1_PADDING;
  const { hash, label } = isPkcs1 ? { hash: undefined, label: new Uint8Array() } : oaep(given);
  return asBuffer(__loom.crypto.rsaEncrypt(key, hash, label, toBytes("buffer", data, given.encoding)));
}

export function privateDecrypt(given: KeyOptions, data: Data): Buffer {
  const key = rsaKey(given, "private");
  const { hash, label } = oaep(given);
  return asBuffer(__loom.crypto.rsaDecrypt(key, hash, label, toBytes("buffer", data, given.encoding)));
}
