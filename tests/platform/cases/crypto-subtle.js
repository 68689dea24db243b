// Web Crypto: `crypto`, `crypto.subtle` and `CryptoKey`.

import fixture from "./crypto-keys.json" with { type: "json" };

const { subtle } = crypto;
const HASHES = ["SHA-1", "SHA-256", "SHA-384", "SHA-512"];
const CURVES = ["P-256", "P-384", "P-521"];

const utf8 = (text) => new TextEncoder().encode(text);
const hex = (buffer) =>
  [...new Uint8Array(buffer)].map((byte) => byte.toString(16).padStart(2, "0")).join("");
const base64 = (text) => Uint8Array.from(atob(text), (character) => character.charCodeAt(0));
const counting = (length) => Uint8Array.from({ length }, (_, index) => index);
const describe = ({ type, extractable, algorithm, usages }) => ({ type, extractable, algorithm, usages });
const errorName = (promise) =>
  promise.then(
    () => "no error",
    (error) => error.name,
  );
const each = (items, work) => Promise.all(items.map(work));
const message = utf8("message");

function importSecret(algorithm, usages, length = 32) {
  return subtle.importKey("raw", counting(length), algorithm, false, usages);
}

async function importPair(name, algorithm, privateUsages, publicUsages) {
  const { kty, crv, x, y, n, e } = fixture.keys[name];
  return {
    privateKey: await subtle.importKey("jwk", fixture.keys[name], algorithm, true, privateUsages),
    publicKey: await subtle.importKey("jwk", { kty, crv, x, y, n, e }, algorithm, true, publicUsages),
  };
}

/** Checks a signature that Node made, a new signature, and both again for another message. */
async function checkSignatures(algorithm, { privateKey, publicKey }, nodeSignature) {
  const signatures = [base64(nodeSignature), await subtle.sign(algorithm, privateKey, message)];
  return each(signatures, async (signature) => [
    signature.byteLength,
    await subtle.verify(algorithm, publicKey, signature, message),
    await subtle.verify(algorithm, publicKey, signature, utf8("massage")),
    await subtle.verify(algorithm, publicKey, signature.slice(1), message),
  ]);
}

export async function randomValues() {
  const words = new Uint32Array(12);
  crypto.getRandomValues(words.subarray(4, 8));
  const refusals = [new Float64Array(1), new DataView(words.buffer), new Uint8Array(65537)];
  return {
    filled: [0, 4, 8].map((start) => words.subarray(start, start + 4).some(Boolean)),
    errors: await each(refusals, (array) => errorName((async () => crypto.getRandomValues(array))())),
    isUuid: /^[\da-f]{8}-[\da-f]{4}-4[\da-f]{3}-[89ab][\da-f]{3}-[\da-f]{12}$/.test(crypto.randomUUID()),
    tags: [String(crypto), String(subtle), crypto instanceof Crypto, subtle instanceof SubtleCrypto],
  };
}

export function digestsAndHmacs() {
  return each(HASHES, async (hash) => {
    const key = await importSecret({ name: "hmac", hash: hash.toLowerCase() }, ["sign", "verify"]);
    const signature = await subtle.sign("HMAC", structuredClone(key), message);
    return [
      hex(await subtle.digest({ name: hash }, new DataView(counting(300).buffer, 7, 200))),
      describe(key),
      hex(signature),
      await subtle.verify("HMAC", key, signature, message),
      await subtle.verify("HMAC", key, signature.slice(0, 16), message),
    ];
  });
}

export function aes() {
  const algorithms = [
    { name: "AES-CBC", iv: counting(16) },
    { name: "AES-CTR", counter: counting(16), length: 64 },
    // This counter wraps around after its first block.
    { name: "AES-CTR", counter: new Uint8Array(16).fill(255), length: 3 },
    { name: "AES-GCM", iv: counting(12) },
    { name: "AES-GCM", iv: counting(33), additionalData: message, tagLength: 96 },
  ];
  return each(algorithms, (algorithm) =>
    each([16, 24, 32], async (keyLength) => {
      const key = await importSecret(algorithm.name, ["encrypt", "decrypt"], keyLength);
      return each([0, 16, 50], async (length) => {
        const ciphertext = await subtle.encrypt(algorithm, key, counting(length));
        return [hex(ciphertext), hex(await subtle.decrypt(algorithm, key, ciphertext))];
      });
    }),
  );
}

