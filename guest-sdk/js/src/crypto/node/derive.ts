// The key derivation of `node:crypto`: PBKDF2, HKDF and scrypt.

import { type Buffer, asBuffer } from "../../node/internal/buffer.ts";
import { checkInteger, codedError } from "../../node/internal/errors.ts";
import { type Data, toBytes, withCallback } from "./arguments.ts";
import { toHash } from "./hash.ts";
import { secretBytes } from "./key-object.ts";

type ScryptOptions = Partial<
  Record<"N" | "cost" | "r" | "blockSize" | "p" | "parallelization" | "maxmem", number>
>;

export function pbkdf2Sync(
  password: Data,
  salt: Data,
  iterations: number,
  length: number,
  hash: string,
): Buffer {
  const key = __loom.crypto.pbkdf2(
    toHash(hash),
    toBytes("password", password),
    toBytes("salt", salt),
    checkInteger("iterations", iterations, 1),
    checkInteger("keylen", length, 0),
  );
  return asBuffer(key);
}

export function hkdfSync(hash: string, secret: unknown, salt: Data, info: Data, length: number): ArrayBuffer {
  const key = __loom.crypto.hkdf(
    toHash(hash),
    secretBytes("ikm", secret),
    toBytes("salt", salt),
    toBytes("info", info),
    checkInteger("length", length, 0),
  );
  return key.buffer;
}

export function scryptSync(password: Data, salt: Data, length: number, options: ScryptOptions = {}): Buffer {
  // As in Node, zero means the default.
  const cost = checkInteger("N", options.N || options.cost || 16384, 1);
  const blockSize = checkInteger("r", options.r || options.blockSize || 8, 1);
  const parallelism = checkInteger("p", options.p || options.parallelization || 1, 1);
  const invalid = (reason: string) =>
    codedError(RangeError, "ERR_CRYPTO_INVALID_SCRYPT_PARAMS", `Invalid scrypt params: ${reason}`);
  if (cost < 2 || cost & (cost - 1)) throw invalid("N must be a power of two");
  const memory = 128 * blockSize * (cost + 2 + parallelism);
  if (memory > (options.maxmem || 32 << 20)) throw invalid("memory limit exceeded");
  const key = __loom.crypto.scrypt(
    toBytes("password", password),
    toBytes("salt", salt),
    31 - Math.clz32(cost),
    blockSize,
    parallelism,
    checkInteger("keylen", length, 0),
  );
  return asBuffer(key);
}

export const pbkdf2 = withCallback(pbkdf2Sync);
export const hkdf = withCallback(hkdfSync);
export const scrypt = withCallback(scryptSync);
