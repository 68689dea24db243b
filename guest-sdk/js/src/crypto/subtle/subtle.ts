// `SubtleCrypto`. Each method does its work at once and returns a settled promise, so the order of results in a
// flow is the same on replay.

import { defineInterface } from "../../web/idl.ts";
import { bytesOf } from "../../web/text.ts";
import { digest } from "../hash.ts";
import { choose, type Chosen } from "./algorithms.ts";
import { fail, failingAs } from "./errors.ts";
import { exportKey, generate, importKey, type KeyPair, type Permissions } from "./formats.ts";
import { type CryptoKey, type KeyState, stateOf } from "./key.ts";
import { toFormat, toHash, toUnsigned, toUsages } from "./parameters.ts";

/** AES-KW wraps only multiples of this many bytes. */
const KEY_WRAP_BLOCK_BYTES = 8;

function toPermissions(extractable: unknown, usages: unknown): Permissions {
  return { extractable: Boolean(extractable), usages: toUsages(usages) };
}

/** Runs `action` if `key` is for this algorithm and has `usage`. */
function withKey<T>(key: KeyState, usage: KeyUsage, { definition }: Chosen, action: () => T): T {
  if (key.algorithm.name !== definition.name) {
    fail("InvalidAccessError", `the key is for ${key.algorithm.name}, not ${definition.name}`);
  }
  if (!key.usages.includes(usage)) fail("InvalidAccessError", `the key lacks the usage "${usage}"`);
  return failingAs("OperationError", action);
}

/** Signs, encrypts or decrypts `data`. */
function transform(
  method: "sign" | "encrypt" | "decrypt",
  algorithm: unknown,
  key: CryptoKey,
  data: BufferSource,
): ArrayBuffer {
  const state = stateOf(key);
  const chosen = choose(algorithm, method === "sign" ? "sign" : "encrypt");
  const bytes = bytesOf(data);
  return withKey(state, method, chosen, () => chosen.definition[method]!(state, chosen.parameters, bytes))
    .buffer;
}

function derive(key: KeyState, usage: KeyUsage, chosen: Chosen, bits: number | null): Bytes {
  return withKey(key, usage, chosen, () => chosen.definition.derive!(key, chosen.parameters, bits));
}

function serialise(exported: Bytes | JsonWebKey, { definition }: Chosen): Bytes {
  if (exported instanceof Uint8Array) return exported;
  const json = JSON.stringify(exported);
  if (definition.name !== "AES-KW") return __loom.encodeText(json);
  return __loom.encodeText(json.padEnd(Math.ceil(json.length / KEY_WRAP_BLOCK_BYTES) * KEY_WRAP_BLOCK_BYTES));
}

function parseJwk(bytes: Bytes): JsonWebKey {
  const jwk = failingAs("DataError", () => JSON.parse(new TextDecoder().decode(bytes)));
  if (jwk?.kty === undefined) fail("DataError", "the unwrapped key is not a JWK");
  return jwk;
}

export class SubtleCrypto {
  constructor() {
    throw new TypeError("Illegal constructor");
  }

  async digest(algorithm: unknown, data: BufferSource): Promise<ArrayBuffer> {
    return digest(toHash(algorithm), bytesOf(data)).buffer;
  }

  async encrypt(algorithm: unknown, key: CryptoKey, data: BufferSource): Promise<ArrayBuffer> {
    return transform("encrypt", algorithm, key, data);
  }

  async decrypt(algorithm: unknown, key: CryptoKey, data: BufferSource): Promise<ArrayBuffer> {
    return transform("decrypt", algorithm, key, data);
  }

  async sign(algorithm: unknown, key: CryptoKey, data: BufferSource): Promise<ArrayBuffer> {
    return transform("sign", algorithm, key, data);
  }

