// The digests and HMACs of `node:crypto`.

import type { Buffer } from "../../node/internal/buffer.ts";
import { checkString, codedError, invalidType } from "../../node/internal/errors.ts";
import { bytesOf, isBufferSource } from "../../web/text.ts";
import { digest, isSameBytes } from "../hash.ts";
import { type Data, toBytes, toOutput, toUpdateBytes } from "./arguments.ts";
import { secretBytes } from "./key-object.ts";
import { type Done, LazyTransform } from "./stream.ts";

const HASHES = new Map<string, HashName>([
  ["md5", "MD5"],
  ["sha1", "SHA-1"],
  ["sha224", "SHA-224"],
  ["sha256", "SHA-256"],
  ["sha384", "SHA-384"],
  ["sha512", "SHA-512"],
  ["sha512-256", "SHA-512/256"],
]);

export function getHashes(): string[] {
  return [...HASHES.keys()]
    .flatMap((name) => [name, `RSA-${name.toUpperCase().replace("-", "/")}`])
    .toSorted();
}

/** Accepts OpenSSL's aliases, such as "SHA-256", "RSA-SHA256" and "sha256WithRSAEncryption". */
export function toHash(name: unknown): HashName {
  checkString("algorithm", name);
  const known = HASHES.get(name);
  if (known) return known;
  const bare = name.toLowerCase().replace(/^(rsa|ssl3)-|withrsaencryption$/, "");
  const hash = HASHES.get(bare.replace(/^sha2?-/, "sha").replace("/", "-"));
  if (hash) return hash;
  const message = `Invalid digest: ${name}. Loom supports ${[...HASHES.keys()].join(", ")}`;
  throw codedError(TypeError, "ERR_CRYPTO_INVALID_DIGEST", message);
}

/** What hashes, HMACs and signers share: data goes in through `update` or as a stream, and comes out once. */
export class Digester extends LazyTransform {
  #state: HashState | undefined;

  constructor(state: HashState, options?: object) {
    super(options);
    this.#state = state;
  }

  static stateOf(digester: Digester): HashState {
    if (digester.#state) return digester.#state;
    throw codedError(Error, "ERR_CRYPTO_HASH_FINALIZED", "Digest already called");
  }

  static finish(digester: Digester): Bytes {
    const state = Digester.stateOf(digester);
    digester.#state = undefined;
    return __loom.crypto.finishHash(state);
  }

  update(data: Data, encoding?: string): this {
    __loom.crypto.updateHash(Digester.stateOf(this), toUpdateBytes(data, encoding));
    return this;
  }

  _transform(chunk: Data, encoding: string, done: Done): void {
    this.update(chunk, encoding);
    done();
  }
}

class Checksum extends Digester {
  digest(encoding?: string): string | Buffer {
    return toOutput(Digester.finish(this), encoding);
  }

  /** The state stays open, because callers may also call `digest` after they have piped data in. */
  _flush(done: Done): void {
    done(null, toOutput(__loom.crypto.finishHash(Digester.stateOf(this))));
  }
}

export class Hmac extends Checksum {}

export class Hash extends Checksum {
  copy(options?: object): Hash {
    return new Hash(__loom.crypto.copyHash(Digester.stateOf(this)), options);
  }
}

export function createHash(algorithm: string, options?: object): Hash {
  return new Hash(__loom.crypto.startHash(toHash(algorithm), undefined), options);
}

export function createHmac(algorithm: string, key: unknown, options?: { encoding?: string }): Hmac {
  return new Hmac(
    __loom.crypto.startHash(toHash(algorithm), secretBytes("key", key, options?.encoding)),
    options,
  );
}

export function hash(algorithm: string, data: Data, encoding = "hex"): string | Buffer {
  return toOutput(digest(toHash(algorithm), toBytes("data", data)), encoding);
}

export function timingSafeEqual(a: BufferSource, b: BufferSource): boolean {
  if (!isBufferSource(a)) throw invalidType("buf1", "an instance of ArrayBuffer, Buffer or TypedArray", a);
  if (!isBufferSource(b)) throw invalidType("buf2", "an instance of ArrayBuffer, Buffer or TypedArray", b);
  if (a.byteLength !== b.byteLength) {
    const message = "Input buffers must have the same byte length";
    throw codedError(RangeError, "ERR_CRYPTO_TIMING_SAFE_EQUAL_LENGTH", message);
  }
  return isSameBytes(bytesOf(a), bytesOf(b));
}
