// Everything that `node:crypto` exports.

import { crypto } from "../../globals/crypto.ts";
import { unsupported } from "../../node/internal/errors.ts";
import { subtle } from "../subtle/subtle.ts";

export { Cipheriv, createCipheriv, createDecipheriv, Decipheriv, getCiphers } from "./cipher.ts";
export { constants } from "./constants.ts";
export { hkdf, hkdfSync, pbkdf2, pbkdf2Sync, scrypt, scryptSync } from "./derive.ts";
export * from "./generate.ts";
export { createHash, createHmac, getHashes, Hash, hash, Hmac, timingSafeEqual } from "./hash.ts";
export { createPrivateKey, createPublicKey, createSecretKey, KeyObject } from "./key-object.ts";
export * from "./random.ts";
export { randomBytes as pseudoRandomBytes } from "./random.ts";
export * from "./sign.ts";
export { crypto as webcrypto, subtle };

export const getRandomValues = crypto.getRandomValues.bind(crypto);
export const randomUUID = crypto.randomUUID.bind(crypto);

export function getFips(): number {
  return 0;
}

function missing(name: string, remedy = "use a pure-JS package"): (...values: unknown[]) => never {
  return unsupported(`crypto.${name}`, remedy);
}

export const Certificate = missing("Certificate");
export const X509Certificate = missing("X509Certificate");
export const checkPrime = missing("checkPrime");
export const checkPrimeSync = missing("checkPrimeSync");
export const generatePrime = missing("generatePrime");
export const generatePrimeSync = missing("generatePrimeSync");
export const DiffieHellman = missing("DiffieHellman", "use createECDH");
export const DiffieHellmanGroup = missing("DiffieHellmanGroup", "use createECDH");
export const createDiffieHellman = missing("createDiffieHellman", "use createECDH");
export const createDiffieHellmanGroup = missing("createDiffieHellmanGroup", "use createECDH");
export const getDiffieHellman = missing("getDiffieHellman", "use createECDH");
export const createCipher = missing("createCipher", "use createCipheriv");
export const createDecipher = missing("createDecipher", "use createDecipheriv");
export const getCipherInfo = missing("getCipherInfo", "use getCiphers");
export const privateEncrypt = missing("privateEncrypt", "use sign");
export const publicDecrypt = missing("publicDecrypt", "use verify");
export const secureHeapUsed = missing("secureHeapUsed", "Loom does not use OpenSSL");
export const setEngine = missing("setEngine", "Loom does not use OpenSSL");
export const setFips = missing("setFips", "Loom does not use OpenSSL");
