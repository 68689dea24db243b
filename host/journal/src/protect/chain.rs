//! The hash chain over a log's stored events, and the signatures on its links.
//!
//! An event's link is the BLAKE3 hash of the previous link and of the event's fields as they are stored. So
//! the hash chain can be verified without a subject's key, and stays valid after that key is destroyed.

use aws_lc_rs::signature::{ED25519, Ed25519KeyPair, KeyPair, UnparsedPublicKey};
use serde::{Deserialize, Serialize};

use super::key::Key;
use crate::{
    event::{Proof, Record},
    values::{ExecutionId, Sequence},
};

const LINK_BYTES: usize = 32;
/// A signed proof holds this many bytes from the start of the public key, to identify the key.
const KEY_ID_BYTES: usize = 8;

/// The hash of an event and of all the events before it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Link(pub [u8; LINK_BYTES]);

/// An Ed25519 private key.
pub struct Signer(Ed25519KeyPair);

/// An Ed25519 public key, written as 64 hex digits.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct PublicKey([u8; 32]);

/// The first event of a log that fails verification.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
#[schemars(rename = "Broken")]
pub struct BrokenEvent {
    /// The event's position in the log.
    pub sequence: Sequence,
    /// What is wrong with the event. The text completes the sentence "The event …".
    pub reason: String,
}

impl Link {
    /// Returns the link that the first event of a log of `flow` follows.
    pub fn first(flow: &str) -> Self {
        Self(blake3::derive_key("loom 1 chain", flow.as_bytes()))
    }

    /// Returns the link of `record`, which is the event after this link.
    pub(super) fn next(self, record: &Record) -> Self {
        let Record { sequence, timestamp, event_type, metadata, payload, proof: _ } = record;
        // The two lengths fix the boundaries between the three texts.
        let numbers = [sequence.0, *timestamp, event_type.len() as u64, metadata.len() as u64];
        let mut hasher = blake3::Hasher::new();
        hasher.update(&self.0);
        hasher.update(numbers.map(u64::to_le_bytes).as_flattened());
        hasher.update(event_type.as_bytes());
        hasher.update(metadata.as_bytes());
        hasher.update(payload.as_bytes());
        Self(hasher.finalize().into())
    }

    fn message_to_sign(self) -> Vec<u8> {
        [b"loom 1 event ", &self.0[..]].concat()
    }
}

impl std::fmt::Display for Link {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        blake3::Hash::from(self.0).fmt(f)
    }
}

/// Builds the proof of the event whose link is `link`.
pub(super) fn prove(link: Link, signer: Option<&Signer>) -> Proof {
    let mut bytes = link.0.to_vec();
    if let Some(signer) = signer {
        bytes.extend(&signer.public_key().0[..KEY_ID_BYTES]);
        bytes.extend(signer.0.sign(&link.message_to_sign()).as_ref());
    }
    Proof(bytes)
}

impl Proof {
    /// Returns the link that the proof claims, without verifying it.
    pub fn link(&self) -> Link {
        Link(self.0.first_chunk().copied().unwrap_or_default())
    }
}

impl Signer {
    /// Derives the key pair from `seed`.
    pub fn new(seed: &Key) -> Self {
        Self(Ed25519KeyPair::from_seed_unchecked(seed.secret()).expect("the seed has 32 bytes"))
    }

    /// Returns the key that verifies this signer's signatures.
    pub fn public_key(&self) -> PublicKey {
        PublicKey(self.0.public_key().as_ref().try_into().expect("an Ed25519 public key has 32 bytes"))
    }
}

impl PublicKey {
    /// Parses 64 hex digits.
    pub fn from_hex(text: &str) -> Option<Self> {
        blake3::Hash::from_hex(text).ok().map(|bytes| Self(bytes.into()))
    }
}

impl std::fmt::Display for PublicKey {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        blake3::Hash::from(self.0).fmt(f)
    }
}

/// Verifies a log's hash chain and signatures, one event at a time.
pub struct Verifier<'a> {
    keys: &'a [PublicKey],
    /// The link of the last event that was verified.
    pub link: Link,
    /// The sequence that the next event must have.
    pub next: Sequence,
    /// How many events had a signature, whether or not a key was given to verify it.
    pub signed: u64,
    /// The latest claim among the verified events.
    owner: Option<OwnerClaim>,
}

/// An event that names the execution which owns the log, in [`Meta::log`](crate::Meta::log).
struct OwnerClaim {
    sequence: Sequence,
    id: ExecutionId,
}

impl<'a> Verifier<'a> {
    /// Creates a verifier for a log of `flow`.
    ///
    /// Unless `keys` is empty, every event must be signed by one of the keys. If unsigned events were
    /// accepted, an attacker could forge events, strip the signatures, and let the host sign later events on
    /// top of them.
    pub fn new(flow: &str, keys: &'a [PublicKey]) -> Self {
        Self { keys, link: Link::first(flow), next: Sequence(0), signed: 0, owner: None }
    }

    /// Verifies the log's next event.
    pub fn check(&mut self, record: &Record) -> Result<(), BrokenEvent> {
        if record.sequence != self.next {
            return Err(self.broken("is missing, or is out of order"));
        }
        let link = self.link.next(record);
        if link != record.proof.link() {
            return Err(self.broken(
                "does not follow from the events before it: it was edited, inserted or moved, or an event \
                 was deleted here",
            ));
        }
        let signed_part = record.proof.0[LINK_BYTES..].split_at_checked(KEY_ID_BYTES);
        if !self.keys.is_empty() {
            let (key_id, signature) = signed_part.ok_or_else(|| self.broken("is not signed"))?;
            self.check_signature(link, key_id, signature)?;
        }
        if let Ok(meta) = record.meta()
            && let Some(id) = meta.log
        {
            self.owner = Some(OwnerClaim { sequence: self.next, id });
        }
        self.link = link;
        self.next = self.next.next();
        self.signed += u64::from(signed_part.is_some());
        Ok(())
    }

    /// Checks that the verified events are the log of the execution `id`.
    pub fn check_owner(&self, id: &ExecutionId) -> Result<(), BrokenEvent> {
        match &self.owner {
            Some(owner) if owner.id == *id => Ok(()),
            Some(owner) => Err(BrokenEvent {
                sequence: owner.sequence,
                reason: format!("begins the log of {}", owner.id),
            }),
            None => Err(BrokenEvent { sequence: Sequence(0), reason: "is missing".into() }),
        }
    }

    fn check_signature(&self, link: Link, key_id: &[u8], signature: &[u8]) -> Result<(), BrokenEvent> {
        let Some(key) = self.keys.iter().find(|key| key.0.starts_with(key_id)) else {
            let hex: String = key_id.iter().map(|byte| format!("{byte:02x}")).collect();
            return Err(self.broken(&format!("is signed by a key that was not given, which begins {hex}")));
        };
        UnparsedPublicKey::new(&ED25519, key.0)
            .verify(&link.message_to_sign(), signature)
            .map_err(|_| self.broken("has a signature that does not fit it"))
    }

    fn broken(&self, reason: &str) -> BrokenEvent {
        BrokenEvent { sequence: self.next, reason: reason.into() }
    }
}
