//! Turning a stored event into a plain one: unsealing it, fetching its large value, and masking it.

use std::{collections::BTreeMap, sync::Arc};

use loom_journal::{Chunk, ChunkAddress, ChunkRef, DamagedEvent, Key, Record};
use loom_store::{Row, Store};

use crate::error::Result;

/// How much of a log's values a reader gets.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Redaction {
    /// Every value. The read fails if the values have been erased.
    Exact,
    /// Every value that has not been erased.
    Revealed,
    /// Like `Revealed`, but without the sensitive fields.
    Masked,
    /// No sealed value, so the read needs no key.
    Shape,
}

type ChunkBytes = BTreeMap<ChunkAddress, Vec<u8>>;

/// Where the chunks of large values come from.
enum ChunkSource<'a> {
    Store(&'a dyn Store),
    Supplied(ChunkBytes),
}

/// Opens the events of one log.
pub struct Opener<'a> {
    source: ChunkSource<'a>,
    key: Option<Arc<Key>>,
    is_masked: bool,
    /// True if the log is known to have no subject, so that a sealed event in it is damage.
    is_unsealed: bool,
    /// Every chunk that has been read, if the caller wants them.
    read_chunks: Option<ChunkBytes>,
}

impl<'a> Opener<'a> {
    pub(super) fn new(store: &'a dyn Store, row: &Row, key: Option<Arc<Key>>, redaction: Redaction) -> Self {
        Self {
            source: ChunkSource::Store(store),
            key,
            is_masked: redaction == Redaction::Masked,
            is_unsealed: row.wrapped_key.is_none(),
            read_chunks: None,
        }
    }

    /// An opener for the events of an export, which brings its own key and chunks.
    pub fn detached(key: Option<Arc<Key>>, chunks: Vec<Chunk>) -> Self {
        let supplied = chunks.into_iter().map(|chunk| (chunk.address, chunk.bytes)).collect();
        Self {
            source: ChunkSource::Supplied(supplied),
            key,
            is_masked: false,
            is_unsealed: false,
            read_chunks: Some(ChunkBytes::new()),
        }
    }

    /// The key of the log's family, if the log is sealed and the key is at hand.
    pub fn key(&self) -> Option<&Arc<Key>> {
        self.key.as_ref()
    }

    pub(super) fn is_masked(&self) -> bool {
        self.is_masked
    }

    /// Opens one event.
    pub async fn open(&mut self, mut record: Record) -> Result<Record> {
        let sequence = record.sequence;
        if self.is_unsealed && record.is_sealed() {
            return Err(
                DamagedEvent { sequence, reason: "it is sealed, and its row has no key".into() }.into()
            );
        }
        record.unseal(self.key.as_deref())?;
        let mut reference = ChunkRef::of(&record.payload);
        while let Some(level) = &mut reference {
            let chunks = self.fetch(&level.addresses).await?;
            let resolved = level.resolve(chunks, self.key.as_deref());
            if let Some(payload) = resolved.map_err(|reason| DamagedEvent { sequence, reason })? {
                record.payload = payload;
                reference = None;
            }
        }
        if self.is_masked {
            record.mask()?;
        }
        Ok(record)
    }

    async fn fetch(&mut self, addresses: &[ChunkAddress]) -> Result<Vec<Option<Vec<u8>>>> {
        let chunks = match &self.source {
            ChunkSource::Store(store) => store.chunks(addresses.to_vec()).await?,
            ChunkSource::Supplied(all) => addresses.iter().map(|address| all.get(address).cloned()).collect(),
        };
        if let Some(read_chunks) = &mut self.read_chunks {
            for (address, bytes) in addresses.iter().zip(&chunks) {
                read_chunks.extend(bytes.clone().map(|bytes| (*address, bytes)));
            }
        }
        Ok(chunks)
    }

    pub(super) fn keep_chunks(&mut self) {
        self.read_chunks = Some(ChunkBytes::new());
    }

    /// The chunks that have been read, and so have been checked.
    pub fn into_chunks(self) -> Vec<Chunk> {
        self.read_chunks.into_iter().flatten().map(|(address, bytes)| Chunk { address, bytes }).collect()
    }
}
