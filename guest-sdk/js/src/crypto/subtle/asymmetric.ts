// The algorithms of `crypto.subtle` that have key pairs: RSA, ECDSA, ECDH, Ed25519 and X25519.

import { generatePrivateKey } from "../generate.ts";
import { digest } from "../hash.ts";
import { isNistCurve, rsaDetails, toNumber } from "../keys.ts";
import { type Definition, firstBits, hashSuffix } from "./definition.ts";
import { fail } from "./errors.ts";
import type { KeyState } from "./key.ts";
import type { Parameters } from "./parameters.ts";

type Key = KeyState<AsymmetricKey>;
type PairDefinition = Definition<AsymmetricKey>;

const NO_LABEL = new Uint8Array();
const ECDSA_JWK_ALGORITHMS: Record<string, string> = { "P-256": "ES256", "P-384": "ES384", "P-521": "ES512" };

function signing(schemeOf: (key: Key, parameters: Parameters) => SignatureScheme) {
  const inputOf = ({ hash }: SignatureScheme, data: Uint8Array) => (hash ? digest(hash, data) : data);
  return {
    usages: ["sign", "verify"],
    sign(key, parameters, data) {
      const scheme = schemeOf(key, parameters);
      return __loom.crypto.sign(key.material, scheme, inputOf(scheme, data));
    },
    verify(key, parameters, data, signature) {
      const scheme = schemeOf(key, parameters);
      return __loom.crypto.verify(key.material, scheme, inputOf(scheme, data), signature);
    },
  } satisfies Partial<PairDefinition>;
}

const agreement = {
  usages: ["deriveKey", "deriveBits"],
  derive(key, parameters, bits) {
    const other = parameters.public as Key;
    if (other.algorithm.name !== key.algorithm.name || other.material.private) {
      fail("InvalidAccessError", `\`public\` must be a public ${key.algorithm.name} key`);
    }
    if (other.material.kind !== key.material.kind)
      fail("InvalidAccessError", "the keys have different curves");
    const secret = __loom.crypto.agree(key.material, other.material);
    if (bits === null) return secret;
    if (bits > secret.length * 8)
      fail("OperationError", `the shared secret has only ${secret.length * 8} bits`);
    return firstBits(secret, bits);
  },
} satisfies Partial<PairDefinition>;

const RSA_OPERATIONS: Definition["operations"] = {
  generate: ["modulusLength", "publicExponent", "hash"],
  import: ["hash"],
};

const rsaKeys = {
  formats: ["spki", "pkcs8", "jwk"],
  kind: () => "RSA",
  describe: (key, { hash }) => ({ ...rsaDetails(key), hash: { name: hash } }),
  generate: ({ modulusLength, publicExponent }) =>
    generatePrivateKey("RSA", modulusLength, toNumber(publicExponent)),
} satisfies Partial<PairDefinition>;

function curveKeys(kind: (parameters: Parameters) => KeyKind) {
  return {
    formats: ["raw", "spki", "pkcs8", "jwk"],
    kind,
    describe: (key) => (isNistCurve(key.kind) ? { namedCurve: key.kind } : {}),
    generate: (parameters) => generatePrivateKey(kind(parameters)),
  } satisfies Partial<PairDefinition>;
}

const nistKeys = curveKeys(({ namedCurve }) => {
  if (isNistCurve(namedCurve)) return namedCurve;
  fail("NotSupportedError", `the curve ${namedCurve} is not supported, only P-256, P-384 and P-521`);
});

export const ASYMMETRIC: PairDefinition[] = [
  {
    name: "RSASSA-PKCS1-v1_5",
    operations: { ...RSA_OPERATIONS, sign: [] },
    jwkAlgorithms: (algorithm) => [`RS${hashSuffix(algorithm)}`],
    ...rsaKeys,
    ...signing((key) => ({ hash: key.algorithm.hash!.name })),
  },
  {
    name: "RSA-PSS",
    operations: { ...RSA_OPERATIONS, sign: ["saltLength"] },
    jwkAlgorithms: (algorithm) => [`PS${hashSuffix(algorithm)}`],
    ...rsaKeys,
    ...signing((key, { saltLength }) => ({ hash: key.algorithm.hash!.name, isPss: true, saltLength })),
  },
  {
    name: "RSA-OAEP",
    usages: ["encrypt", "decrypt", "wrapKey", "unwrapKey"],
    operations: { ...RSA_OPERATIONS, encrypt: ["label?"], wrap: ["label?"] },
    jwkAlgorithms: (algorithm) => [
      algorithm.hash!.name === "SHA-1" ? "RSA-OAEP" : `RSA-OAEP-${hashSuffix(algorithm)}`,
    ],
    ...rsaKeys,
    encrypt: (key, { label = NO_LABEL }, data) =>
      __loom.crypto.rsaEncrypt(key.material, key.algorithm.hash!.name, label, data),
    decrypt: (key, { label = NO_LABEL }, data) =>
      __loom.crypto.rsaDecrypt(key.material, key.algorithm.hash!.name, label, data),
  },
  {
    name: "ECDSA",
    operations: { generate: ["namedCurve"], import: ["namedCurve"], sign: ["hash"] },
    jwkAlgorithms: ({ namedCurve }) => [ECDSA_JWK_ALGORITHMS[namedCurve!]],
    omitsJwkAlgorithm: true,
    ...nistKeys,
    ...signing((_, { hash }) => ({ hash })),
  },
  {
    name: "ECDH",
    operations: { generate: ["namedCurve"], import: ["namedCurve"], derive: ["public"] },
    ...nistKeys,
    ...agreement,
  },
  {
    name: "Ed25519",
    operations: { generate: [], import: [], sign: [] },
    jwkAlgorithms: () => ["Ed25519", "EdDSA"],
    ...curveKeys(() => "Ed25519"),
    ...signing(() => ({})),
  },
  {
    name: "X25519",
    operations: { generate: [], import: [], derive: ["public"] },
    ...curveKeys(() => "X25519"),
    ...agreement,
  },
];
