// Web Crypto. A script gets it, and the full interpreter, only if it mentions one of these names.

export { CryptoKey } from "../crypto/subtle/key.ts";
export { SubtleCrypto, subtle as "crypto.subtle" } from "../crypto/subtle/subtle.ts";

// Naming `crypto` puts it in the bundle. It must be there, to own the property `subtle`.
void crypto;
