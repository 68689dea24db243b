// `node:crypto`.

import crypto, { createHash, createHmac, createPrivateKey, createPublicKey } from "node:crypto";
import { Readable } from "node:stream";
import { pipeline } from "node:stream/promises";
import { promisify } from "node:util";
import fixture from "./crypto-keys.json" with { type: "json" };

const HASHES = ["md5", "sha1", "sha224", "SHA256", "RSA-SHA384", "sha-512", "sha512-256"];
const { RSA_PKCS1_PSS_PADDING, RSA_PSS_SALTLEN_DIGEST } = crypto.constants;

const counting = (length) => Buffer.from(Array.from({ length }, (_, index) => index));
const privateKey = (name) => createPrivateKey({ key: fixture.keys[name], format: "jwk" });
const message = Buffer.from("message");

function thrown(action) {
  try {
    action();
  } catch (error) {
    return error;
  }
  throw new Error(`nothing was thrown by ${action}`);
}

export function hashes() {
  return HASHES.map((name) => {
    const hash = createHash(name).update("é").update("00ff", "hex");
    const copy = hash.copy().update(new Uint16Array([1, 2]));
    const hmacs = ["", "key", crypto.createSecretKey(counting(200))].map((key) =>
      createHmac(name, key).update("a").update(message).digest("base64url"),
    );
    return [hash.digest("hex"), copy.digest(), crypto.hash(name, "text"), hmacs];
  });
}

export async function streams() {
  const hash = createHash("sha256");
  const cipher = crypto.createCipheriv("aes-128-cbc", counting(16), counting(16));
  await pipeline(Readable.from([counting(20), counting(5)]), cipher, hash);
  const hmac = createHmac("sha1", "key").setEncoding("hex");
  hmac.end("text");
  const signer = crypto.createSign("sha256");
  signer.write("mess");
  signer.end("age");
  return [hash.digest("hex"), hmac.read(), signer.sign(privateKey("rsa"), "hex")];
}

export async function randomValues() {
  const words = crypto.randomFillSync(new Uint32Array(12), 4, 4);
  const dice = new Set(Array.from({ length: 200 }, () => crypto.randomInt(-1, 2)));
  const bytes = await promisify(crypto.randomBytes)(16);
  return {
    filled: [0, 4, 8].map((start) => words.subarray(start, start + 4).some(Boolean)),
    filledLater: (await promisify(crypto.randomFill)(Buffer.alloc(16))).some(Boolean),
    dice: [...dice].toSorted(),
    belowOne: await promisify(crypto.randomInt)(1),
    bytes: [bytes.length, bytes.equals(crypto.randomBytes(16)), crypto.randomBytes(70000).length],
    web: [
      crypto.randomUUID().length,
      crypto.webcrypto === globalThis.crypto,
      crypto.webcrypto.subtle === crypto.subtle,
    ],
  };
}

export async function derivation() {
  return [
    crypto.pbkdf2Sync("password", "salt", 10, 70, "sha256"),
    await promisify(crypto.pbkdf2)("password", message, 2, 8, "md5"),
    Buffer.from(crypto.hkdfSync("sha512", "secret", "", "info", 70)),
    crypto.scryptSync("password", "salt", 70, { N: 16, r: 2, p: 3 }),
    await promisify(crypto.scrypt)("password", "salt", 8, { cost: 4 }),
  ].map((key) => key.toString("hex"));
}

export function ciphers() {
  const text = "Grüße, 世界! ".repeat(4);
  return ["aes-128-cbc", "aes-192-ctr", "aes-256-gcm"].map((name) => {
    const isGcm = name.endsWith("gcm");
    const start = (create) => {
      const cipher = create(name, counting(name.split("-")[1] / 8), Buffer.alloc(16, 255));
      return isGcm ? cipher.setAAD(message).setAAD(counting(20)) : cipher;
    };
    const cipher = start(crypto.createCipheriv);
    const pieces = text.match(/.{1,7}/g).map((piece) => cipher.update(piece, "utf8", "base64"));
    pieces.push(cipher.final("base64"));
    const tag = isGcm && cipher.getAuthTag();

    const decipher = start(crypto.createDecipheriv);
    if (tag) decipher.setAuthTag(tag);
    const bytes = [...Buffer.from(pieces.join(""), "base64")];
    const plaintext = bytes.map((byte) => decipher.update(Buffer.of(byte), undefined, "utf8"));
    return [pieces, tag, plaintext, decipher.final("utf8")];
  });
}