export async function derivation() {
  const hkdf = await importSecret("HKDF", ["deriveBits"]);
  const password = await importSecret("PBKDF2", ["deriveKey"]);
  return each(HASHES, async (hash) => {
    const stretching = { name: "PBKDF2", hash, salt: message, iterations: 10 };
    const key = await subtle.deriveKey(stretching, password, { name: "HMAC", hash }, true, ["sign"]);
    const bits = await subtle.deriveBits({ name: "HKDF", hash, salt: message, info: counting(3) }, hkdf, 600);
    return [hex(bits), await subtle.exportKey("jwk", key)];
  });
}

export async function rsa() {
  const hash = "SHA-256";
  const pkcs1 = await importPair("rsa", { name: "RSASSA-PKCS1-v1_5", hash }, ["sign"], ["verify"]);
  const pss = await importPair("rsa", { name: "RSA-PSS", hash }, ["sign"], ["verify"]);
  const oaep = await importPair("rsa", { name: "RSA-OAEP", hash }, ["decrypt"], ["encrypt"]);
  const labelled = { name: "RSA-OAEP", label: utf8("label") };
  const ciphertexts = [base64(fixture.oaep), await subtle.encrypt(labelled, oaep.publicKey, message)];
  return {
    key: describe(pkcs1.publicKey),
    pkcs1: hex(await subtle.sign("RSASSA-PKCS1-v1_5", pkcs1.privateKey, message)),
    pss: await checkSignatures({ name: "RSA-PSS", saltLength: 32 }, pss, fixture.signatures.pss),
    oaep: await each(ciphertexts, async (data) => hex(await subtle.decrypt(labelled, oaep.privateKey, data))),
    withoutLabel: await errorName(subtle.decrypt("RSA-OAEP", oaep.privateKey, ciphertexts[0])),
  };
}

export async function curveSignatures() {
  const ed25519 = await importPair("Ed25519", "Ed25519", ["sign"], ["verify"]);
  const signature = await subtle.sign("Ed25519", ed25519.privateKey, message);
  return {
    ed25519: hex(signature),
    verified: await each([message, counting(3)], (data) =>
      subtle.verify("Ed25519", ed25519.publicKey, signature, data),
    ),
    ecdsa: await each(CURVES, async (namedCurve) => {
      const pair = await importPair(namedCurve, { name: "ECDSA", namedCurve }, ["sign"], ["verify"]);
      return checkSignatures({ name: "ECDSA", hash: "SHA-256" }, pair, fixture.signatures[namedCurve]);
    }),
  };
}

export function agreement() {
  return each([...CURVES, "X25519"], async (curve) => {
    const algorithm = curve === "X25519" ? { name: curve } : { name: "ECDH", namedCurve: curve };
    const known = await importPair(curve, algorithm, ["deriveBits"], []);
    const fresh = await subtle.generateKey(algorithm, false, ["deriveBits"]);
    const agree = async (own, other) =>
      hex(await subtle.deriveBits({ ...algorithm, public: other.publicKey }, own.privateKey, null));
    const isShared = (await agree(known, fresh)) === (await agree(fresh, known));
    return [await agree(known, known), isShared, describe(fresh.privateKey), describe(fresh.publicKey)];
  });
}

export function keyFormats() {
  const algorithms = {
    rsa: { name: "RSA-PSS", hash: "SHA-384" },
    "P-256": { name: "ECDSA", namedCurve: "P-256" },
    "P-521": { name: "ECDSA", namedCurve: "P-521" },
    Ed25519: { name: "Ed25519" },
  };
  return each(Object.entries(algorithms), async ([name, algorithm]) => {
    const { privateKey, publicKey } = await importPair(name, algorithm, ["sign"], ["verify"]);
    const keys = { pkcs8: privateKey, spki: publicKey, ...(name !== "rsa" && { raw: publicKey }) };
    return each(Object.entries(keys), async ([format, key]) => {
      const bytes = await subtle.exportKey(format, key);
      const jwk = await subtle.exportKey(
        "jwk",
        await subtle.importKey(format, bytes, algorithm, true, key.usages),
      );
      // Only the newer releases of Node give an Ed25519 key an `alg`.
      return [hex(bytes), name === "Ed25519" ? { ...jwk, alg: undefined } : jwk];
    });
  });
}

