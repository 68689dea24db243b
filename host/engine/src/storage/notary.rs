//! Credentials that carry their own claims, so that the store keeps no row for them.

use loom_journal::{Digest, Json, Key};
use serde::{Serialize, de::DeserializeOwned};

/// Issues and checks credentials. Each `purpose` is a separate kind, and no credential passes as another kind.
pub struct Notary<'a> {
    key: &'a Key,
}

impl<'a> Notary<'a> {
    pub(super) fn new(key: &'a Key) -> Self {
        Self { key }
    }

    /// Returns text that is safe in a URL and in a header. Its holder can neither read nor change `claims`.
    /// The same claims always give the same text.
    pub fn issue(&self, purpose: &str, claims: &impl Serialize) -> String {
        self.key.seal_text_repeatably(purpose, Json::of(claims).text()).replace('+', "-").replace('/', "_")
    }

    /// Returns the claims in `text`, if [`issue`](Self::issue) made it for the same purpose.
    pub fn check<T: DeserializeOwned>(&self, purpose: &str, text: &str) -> Option<T> {
        if text.contains(['+', '/']) {
            return None;
        }
        let claims = self.key.open_text(purpose, &text.replace('-', "+").replace('_', "/"))?;
        serde_json::from_str(&claims).ok()
    }

    /// Returns a digest of `bytes` that only this store's nodes can compute.
    pub fn digest(&self, purpose: &str, bytes: &[u8]) -> Digest {
        Digest::of(&[purpose.as_bytes(), self.key.hash(bytes).as_bytes()])
    }
}
