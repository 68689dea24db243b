// The algorithms of `crypto.subtle` that have secret keys: AES, HMAC, HKDF and PBKDF2.

import { concat } from "../../web/text.ts";
import { BLOCK_BYTES, Cbc, Ctr, Gcm } from "../aes.ts";
import { generateSecret } from "../generate.ts";
import { digest, isSameBytes } from "../hash.ts";
import { type Definition, firstBits, hashSuffix } from "./definition.ts";
import { fail } from "./errors.ts";
import type { Member, Parameters } from "./parameters.ts";

type Cipher = (key: Bytes, parameters: Parameters, data: Uint8Array, isEncrypting: boolean) => Bytes;

const AES_KEY_BITS = [128, 192, 256];
const GCM_TAG_BITS = [32, 64, 96, 104, 112, 120, 128];

function randomKey(bits: number): Bytes {
  return firstBits(generateSecret(Math.ceil(bits / 8)), bits);
}

function checkAesLength(bits: number): number {
  if (!AES_KEY_BITS.includes(bits)) throw new Error(`an AES key must have 128, 192 or 256 bits, not ${bits}`);
  return bits;
}

function checkBlock(name: string, bytes: Bytes): Bytes {
  if (bytes.length !== BLOCK_BYTES) throw new Error(`\`${name}\` must have ${BLOCK_BYTES} bytes`);
  return bytes;
}

function aes(mode: string, members: Member[], cipher: Cipher): Definition<Bytes> {
  const onlyWraps = mode === "KW";
  return {
    name: `AES-${mode}`,
    usages: onlyWraps ? ["wrapKey", "unwrapKey"] : ["encrypt", "decrypt", "wrapKey", "unwrapKey"],
    formats: ["raw", "jwk"],
    operations: {
      generate: ["length"],
      import: [],
      keyLength: ["length"],
      wrap: members,
      encrypt: onlyWraps ? undefined : members,
    },
    describe: (key) => ({ length: checkAesLength(key.length * 8) }),
    jwkAlgorithms: ({ length }) => [`A${length}${mode}`],
    generate: ({ length }) => randomKey(checkAesLength(length!)),
    keyLength: ({ length }) => checkAesLength(length!),
    encrypt: (key, parameters, data) => cipher(key.material, parameters, data, true),
    decrypt: (key, parameters, data) => cipher(key.material, parameters, data, false),
  };
}

const ctr: Cipher = (key, { counter, length = 0 }, data) => {
  if (length < 1 || length > 128) throw new Error("the counter's `length` must be from 1 to 128 bits");
  return new Ctr(key, checkBlock("counter", counter), length).update(data);
};

const cbc: Cipher = (key, { iv }, data, isEncrypting) => {
  const cipher = new Cbc(key, checkBlock("iv", iv), isEncrypting);
  return concat([cipher.update(data), cipher.finish()]);
};

const gcm: Cipher = (key, { iv, additionalData, tagLength = 128 }, data, isEncrypting) => {
  if (!GCM_TAG_BITS.includes(tagLength)) throw new Error(`\`tagLength\` must be one of ${GCM_TAG_BITS}`);
  const tagBytes = tagLength / 8;
  const cipher = new Gcm(key, iv, isEncrypting);
  if (additionalData) cipher.authenticate(additionalData);
  if (isEncrypting) return concat([cipher.update(data), cipher.tag(tagBytes)]);
  if (data.length < tagBytes) throw new Error("the data is shorter than its tag");
  const plaintext = cipher.update(data.subarray(0, -tagBytes));
  if (!cipher.hasTag(data.subarray(-tagBytes))) throw new Error("the key, the IV or the data is wrong");
  return plaintext;
};

const keyWrap: Cipher = (key, _, data, isWrapping) => __loom.crypto.aesKw(key, isWrapping, data);

/** By default, a key is as long as a block of its hash. */
function hmacKeyLength({ hash, length }: Parameters): number {
  if (length === 0) throw new TypeError("an HMAC key cannot be empty");
  return length ?? (hash === "SHA-1" || hash === "SHA-256" ? 512 : 1024);
}

const hmac: Definition<Bytes> = {
  name: "HMAC",
  usages: ["sign", "verify"],
  formats: ["raw", "jwk"],
  operations: {
    generate: ["hash", "length?"],
    import: ["hash", "length?"],
    keyLength: ["hash", "length?"],
    sign: [],
  },
  describe(key, { hash, length = key.length * 8 }) {
    if (key.length === 0) throw new Error("an HMAC key cannot be empty");
    if (Math.ceil(length / 8) !== key.length) throw new Error(`the key does not have ${length} bits`);
    return { hash: { name: hash }, length };
  },
  jwkAlgorithms: (algorithm) => [`HS${hashSuffix(algorithm)}`],
  generate: (parameters) => randomKey(hmacKeyLength(parameters)),
  keyLength: hmacKeyLength,
  sign: (key, _, data) => digest(key.algorithm.hash!.name, data, key.material),
  verify: (key, _, data, signature) =>
    isSameBytes(digest(key.algorithm.hash!.name, data, key.material), signature),
};

function derivation(
  name: string,
  members: Member[],
  derive: (secret: Bytes, parameters: Parameters, length: number) => Bytes,
): Definition<Bytes> {
  return {
    name,
    usages: ["deriveKey", "deriveBits"],
    formats: ["raw"],
    operations: { import: [], keyLength: [], derive: members },
    isNeverExtractable: true,
    describe: () => ({}),
    keyLength: () => null,
    derive(key, parameters, bits) {
      if (bits === null || bits % 8) fail("OperationError", `${name} needs a length that is a multiple of 8`);
      return derive(key.material, parameters, bits / 8);
    },
  };
}

export const SYMMETRIC: Definition<Bytes>[] = [
  aes("CTR", ["counter", "length"], ctr),
  aes("CBC", ["iv"], cbc),
  aes("GCM", ["additionalData?", "iv", "tagLength?"], gcm),
  aes("KW", [], keyWrap),
  hmac,
  derivation("HKDF", ["info", "salt", "hash"], (secret, { hash, salt, info }, length) =>
    __loom.crypto.hkdf(hash, secret, salt, info, length),
  ),
  derivation("PBKDF2", ["iterations", "salt", "hash"], (password, { hash, salt, iterations }, length) => {
    if (iterations === 0) fail("OperationError", "PBKDF2 needs at least one iteration");
    return __loom.crypto.pbkdf2(hash, password, salt, iterations, length);
  }),
];
