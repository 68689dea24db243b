// The native functions in `sandbox/src/script/crypto`. Only the full interpreter has them.
// Each throws a plain `Error` if it fails, or if a key or password holds a secret's placeholder.

type Bytes = Uint8Array<ArrayBuffer>;
type HashName = "MD5" | "SHA-1" | "SHA-224" | "SHA-256" | "SHA-384" | "SHA-512" | "SHA-512/256";
type KeyKind = "RSA" | "P-256" | "P-384" | "P-521" | "Ed25519" | "X25519";
type DerFormat = "spki" | "pkcs8" | "pkcs1" | "sec1";

/** A digest or an HMAC in progress. */
interface HashState {
  readonly isHashState: unique symbol;
}

/**
 * A public key, or a private key with its public key. The parts of an RSA key are PKCS #1 DER. The parts of
 * other keys are raw, and a point is uncompressed.
 */
interface AsymmetricKey {
  kind: KeyKind;
  public: Bytes;
  private?: Bytes;
}

interface SignatureScheme {
  /** Ed25519 has no hash. */
  hash?: HashName;
  isPss?: boolean;
  /** Without a length, a signature gets the longest salt that fits, and verification accepts any salt. */
  saltLength?: number;
}

interface NativeCrypto {
  refusePlaceholder(secret: Uint8Array): void;

  /** Starts a digest, or an HMAC if there is a key. */
  startHash(hash: HashName, key: Uint8Array | undefined): HashState;
  updateHash(state: HashState, data: Uint8Array): void;
  copyHash(state: HashState): HashState;
  finishHash(state: HashState): Bytes;
  pbkdf2(hash: HashName, password: Uint8Array, salt: Uint8Array, iterations: number, length: number): Bytes;
  hkdf(hash: HashName, secret: Uint8Array, salt: Uint8Array, info: Uint8Array, length: number): Bytes;
  scrypt(password: Uint8Array, salt: Uint8Array, logN: number, r: number, p: number, length: number): Bytes;

  /** `data` starts `offset` bytes into its message. Only the last `counterBits` of the counter count. */
  aesCtr(key: Uint8Array, counter: Uint8Array, counterBits: number, offset: number, data: Uint8Array): Bytes;
  /** Takes whole blocks, and does not pad. */
  aesCbc(key: Uint8Array, iv: Uint8Array, isEncrypting: boolean, data: Uint8Array): Bytes;
  aesKw(key: Uint8Array, isWrapping: boolean, data: Uint8Array): Bytes;
  /** Returns the GHASH of both inputs and their lengths, under the hash key that GCM derives from `key`. */
  ghash(key: Uint8Array, additionalData: Uint8Array, data: Uint8Array): Bytes;

  /** Only RSA reads `modulusBits` and `exponent`. */
  generateKey(kind: KeyKind, modulusBits: number, exponent: number): AsymmetricKey;
  /** Checks the parts that are given, and computes the public part from the private part. */
  makeKey(
    kind: KeyKind,
    publicPart: Uint8Array | undefined,
    privatePart: Uint8Array | undefined,
  ): AsymmetricKey;
  decodeKey(format: DerFormat | "x509", der: Uint8Array): AsymmetricKey;
  encodeKey(format: DerFormat, key: AsymmetricKey): Bytes;
  /** `input` is a digest, except that Ed25519 takes the whole message. ECDSA gives `r` and `s`, not DER. */
  sign(key: AsymmetricKey, scheme: SignatureScheme, input: Uint8Array): Bytes;
  verify(key: AsymmetricKey, scheme: SignatureScheme, input: Uint8Array, signature: Uint8Array): boolean;
  signatureToDer(signature: Uint8Array): Bytes;
  /** Returns `undefined` if the signature is malformed. */
  signatureFromDer(der: Uint8Array, numberBytes: number): Bytes | undefined;
  agree(own: AsymmetricKey, other: AsymmetricKey): Bytes;

  /** Takes `n` and `e`, which `d` may follow, which `p` and `q` may follow. */
  rsaFromNumbers(numbers: Uint8Array[]): AsymmetricKey;
  /** Returns `n` and `e`. For a private key, `d`, `p`, `q`, `dp`, `dq` and `qi` follow. */
  rsaToNumbers(key: AsymmetricKey): Bytes[];
  /** Pads with OAEP, or as PKCS #1 v1.5 does if there is no hash. */
  rsaEncrypt(key: AsymmetricKey, hash: HashName | undefined, label: Uint8Array, data: Uint8Array): Bytes;
  rsaDecrypt(key: AsymmetricKey, hash: HashName, label: Uint8Array, data: Uint8Array): Bytes;
}

interface Native {
  crypto: NativeCrypto;
}