export async function wrapping() {
  const key = await subtle.importKey("raw", counting(24), "AES-GCM", true, ["encrypt"]);
  return each([{ name: "AES-KW" }, { name: "AES-GCM", iv: counting(12) }], async (algorithm) => {
    const wrapper = await importSecret(algorithm, ["wrapKey", "unwrapKey"]);
    const wrappedJwk = await subtle.wrapKey("jwk", key, wrapper, algorithm);
    const copy = await subtle.unwrapKey("jwk", wrappedJwk, wrapper, algorithm, "AES-GCM", true, ["encrypt"]);
    return hex(await subtle.wrapKey("raw", copy, wrapper, algorithm));
  });
}

export async function generatedKeys() {
  const rsa = {
    name: "RSA-PSS",
    hash: "SHA-256",
    modulusLength: 1024,
    publicExponent: Uint8Array.of(1, 0, 1),
  };
  const { privateKey, publicKey } = await subtle.generateKey(rsa, false, ["sign", "verify"]);
  const pss = { name: "RSA-PSS", saltLength: 8 };
  const secrets = await each([1, 2], () =>
    subtle.generateKey({ name: "AES-GCM", length: 192 }, true, ["encrypt"]),
  );
  const [first, second] = await each(secrets, async (key) => hex(await subtle.exportKey("raw", key)));
  return {
    keys: [privateKey, publicKey, secrets[0]].map(describe),
    isValid: await subtle.verify(pss, publicKey, await subtle.sign(pss, privateKey, message), message),
    secrets: [first.length, first === second],
  };
}

export async function errors() {
  const gcm = { name: "AES-GCM", iv: counting(12) };
  const key = await importSecret(gcm, ["decrypt"]);
  const cbc = await importSecret("AES-CBC", ["decrypt"]);
  const ctr = await importSecret("AES-CTR", ["encrypt"]);
  const p256 = { name: "ECDSA", namedCurve: "P-256" };
  const jwk = fixture.keys["P-256"];
  const attempts = {
    unknownHash: subtle.digest("MD5", message),
    unknownCurve: subtle.generateKey({ name: "ECDSA", namedCurve: "P-1" }, true, ["sign"]),
    textAsData: subtle.digest("SHA-256", "text"),
    missingParameter: subtle.decrypt("AES-GCM", key, message),
    notAKey: subtle.decrypt(gcm, {}, message),
    missingUsage: subtle.encrypt(gcm, key, message),
    otherAlgorithm: subtle.decrypt(gcm, cbc, message),
    wrongUsage: importSecret(gcm, ["sign"]),
    noUsage: importSecret(gcm, []),
    wrongKeyLength: importSecret(gcm, ["encrypt"], 17),
    wrongCurve: subtle.importKey("jwk", fixture.keys["P-384"], p256, true, ["sign"]),
    wrongUse: subtle.importKey("jwk", { ...jwk, use: "enc" }, p256, true, ["sign"]),
    offTheCurve: subtle.importKey("jwk", { ...jwk, y: jwk.x }, p256, true, ["sign"]),
    notDer: subtle.importKey("spki", message, p256, true, ["verify"]),
    wrongTag: subtle.decrypt(gcm, key, counting(40)),
    wrongPadding: subtle.decrypt({ name: "AES-CBC", iv: counting(16) }, cbc, counting(32)),
    repeatedCounter: subtle.encrypt({ name: "AES-CTR", counter: counting(16), length: 1 }, ctr, counting(33)),
  };
  return each(Object.entries(attempts), async ([name, attempt]) => [name, await errorName(attempt)]);
}

export async function keysThatAreNotExtractable() {
  const key = await importSecret("AES-KW", ["wrapKey"]);
  return each([subtle.exportKey("raw", key), subtle.wrapKey("raw", key, key, "AES-KW")], errorName);
}
// Node 20 misspells this name.
keysThatAreNotExtractable.expected = ["InvalidAccessError", "InvalidAccessError"];

export function placeholdersAreRefused() {
  const placeholder = utf8("loom-secret.PAY_KEY.placeholder");
  const attempts = [
    subtle.importKey("raw", placeholder, { name: "HMAC", hash: "SHA-256" }, false, ["sign"]),
    subtle.importKey("raw", placeholder, "AES-GCM", false, ["encrypt"]),
    subtle.importKey("raw", placeholder, "PBKDF2", false, ["deriveKey"]),
  ];
  return each(attempts, (attempt) =>
    attempt.catch((error) => /PAY_KEY.*`plain-secrets`/.test(error.message)),
  );
}
placeholdersAreRefused.expected = [true, true, true];
