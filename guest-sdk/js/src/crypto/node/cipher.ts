// The ciphers of `node:crypto`: AES in the modes GCM, CBC and CTR.

import { type Buffer, asBuffer } from "../../node/internal/buffer.ts";
import { checkString, codedError } from "../../node/internal/errors.ts";
import { StringDecoder } from "../../node/string_decoder.ts";
import { BLOCK_BYTES, Cbc, Ctr, Gcm } from "../aes.ts";
import { type Data, toBytes, toUpdateBytes } from "./arguments.ts";
import { secretBytes } from "./key-object.ts";
import { type Done, LazyTransform } from "./stream.ts";

type Options = { authTagLength?: number; encoding?: string };
type Decoder = { encoding: string; write(bytes: Uint8Array): string; end(bytes: Uint8Array): string };

const TAG_LENGTHS = [4, 8, 12, 13, 14, 15, 16];
const CIPHERS = [128, 192, 256].flatMap((bits) => ["cbc", "ctr", "gcm"].map((mode) => `aes-${bits}-${mode}`));

export function getCiphers(): string[] {
  return [...CIPHERS];
}

function invalidState(method: string): Error {
  return codedError(Error, "ERR_CRYPTO_INVALID_STATE", `Invalid state for operation ${method}`);
}

function checkTagLength(length: number, expected = length): void {
  if (TAG_LENGTHS.includes(length) && length === expected) return;
  throw codedError(TypeError, "ERR_CRYPTO_INVALID_AUTH_TAG", `Invalid authentication tag length: ${length}`);
}

function startMode(algorithm: string, key: Bytes, iv: Bytes, isEncrypting: boolean): Cbc | Ctr | Gcm {
  checkString("cipher", algorithm);
  // OpenSSL also calls these "aes256", for CBC, and "id-aes256-GCM".
  const lowered = algorithm.toLowerCase();
  const name = lowered.replace(/^aes(\d+)$/, "aes-$1-cbc").replace(/^id-aes(\d+)-gcm$/, "aes-$1-gcm");
  if (!CIPHERS.includes(name)) {
    const message = `Unknown cipher: ${algorithm}. Loom supports ${CIPHERS.join(", ")}`;
    throw codedError(Error, "ERR_CRYPTO_UNKNOWN_CIPHER", message);
  }
  const [, bits, mode] = name.split("-");
  __loom.crypto.refusePlaceholder(key);
  if (mode === "gcm" ? iv.length === 0 : iv.length !== BLOCK_BYTES) {
    throw codedError(TypeError, "ERR_CRYPTO_INVALID_IV", "Invalid initialization vector");
  }
  if (key.length * 8 !== Number(bits))
    throw codedError(RangeError, "ERR_CRYPTO_INVALID_KEYLEN", "Invalid key length");
  if (mode === "gcm") return new Gcm(key, iv, isEncrypting);
  return mode === "cbc" ? new Cbc(key, iv, isEncrypting) : new Ctr(key, iv, BLOCK_BYTES * 8);
}

class Cipher extends LazyTransform {
  readonly #mode: Cbc | Ctr | Gcm;
  readonly #isEncrypting: boolean;
  readonly #tagLength: number | undefined;
  #tag: Uint8Array | undefined;
  #isFinished = false;
  /** Keeps the bytes of a character, or of a base64 group, that one call leaves incomplete. */
  #decoder: Decoder | undefined;

  constructor(isEncrypting: boolean, algorithm: string, key: unknown, iv: Data | null, options?: Options) {
    super(options);
    const keyBytes = new Uint8Array(secretBytes("key", key, options?.encoding));
    const ivBytes = new Uint8Array(iv === null ? [] : toBytes("iv", iv, options?.encoding));
    this.#mode = startMode(algorithm, keyBytes, ivBytes, isEncrypting);
    this.#isEncrypting = isEncrypting;
    this.#tagLength = options?.authTagLength;
    if (this.#mode instanceof Gcm && this.#tagLength !== undefined) checkTagLength(this.#tagLength);
  }

  update(data: Data, inputEncoding?: string, outputEncoding?: string): string | Buffer {
    if (this.#isFinished) throw invalidState("update");
    const output = asBuffer(this.#mode.update(toUpdateBytes(data, inputEncoding)));
    return this.#decoderFor(outputEncoding)?.write(output) ?? output;
  }

  final(outputEncoding?: string): string | Buffer {
    if (this.#isFinished) throw invalidState("final");
    this.#isFinished = true;
    const mode = this.#mode;
    if (mode instanceof Gcm && this.#isEncrypting) {
      this.#tag = mode.tag(this.#tagLength ?? BLOCK_BYTES);
    } else if (mode instanceof Gcm && !(this.#tag && mode.hasTag(this.#tag))) {
      throw new Error("Unsupported state or unable to authenticate data");
    }
    const output = asBuffer(mode instanceof Cbc ? mode.finish() : new Uint8Array());
    return this.#decoderFor(outputEncoding)?.end(output) ?? output;
  }

  setAutoPadding(isPadded?: boolean): this {
    if (this.#isFinished) throw invalidState("setAutoPadding");
    if (this.#mode instanceof Cbc) this.#mode.isPadded = Boolean(isPadded);
    return this;
  }

  setAAD(data: Data, options?: Options): this {
    if (this.#isFinished || !(this.#mode instanceof Gcm)) throw invalidState("setAAD");
    this.#mode.authenticate(toBytes("buffer", data, options?.encoding));
    return this;
  }

  getAuthTag(): Buffer {
    if (!this.#isEncrypting || !this.#tag) throw invalidState("getAuthTag");
    return asBuffer(new Uint8Array(this.#tag));
  }

  setAuthTag(tag: Data, encoding?: string): this {
    const isExpected = this.#mode instanceof Gcm && !this.#isEncrypting && !this.#isFinished && !this.#tag;
    if (!isExpected) throw invalidState("setAuthTag");
    const bytes = new Uint8Array(toBytes("buffer", tag, encoding));
    checkTagLength(bytes.length, this.#tagLength);
    this.#tag = bytes;
    return this;
  }

  _transform(chunk: Data, encoding: string, done: Done): void {
    done(null, this.update(chunk, encoding));
  }

  _flush(done: Done): void {
    let last: string | Buffer;
    try {
      last = this.final();
    } catch (error) {
      return done(error as Error);
    }
    done(null, last);
  }

  #decoderFor(encoding: string | undefined): Decoder | undefined {
    if (!encoding || encoding === "buffer") return undefined;
    const decoder: Decoder = Reflect.construct(StringDecoder, [encoding]);
    this.#decoder ??= decoder;
    if (this.#decoder.encoding !== decoder.encoding) throw new Error("Cannot change encoding");
    return this.#decoder;
  }
}

export class Cipheriv extends Cipher {
  constructor(algorithm: string, key: unknown, iv: Data | null, options?: Options) {
    super(true, algorithm, key, iv, options);
  }
}

export class Decipheriv extends Cipher {
  constructor(algorithm: string, key: unknown, iv: Data | null, options?: Options) {
    super(false, algorithm, key, iv, options);
  }
}

export function createCipheriv(...values: ConstructorParameters<typeof Cipheriv>): Cipheriv {
  return new Cipheriv(...values);
}

export function createDecipheriv(...values: ConstructorParameters<typeof Decipheriv>): Decipheriv {
  return new Decipheriv(...values);
}
