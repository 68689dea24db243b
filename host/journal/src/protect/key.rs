//! Secret keys, and the encryption and hashing that use them.

use aws_lc_rs::aead::{AES_256_GCM, Aad, LessSafeKey, NONCE_LEN, Nonce, RandomizedNonceKey, UnboundKey};
use base64::{Engine, prelude::BASE64_STANDARD_NO_PAD as BASE64};
use zeroize::Zeroizing;

/// A secret of 256 random bits, with the encryption key and the hashing key that are derived from it.
pub struct Key {
    secret: Zeroizing<[u8; 32]>,
    cipher: RandomizedNonceKey,
    hash_key: Zeroizing<[u8; 32]>,
}

/// The purpose for which the encryption key is derived from the secret.
const SEAL: &str = "loom 1 seal";

impl Key {
    fn new(secret: [u8; 32]) -> Self {
        let derive = |purpose| Zeroizing::new(blake3::derive_key(purpose, &secret));
        let cipher = RandomizedNonceKey::new(&AES_256_GCM, &*derive(SEAL)).expect("the key has 32 bytes");
        Self { cipher, hash_key: derive("loom 1 address"), secret: secret.into() }
    }

    /// Generates a key from the system's random number generator.
    pub fn generate() -> Self {
        let mut secret = [0; 32];
        aws_lc_rs::rand::fill(&mut secret).expect("the system has randomness");
        Self::new(secret)
    }

    /// Parses 64 hex digits.
    pub fn from_hex(text: &str) -> Option<Self> {
        blake3::Hash::from_hex(text).ok().map(|bytes| Self::new(bytes.into()))
    }

    /// Returns the secret as 64 hex digits.
    pub fn to_hex(&self) -> Zeroizing<String> {
        blake3::Hash::from(*self.secret).to_string().into()
    }

    pub(super) fn secret(&self) -> &[u8] {
        &*self.secret
    }

    /// Returns a keyed hash, which cannot be computed without the key.
    pub fn hash(&self, bytes: &[u8]) -> blake3::Hash {
        blake3::keyed_hash(&self.hash_key, bytes)
    }

    /// Encrypts `bytes` with `context` as associated data, and appends the authentication tag and the nonce.
    pub fn seal(&self, context: &[u8], mut bytes: Vec<u8>) -> Vec<u8> {
        let nonce = self
            .cipher
            .seal_in_place_append_tag(Aad::from(context), &mut bytes)
            .expect("the input is under 64 GiB");
        bytes.extend(nonce.as_ref());
        bytes
    }

    /// The inverse of [`seal`](Self::seal). Returns `None` if the key, the context or any byte differs.
    pub fn open(&self, context: &[u8], mut sealed: Vec<u8>) -> Option<Vec<u8>> {
        let (body, nonce) = sealed.split_last_chunk_mut::<NONCE_LEN>()?;
        let length = self.cipher.open_in_place(Nonce::from(&*nonce), Aad::from(context), body).ok()?.len();
        sealed.truncate(length);
        Some(sealed)
    }

    /// Like [`seal`](Self::seal), but takes text and returns base64.
    pub fn seal_text(&self, context: &str, text: &str) -> String {
        BASE64.encode(self.seal(context.as_bytes(), text.into()))
    }

    /// Like [`seal_text`](Self::seal_text), but the same context and text always give the same result.
    ///
    /// The nonce is a keyed hash of both, so two different messages do not share a nonce.
    pub fn seal_text_repeatably(&self, context: &str, text: &str) -> String {
        let derive = |purpose| Zeroizing::new(blake3::derive_key(purpose, &*self.secret));
        let mut nonce = [0; NONCE_LEN];
        blake3::Hasher::new_keyed(&derive("loom 1 nonce"))
            .update(blake3::hash(context.as_bytes()).as_bytes())
            .update(text.as_bytes())
            .finalize_xof()
            .fill(&mut nonce);
        let key = UnboundKey::new(&AES_256_GCM, &*derive(SEAL)).expect("the key has 32 bytes");
        let mut bytes = Vec::from(text);
        LessSafeKey::new(key)
            .seal_in_place_append_tag(Nonce::from(&nonce), Aad::from(context), &mut bytes)
            .expect("the input is under 64 GiB");
        bytes.extend(nonce);
        BASE64.encode(bytes)
    }

    /// The inverse of [`seal_text`](Self::seal_text).
    pub fn open_text(&self, context: &str, sealed: &str) -> Option<String> {
        let sealed = BASE64.decode(sealed).ok()?;
        String::from_utf8(self.open(context.as_bytes(), sealed)?).ok()
    }

    /// Encrypts another key with this key, and returns base64.
    pub fn wrap(&self, context: &str, key: &Self) -> String {
        BASE64.encode(self.seal(context.as_bytes(), key.secret.to_vec()))
    }

    /// The inverse of [`wrap`](Self::wrap).
    pub fn unwrap(&self, context: &str, wrapped: &str) -> Option<Self> {
        let wrapped = BASE64.decode(wrapped).ok()?;
        let secret = Zeroizing::new(self.open(context.as_bytes(), wrapped)?);
        secret[..].try_into().ok().map(Self::new)
    }
}

/// Seals `bytes` if there is a key, and otherwise returns them unchanged.
pub(crate) fn seal_if_keyed(key: Option<&Key>, context: &[u8], bytes: Vec<u8>) -> Vec<u8> {
    match key {
        Some(key) => key.seal(context, bytes),
        None => bytes,
    }
}

/// The inverse of [`seal_if_keyed`].
pub(crate) fn open_if_keyed(key: Option<&Key>, context: &[u8], bytes: Vec<u8>) -> Option<Vec<u8>> {
    match key {
        Some(key) => key.open(context, bytes),
        None => Some(bytes),
    }
}
