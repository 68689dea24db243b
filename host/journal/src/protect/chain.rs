//! The hash chain over a log's stored events, and the signatures on it.
//!
//! An event's link is the BLAKE3 of the link before it and of every field as it is stored. So the
//! chain can be checked with no subject's key, and holds after that key is gone.

use aws_lc_rs::signature::{ED25519, Ed25519KeyPair, KeyPair, UnparsedPublicKey};
use base64::{Engine, prelude::BASE64_STANDARD};
use serde::{Deserialize, Serialize};

use super::Key;
use crate::{ExecutionId, Record, Sequence};

/// How much of a public key a signature carries, to say which made it.
const KEY_ID: usize = 8;

/// Names an event, with all that came before it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Link(pub [u8; 32]);

/// An event's link and then, if it is signed, the start of the public key and the signature.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(into = "String", try_from = "String")]
#[schemars(with = "String")]
pub struct Proof(pub Vec<u8>);

/// An Ed25519 private key.
pub struct Signer(Ed25519KeyPair);

/// An Ed25519 public key, written as 64 hex digits.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct PublicKey([u8; 32]);

/// The first event that is not as it was written.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
pub struct Broken {
    /// Which.
    pub sequence: Sequence,
    /// What is wrong with it. It finishes the sentence "The event …".
    pub reason: String,
}

impl Link {
    /// What sequence 0 follows.
    pub fn first(flow: &str) -> Self {
        Self(blake3::derive_key("loom 1 chain", flow.as_bytes()))
    }

    fn next(self, record: &Record) -> Self {
        let texts = [&*record.event_type, &record.metadata, &record.payload];
        let numbers = [record.sequence.0, record.timestamp, texts[0].len() as u64, texts[1].len() as u64];
        let mut hasher = blake3::Hasher::new();
        hasher.update(&self.0).update(numbers.map(u64::to_le_bytes).as_flattened());
        texts.iter().for_each(|text| _ = hasher.update(text.as_bytes()));
        Self(hasher.finalize().into())
    }

    /// What is signed.
    fn statement(self) -> Vec<u8> {
        [b"loom 1 event ", &self.0[..]].concat()
    }
}

impl std::fmt::Display for Link {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        blake3::Hash::from(self.0).fmt(f)
    }
}

impl Proof {
    pub(super) fn of(record: &Record, last: Link, signer: Option<&Signer>) -> (Link, Self) {
        let link = last.next(record);
        let mut bytes = link.0.to_vec();
        if let Some(signer) = signer {
            bytes.extend(&signer.public_key().0[..KEY_ID]);
            bytes.extend(signer.0.sign(&link.statement()).as_ref());
        }
        (link, Self(bytes))
    }

    /// The link that it claims.
    pub fn link(&self) -> Link {
        Link(self.0.first_chunk().copied().unwrap_or_default())
    }
}

impl From<Proof> for String {
    fn from(proof: Proof) -> Self {
        BASE64_STANDARD.encode(proof.0)
    }
}

impl TryFrom<String> for Proof {
    type Error = base64::DecodeError;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        BASE64_STANDARD.decode(text).map(Self)
    }
}

impl Signer {
    /// The pair that has this seed.
    pub fn new(seed: &Key) -> Self {
        Self(Ed25519KeyPair::from_seed_unchecked(seed.secret()).expect("its length is right"))
    }

    /// What checks its signatures.
    pub fn public_key(&self) -> PublicKey {
        PublicKey(self.0.public_key().as_ref().try_into().expect("its length is fixed"))
    }
}

impl PublicKey {
    /// Reads 64 hex digits.
    pub fn from_hex(text: &str) -> Option<Self> {
        blake3::Hash::from_hex(text).ok().map(|bytes| Self(bytes.into()))
    }
}

impl std::fmt::Display for PublicKey {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        blake3::Hash::from(self.0).fmt(f)
    }
}

/// Checks a log, an event at a time.
pub struct Verifier<'a> {
    keys: &'a [PublicKey],
    /// The last event's.
    pub link: Link,
    /// The event that is to come.
    pub next: Sequence,
    /// How many had a signature, checked or not.
    pub signed: u64,
    /// The last event that says whose log it is, and what it says.
    owner: Option<(Sequence, ExecutionId)>,
}

impl<'a> Verifier<'a> {
    /// With any `keys`, every event must be signed by one of them. Otherwise whoever could strip
    /// the signatures could have the host sign on top of a forgery.
    pub fn new(flow: &str, keys: &'a [PublicKey]) -> Self {
        Self { keys, link: Link::first(flow), next: Sequence(0), signed: 0, owner: None }
    }

    /// Checks the next event.
    pub fn check(&mut self, record: &Record) -> Result<(), Broken> {
        let broken = |reason: &str| Err(Broken { sequence: self.next, reason: reason.into() });
        let link = self.link.next(record);
        if record.sequence != self.next {
            return broken("is missing, or out of its place");
        } else if link != record.proof.link() {
            return broken(
                "does not follow from those before it: it was edited, inserted or moved, or one was dropped here",
            );
        }
        let signature = record.proof.0[32..].split_at_checked(KEY_ID);
        match signature
            .map(|(id, signature)| (self.keys.iter().find(|key| key.0.starts_with(id)), id, signature))
        {
            _ if self.keys.is_empty() => {}
            None => return broken("is not signed"),
            Some((None, id, _)) => {
                let id: String = id.iter().map(|byte| format!("{byte:02x}")).collect();
                return broken(&format!("is signed by a key that was not given, which begins {id}"));
            }
            Some((Some(key), _, signature)) => {
                if UnparsedPublicKey::new(&ED25519, key.0).verify(&link.statement(), signature).is_err() {
                    return broken("has a signature that does not fit it");
                }
            }
        }
        if let Some(id) = record.meta().ok().and_then(|meta| meta.log) {
            self.owner = Some((self.next, id));
        }
        (self.link, self.next, self.signed) =
            (link, self.next.next(), self.signed + u64::from(signature.is_some()));
        Ok(())
    }

    /// Checks that those events were the log of `id`.
    pub fn check_owner(&self, id: &ExecutionId) -> Result<(), Broken> {
        match &self.owner {
            Some((_, owner)) if owner == id => Ok(()),
            Some((sequence, owner)) => {
                Err(Broken { sequence: *sequence, reason: format!("begins the log of {owner}") })
            }
            None => Err(Broken { sequence: Sequence(0), reason: "is missing".into() }),
        }
    }
}