  async verify(
    algorithm: unknown,
    key: CryptoKey,
    signature: BufferSource,
    data: BufferSource,
  ): Promise<boolean> {
    const state = stateOf(key);
    const chosen = choose(algorithm, "sign");
    const { definition, parameters } = chosen;
    const signatureBytes = bytesOf(signature);
    const bytes = bytesOf(data);
    return withKey(state, "verify", chosen, () =>
      definition.verify!(state, parameters, bytes, signatureBytes),
    );
  }

  async generateKey(
    algorithm: unknown,
    extractable: boolean,
    usages: KeyUsage[],
  ): Promise<CryptoKey | KeyPair> {
    const permissions = toPermissions(extractable, usages);
    return generate(choose(algorithm, "generate"), permissions);
  }

  async importKey(
    format: KeyFormat,
    data: BufferSource | JsonWebKey,
    algorithm: unknown,
    extractable: boolean,
    usages: KeyUsage[],
  ): Promise<CryptoKey> {
    const permissions = toPermissions(extractable, usages);
    return importKey(toFormat(format), data, choose(algorithm, "import"), permissions);
  }

  async exportKey(format: KeyFormat, key: CryptoKey): Promise<ArrayBuffer | JsonWebKey> {
    const exported = exportKey(toFormat(format), stateOf(key));
    return exported instanceof Uint8Array ? exported.buffer : exported;
  }

  async deriveBits(algorithm: unknown, key: CryptoKey, length: number | null = null): Promise<ArrayBuffer> {
    const bits = length === null ? null : toUnsigned(length);
    return derive(stateOf(key), "deriveBits", choose(algorithm, "derive"), bits).buffer;
  }

  async deriveKey(
    algorithm: unknown,
    key: CryptoKey,
    keyAlgorithm: unknown,
    extractable: boolean,
    usages: KeyUsage[],
  ): Promise<CryptoKey> {
    const state = stateOf(key);
    const permissions = toPermissions(extractable, usages);
    const chosen = choose(algorithm, "derive");
    const importer = choose(keyAlgorithm, "import");
    const { definition, parameters } = choose(keyAlgorithm, "keyLength");
    const bits = withKey(state, "deriveKey", chosen, () => definition.keyLength!(parameters));
    return importKey("raw", derive(state, "deriveKey", chosen, bits), importer, permissions);
  }

  async wrapKey(
    format: KeyFormat,
    key: CryptoKey,
    wrappingKey: CryptoKey,
    algorithm: unknown,
  ): Promise<ArrayBuffer> {
    const keyFormat = toFormat(format);
    const state = stateOf(key);
    const wrapper = stateOf(wrappingKey);
    const chosen = choose(algorithm, "wrap");
    return withKey(wrapper, "wrapKey", chosen, () => {
      const bytes = serialise(exportKey(keyFormat, state), chosen);
      return chosen.definition.encrypt!(wrapper, chosen.parameters, bytes).buffer;
    });
  }

  async unwrapKey(
    format: KeyFormat,
    wrapped: BufferSource,
    unwrappingKey: CryptoKey,
    algorithm: unknown,
    keyAlgorithm: unknown,
    extractable: boolean,
    usages: KeyUsage[],
  ): Promise<CryptoKey> {
    const keyFormat = toFormat(format);
    const wrapper = stateOf(unwrappingKey);
    const permissions = toPermissions(extractable, usages);
    const chosen = choose(algorithm, "wrap");
    const importer = choose(keyAlgorithm, "import");
    const { definition, parameters } = chosen;
    const ciphertext = bytesOf(wrapped);
    const bytes = withKey(wrapper, "unwrapKey", chosen, () =>
      definition.decrypt!(wrapper, parameters, ciphertext),
    );
    return importKey(keyFormat, keyFormat === "jwk" ? parseJwk(bytes) : bytes, importer, permissions);
  }
}

defineInterface(SubtleCrypto);

export const subtle: SubtleCrypto = Object.create(SubtleCrypto.prototype);
