//! Encodes events as stored records, and unseals those records again.

use std::{collections::HashSet, sync::Arc};

use super::{
    chain::{self, Link, Signer},
    chunks::{self, Chunk, ChunkAddress, MAX_INLINE_BYTES},
    key::Key,
};
use crate::event::{Body, DamagedEvent, Event, Record};

const SEALED_PREFIX: &str = "~s";

/// Encodes the events of one log, in order, as the records that a store keeps.
pub struct RecordEncoder {
    key: Option<Arc<Key>>,
    signer: Option<Arc<Signer>>,
    last_link: Link,
    /// The chunks that this encoder has already produced, which need not be stored again.
    known_chunks: HashSet<ChunkAddress>,
}

impl RecordEncoder {
    /// Creates an encoder whose first record follows the link `previous`.
    pub fn new(previous: Link, key: Option<Arc<Key>>, signer: Option<Arc<Signer>>) -> Self {
        Self { key, signer, last_link: previous, known_chunks: HashSet::new() }
    }

    /// Creates another encoder with the same keys, whose first record follows the link `previous`.
    pub fn starting_after(&self, previous: Link) -> Self {
        Self::new(previous, self.key.clone(), self.signer.clone())
    }

    /// Returns the link that the next record will follow.
    pub fn last_link(&self) -> Link {
        self.last_link
    }

    /// Returns the key that seals the log's payloads.
    pub fn key(&self) -> Option<&Arc<Key>> {
        self.key.as_ref()
    }

    /// Encodes the log's next event. The chunks that must be stored with the record are added to `chunks`.
    pub fn encode_next(&mut self, event: &Event, chunks: &mut Vec<Chunk>) -> Record {
        let mut record = event.encode();
        let key = self.key.as_deref();
        let shape = key.and_then(|_| event.body.shape());
        // In a sealed log, a payload with no shape must stay readable without the key. Its chunks would be
        // sealed, so it is not split.
        let may_split = key.is_none() || shape.is_some();
        if may_split && record.payload.len() > MAX_INLINE_BYTES {
            record.payload = chunks::split(record.payload.as_bytes(), key, &mut self.known_chunks, chunks);
        }
        if let Some(key) = key
            && let Some((_, shape)) = shape.as_ref().map(Body::encode)
        {
            let sealed = key.seal_text(&seal_context(&record), &record.payload);
            record.payload = format!("{SEALED_PREFIX}{sealed} {shape}");
        }
        self.last_link = self.last_link.next(&record);
        record.proof = chain::prove(self.last_link, self.signer.as_deref());
        record
    }
}

/// A sealed payload is bound to this text, so it cannot be moved to another position or event type.
fn seal_context(record: &Record) -> String {
    format!("{} {}", record.sequence, record.event_type)
}

impl Record {
    /// Returns true if the payload is sealed.
    pub fn is_sealed(&self) -> bool {
        self.payload.starts_with(SEALED_PREFIX)
    }

    /// Decrypts the payload if it is sealed. Without a key, a sealed payload is replaced by its shape.
    pub fn unseal(&mut self, key: Option<&Key>) -> Result<(), DamagedEvent> {
        let Some(rest) = self.payload.strip_prefix(SEALED_PREFIX) else { return Ok(()) };
        let (sealed, shape) = rest.split_once(' ').unwrap_or((rest, ""));
        self.payload = match key {
            None => shape.into(),
            Some(key) => key.open_text(&seal_context(self), sealed).ok_or_else(|| DamagedEvent {
                sequence: self.sequence,
                reason: "its payload cannot be decrypted".into(),
            })?,
        };
        Ok(())
    }
}