export function unpaddedCbc() {
  const decipher = crypto.createDecipheriv("aes256", counting(32), counting(16)).setAutoPadding(false);
  return [decipher.update(counting(32)), decipher.final()];
}

export function keyObjects() {
  const extraFormats = { rsa: { private: ["pkcs1"], public: ["pkcs1"] }, ec: { private: ["sec1"] } };
  return Object.keys(fixture.keys).flatMap((name) =>
    [privateKey(name), createPublicKey(privateKey(name))].map((key) => {
      const create = key.type === "private" ? createPrivateKey : createPublicKey;
      const types = [
        key.type === "private" ? "pkcs8" : "spki",
        ...(extraFormats[key.asymmetricKeyType]?.[key.type] ?? []),
      ];
      const exports = types.map((type) => {
        const pem = key.export({ type, format: "pem" });
        const der = key.export({ type, format: "der" });
        return [pem, create(pem).equals(key), create({ key: der, type, format: "der" }).equals(key)];
      });
      const details = Object.entries(key.asymmetricKeyDetails).map(String);
      return [
        key instanceof crypto.KeyObject,
        key.asymmetricKeyType,
        details,
        key.export({ format: "jwk" }),
        exports,
      ];
    }),
  );
}

export async function otherSourcesOfKeys() {
  const cryptoKey = await crypto.subtle.importKey("raw", counting(16), "AES-GCM", true, ["encrypt"]);
  const secret = crypto.KeyObject.from(cryptoKey);
  return {
    certificate: createPublicKey(fixture.certificate).export({ format: "jwk" }),
    secret: [
      secret.type,
      secret.symmetricKeySize,
      secret.export(),
      secret.equals(crypto.createSecretKey("other")),
    ],
  };
}

export async function signatures() {
  const rsa = privateKey("rsa");
  const pem = rsa.export({ type: "pkcs1", format: "pem" });
  const pss = { key: pem, padding: RSA_PKCS1_PSS_PADDING };
  const digestSalt = { ...pss, saltLength: RSA_PSS_SALTLEN_DIGEST };
  const longSalt = crypto.sign("sha256", message, pss);
  const verify = (key, signature) =>
    crypto.createVerify("RSA-SHA256").update(message).verify(key, signature, "base64");
  return {
    rsa: crypto.createSign("RSA-SHA1").update("message").sign(pem, "base64"),
    pss: [pss, digestSalt].map((key) => [verify(key, fixture.signatures.pss), verify(key, longSalt)]),
    ed25519: await promisify(crypto.sign)(null, message, privateKey("Ed25519")),
    ecdsa: Object.entries(fixture.derSignatures).map(([curve, fromNode]) => {
      const key = privateKey(curve);
      const raw = { key, dsaEncoding: "ieee-p1363" };
      const candidates = [Buffer.from(fromNode, "base64"), crypto.sign("sha512", message, key), message];
      const results = candidates.map((signature) => crypto.verify("sha512", message, key, signature));
      return [results, verify(raw, fixture.signatures[curve]), crypto.sign("sha1", message, raw).length];
    }),
  };
}

export function rsaEncryption() {
  const key = privateKey("rsa");
  const labelled = { key, oaepHash: "sha256", oaepLabel: Buffer.from("label") };
  return [
    crypto.privateDecrypt(labelled, Buffer.from(fixture.oaep, "base64")),
    crypto.privateDecrypt({ key, oaepHash: "sha1" }, crypto.publicEncrypt(createPublicKey(key), message)),
    crypto.publicEncrypt({ key, padding: crypto.constants.RSA_PKCS1_PADDING }, message).length,
  ];
}

