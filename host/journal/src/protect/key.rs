//! Secret keys. All of the cryptography is AWS-LC's and BLAKE3's.

use aws_lc_rs::aead::{AES_256_GCM, Aad, NONCE_LEN, Nonce, RandomizedNonceKey};
use base64::{Engine, prelude::BASE64_STANDARD_NO_PAD as BASE64};
use zeroize::Zeroizing;

/// 256 random bits, from which a key to seal with and one to hash with derive.
pub struct Key {
    secret: Zeroizing<[u8; 32]>,
    cipher: RandomizedNonceKey,
    hashing: Zeroizing<[u8; 32]>,
}

impl Key {
    fn new(secret: [u8; 32]) -> Self {
        let derive = |purpose| Zeroizing::new(blake3::derive_key(purpose, &secret));
        let cipher =
            RandomizedNonceKey::new(&AES_256_GCM, &*derive("loom 1 seal")).expect("its length is right");
        Self { cipher, hashing: derive("loom 1 address"), secret: secret.into() }
    }

    /// A new one, from the system's randomness.
    pub fn generate() -> Self {
        let mut secret = [0; 32];
        aws_lc_rs::rand::fill(&mut secret).expect("the system has randomness");
        Self::new(secret)
    }

    /// Reads 64 hex digits.
    pub fn from_hex(text: &str) -> Option<Self> {
        blake3::Hash::from_hex(text).ok().map(|bytes| Self::new(bytes.into()))
    }

    /// The secret itself.
    pub fn to_hex(&self) -> Zeroizing<String> {
        blake3::Hash::from(*self.secret).to_string().into()
    }

    pub(super) fn secret(&self) -> &[u8] {
        &*self.secret
    }

    /// A hash that nobody without the key can work out.
    pub fn hash(&self, bytes: &[u8]) -> blake3::Hash {
        blake3::keyed_hash(&self.hashing, bytes)
    }

    /// Encrypts `bytes`, bound to `context`, and appends the tag and the nonce.
    pub fn seal(&self, context: &[u8], mut bytes: Vec<u8>) -> Vec<u8> {
        let nonce =
            self.cipher.seal_in_place_append_tag(Aad::from(context), &mut bytes).expect("it is under 64 GiB");
        bytes.extend(nonce.as_ref());
        bytes
    }

    /// The inverse, unless the key, the context or any byte differs.
    pub fn open(&self, context: &[u8], mut sealed: Vec<u8>) -> Option<Vec<u8>> {
        let (body, nonce) = sealed.split_last_chunk_mut::<NONCE_LEN>()?;
        let length = self.cipher.open_in_place(Nonce::from(&*nonce), Aad::from(context), body).ok()?.len();
        sealed.truncate(length);
        Some(sealed)
    }

    /// [`seal`](Self::seal), in base64.
    pub fn seal_text(&self, context: &str, text: &str) -> String {
        BASE64.encode(self.seal(context.as_bytes(), text.into()))
    }

    /// The inverse of that.
    pub fn open_text(&self, context: &str, sealed: &str) -> Option<String> {
        String::from_utf8(self.open(context.as_bytes(), BASE64.decode(sealed).ok()?)?).ok()
    }

    /// Seals another key.
    pub fn wrap(&self, context: &str, key: &Self) -> String {
        BASE64.encode(self.seal(context.as_bytes(), key.secret.to_vec()))
    }

    /// The inverse of that.
    pub fn unwrap(&self, context: &str, wrapped: &str) -> Option<Self> {
        let secret = Zeroizing::new(self.open(context.as_bytes(), BASE64.decode(wrapped).ok()?)?);
        secret[..].try_into().ok().map(Self::new)
    }
}
