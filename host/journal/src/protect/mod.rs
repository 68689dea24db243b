//! From an event to what is stored, and back: chunked if it is large, sealed if its execution has
//! a subject, and linked to the event before.
//!
//! A stored payload is one of these. JSON never begins with `~`.
//!
//! - The JSON itself.
//! - `~c`, and the addresses of its [chunks](Reference).
//! - `~s`, either of those sealed, a space, and the payload's [shape](Body::shape) in the clear.

mod chain;
mod chunks;
mod key;
mod mask;
mod shape;

use std::{collections::HashSet, sync::Arc};

pub use chain::{Broken, Link, Proof, PublicKey, Signer, Verifier};
pub use chunks::{Address, Chunk, Reference};
pub use key::Key;
pub use mask::MASKED;
pub use shape::ERASED;

use crate::{Body, Damaged, Event, Record};

const SEALED: &str = "~s";

/// Writes one log's events in their stored form.
pub struct Scribe {
    key: Option<Arc<Key>>,
    signer: Option<Arc<Signer>>,
    last: Link,
    /// Chunks that the log has already.
    written: HashSet<Address>,
}

impl Scribe {
    /// Goes on after the event whose link is `last`.
    pub fn new(last: Link, key: Option<Arc<Key>>, signer: Option<Arc<Signer>>) -> Self {
        Self { key, signer, last, written: HashSet::new() }
    }

    /// One with the same keys, for a log that begins after `last`.
    pub fn after(&self, last: Link) -> Self {
        Self::new(last, self.key.clone(), self.signer.clone())
    }

    /// The link of the last event written.
    pub fn last(&self) -> Link {
        self.last
    }

    /// The log's key.
    pub fn key(&self) -> Option<&Arc<Key>> {
        self.key.as_ref()
    }

    /// The next event. The chunks that must be stored with it are added to `chunks`.
    pub fn write(&mut self, event: &Event, chunks: &mut Vec<Chunk>) -> Record {
        let mut record = event.encode();
        if record.payload.len() > chunks::LARGE && (self.key.is_none() || event.body.shape().is_some()) {
            record.payload =
                chunks::split(record.payload.as_bytes(), self.key.as_deref(), &mut self.written, chunks);
        }
        if let Some(key) = &self.key
            && let Some((_, shape)) = event.body.shape().as_ref().map(Body::encode)
        {
            record.payload = format!("{SEALED}{} {shape}", key.seal_text(&record.place(), &record.payload));
        }
        (self.last, record.proof) = Proof::of(&record, self.last, self.signer.as_deref());
        record
    }
}

impl Record {
    /// What a sealed payload is bound to.
    fn place(&self) -> String {
        format!("{} {}", self.sequence, self.event_type)
    }

    /// Whether its payload is sealed.
    pub fn is_sealed(&self) -> bool {
        self.payload.starts_with(SEALED)
    }

    /// Opens the payload, if it is sealed. With no key, it leaves the shape.
    pub fn unseal(&mut self, key: Option<&Key>) -> Result<(), Damaged> {
        let Some(rest) = self.payload.strip_prefix(SEALED) else { return Ok(()) };
        let (sealed, shape) = rest.split_once(' ').unwrap_or((rest, ""));
        let payload = key.map_or(Some(shape.into()), |key| key.open_text(&self.place(), sealed));
        self.payload =
            payload.ok_or(Damaged { sequence: self.sequence, reason: "its seal is broken".into() })?;
        Ok(())
    }
}