export async function generationAndAgreement() {
  const publicKeyEncoding = { type: "spki", format: "pem" };
  const ec = await promisify(crypto.generateKeyPair)("ec", { namedCurve: "secp384r1", publicKeyEncoding });
  const fresh = crypto.generateKeyPairSync("x25519");
  const known = privateKey("X25519");
  const shared = crypto.diffieHellman({ privateKey: known, publicKey: fresh.publicKey });
  const ecdh = crypto.createECDH("prime256v1");
  ecdh.setPrivateKey(fixture.keys["P-256"].d, "base64url");
  const point = ecdh.getPublicKey("hex", "compressed");
  return [
    crypto.verify("sha384", message, ec.publicKey, crypto.sign("sha384", message, ec.privateKey)),
    shared.equals(crypto.diffieHellman({ privateKey: fresh.privateKey, publicKey: createPublicKey(known) })),
    [point, ecdh.computeSecret(point, "hex", "hex"), ecdh.generateKeys().length],
    crypto.generateKeySync("aes", { length: 192 }).symmetricKeySize,
  ];
}

export function errors() {
  const finished = createHash("md5");
  finished.digest();
  const gcm = () => crypto.createDecipheriv("aes-128-gcm", counting(16), counting(12));
  const coded = [
    () => finished.update("more"),
    () => createHash("md5").update(1),
    () => createHmac("sha256", undefined),
    () => createHmac("sha256", privateKey("P-256")),
    () => crypto.timingSafeEqual(counting(2), counting(3)),
    () => crypto.randomInt(3, 3),
    () => crypto.randomFillSync(counting(4), 2, 3),
    () => crypto.pbkdf2("password", "salt", 0, 8, "sha1", () => {}),
    () => crypto.scryptSync("password", "salt", 8, { N: 2 ** 20 }),
    () => crypto.createCipheriv("aes-256-cbc", counting(16), counting(16)),
    () => crypto.createCipheriv("aes-128-cbc", counting(16), counting(12)),
    () => crypto.createCipheriv("rot13", counting(16), counting(16)),
    () => gcm().setAuthTag(counting(5)),
    () => crypto.sign("sha256", message, createPublicKey(privateKey("rsa"))),
  ];
  return {
    codes: coded.map((action) => thrown(action).code),
    forged: [() => gcm().final(), () => gcm().setAuthTag(counting(16)).final()].map(
      (action) => thrown(action).name,
    ),
    notKeys: ["secret", fixture.certificate].map((text) => thrown(() => createPrivateKey(text)).name),
    equal: [counting(2), Buffer.of(0, 2)].map((bytes) => crypto.timingSafeEqual(counting(2), bytes)),
  };
}

export function missingFeaturesSayWhy() {
  const encrypted = { type: "pkcs8", format: "pem", cipher: "aes-128-cbc", passphrase: "phrase" };
  const actions = [
    () => new crypto.X509Certificate(fixture.certificate),
    () => crypto.generateKeyPairSync("ec", { namedCurve: "secp256k1" }),
    () => privateKey("P-256").export(encrypted),
  ];
  return actions.map((action) => thrown(action).message.split(" is not available")[0]);
}
missingFeaturesSayWhy.expected = ["crypto.X509Certificate", "The curve secp256k1", "A key with a passphrase"];

export function placeholdersAreRefused() {
  const placeholder = "loom-secret.KEY.placeholder";
  const actions = [
    () => createHmac("sha256", `AWS4${placeholder}`),
    () => createHmac("sha256", crypto.createSecretKey(placeholder, "base64")),
    () => crypto.createCipheriv("aes-256-gcm", placeholder, counting(12)),
    () => crypto.scryptSync(placeholder, "salt", 32),
    () => crypto.sign("sha256", message, placeholder),
  ];
  return actions.map((action) => thrown(action).message.includes("`plain-secrets`"));
}
placeholdersAreRefused.expected = [true, true, true, true, true];

export function anOddNumberOfHexDigitsIsRefused() {
  const block = Buffer.alloc(16);
  return [crypto.createHash("sha256"), crypto.createCipheriv("aes-128-ctr", block, block)].map((it) => {
    try {
      return typeof it.update("abc", "hex");
    } catch (error) {
      return error.code;
    }
  });
}
