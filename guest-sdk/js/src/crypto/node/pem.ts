// Reads and writes keys as PEM.

import { codedError, unsupportedError } from "../../node/internal/errors.ts";

const LABELS: { label: string; format: DerFormat | "x509"; type: KeyType }[] = [
  { label: "PRIVATE KEY", format: "pkcs8", type: "private" },
  { label: "RSA PRIVATE KEY", format: "pkcs1", type: "private" },
  { label: "EC PRIVATE KEY", format: "sec1", type: "private" },
  { label: "PUBLIC KEY", format: "spki", type: "public" },
  { label: "RSA PUBLIC KEY", format: "pkcs1", type: "public" },
  { label: "CERTIFICATE", format: "x509", type: "public" },
];

export function encryptedKeyError(): Error {
  return unsupportedError("A key with a passphrase", "decrypt the key first, with `openssl pkey`");
}

/** Reads the first block that holds a key of this type. A private key also holds its public key. */
export function fromPem(text: string, type: KeyType): AsymmetricKey {
  for (const block of text.split("-----BEGIN ").slice(1)) {
    const [label, body = ""] = block.split("-----", 2);
    if (label === "ENCRYPTED PRIVATE KEY" || body.includes("Proc-Type:")) throw encryptedKeyError();
    const entry = LABELS.find((candidate) => candidate.label === label);
    if (!entry || (type === "private" && entry.type !== type)) continue;
    if (body.includes("\\n")) throw new Error("the PEM text has `\\n` where it should have line breaks");
    return __loom.crypto.decodeKey(entry.format, Uint8Array.fromBase64(body));
  }
  throw codedError(Error, "ERR_OSSL_UNSUPPORTED", `the text holds no ${type} key in PEM`);
}

/** Returns `undefined` if a key of this type cannot have this format. */
export function labelOf(format: unknown, type: KeyType): string | undefined {
  return LABELS.find((entry) => entry.format === format && entry.type === type && format !== "x509")?.label;
}

export function toPem(label: string, der: Uint8Array): string {
  const lines = der.toBase64().replace(/.{1,64}/g, "$&\n");
  return `-----BEGIN ${label}-----\n${lines}-----END ${label}-----\n`;
}
