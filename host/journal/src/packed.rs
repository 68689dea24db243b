//! What compaction leaves: a checkpoint of the state, and segments that archive the exact events.
//!
//! Each is a BLAKE3 digest, and then the zstd of a JSON document that has a format version and
//! says whose it is. The checkpoint of a log that has a key is then sealed; a segment has the events
//! as they were stored, which are sealed already.

use serde::{Deserialize, Serialize, de::DeserializeOwned};

use crate::{ExecutionId, Key, Record, Sequence, State};

/// The format of the databases, checkpoints, segments and exports that this Loom writes. It reads all earlier ones.
pub const FORMAT_VERSION: u32 = 2;
const CHECKPOINT: &[u8] = b"checkpoint";

/// A checkpoint or a segment, as a store keeps it.
#[derive(Clone, Debug, PartialEq)]
pub struct Packed {
    /// The last event that it covers.
    pub through: Sequence,
    /// Its digest and its content.
    pub bytes: Vec<u8>,
}

/// Why a [`Packed`] cannot be used. Each finishes a sentence.
#[derive(Debug, thiserror::Error)]
pub enum Unusable {
    /// The store does not have it.
    #[error("is missing")]
    Missing,
    /// It is not what was written.
    #[error("is corrupt: {0}")]
    Corrupt(String),
    /// It belongs to another log.
    #[error("names another execution, {0}")]
    Foreign(ExecutionId),
    /// A later Loom wrote it.
    #[error("has format version {0}, and this loom reads version {FORMAT_VERSION}")]
    Newer(u32),
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Header {
    format: u32,
    execution_id: ExecutionId,
    through: Sequence,
}

fn corrupt(why: impl ToString) -> Unusable {
    Unusable::Corrupt(why.to_string())
}

impl Packed {
    fn new(id: &ExecutionId, through: Sequence, content: &impl Serialize) -> Self {
        let header = Header { format: FORMAT_VERSION, execution_id: id.clone(), through };
        let mut text = serde_json::to_vec(&header).expect("it has string keys");
        text.push(b'\n');
        serde_json::to_writer(&mut text, content).expect("it has string keys");
        let packed = zstd::encode_all(&*text, 0).expect("it is in memory");
        Self { through, bytes: [blake3::hash(&packed).as_bytes(), &*packed].concat() }
    }

    fn open<T: DeserializeOwned>(&self, id: &ExecutionId) -> Result<T, Unusable> {
        let parts =
            self.bytes.split_first_chunk().filter(|(digest, packed)| blake3::hash(packed) == **digest);
        let text =
            zstd::decode_all(parts.ok_or_else(|| corrupt("it fails its digest"))?.1).map_err(corrupt)?;
        let mut reader = serde_json::Deserializer::from_slice(&text);
        match Header::deserialize(&mut reader).map_err(corrupt)? {
            Header { format, .. } if format > FORMAT_VERSION => Err(Unusable::Newer(format)),
            Header { execution_id, .. } if execution_id != *id => Err(Unusable::Foreign(execution_id)),
            Header { through, .. } if through != self.through => {
                Err(corrupt(format!("it ends at event {through}")))
            }
            _ => T::deserialize(&mut reader).map_err(corrupt),
        }
    }

    /// Packs a state.
    pub fn checkpoint(state: &State, key: Option<&Key>) -> Self {
        let Self { through, bytes } = Self::new(&state.id, state.sequence, state);
        Self { through, bytes: if let Some(key) = key { key.seal(CHECKPOINT, bytes) } else { bytes } }
    }

    /// Packs one or more consecutive events of `id`.
    pub fn segment(id: &ExecutionId, records: &[Record]) -> Self {
        Self::new(id, records.last().expect("a segment has events").sequence, &records)
    }

    /// The state in a checkpoint of `id`.
    pub fn state(self, id: &ExecutionId, key: Option<&Key>) -> Result<State, Unusable> {
        let bytes = if let Some(key) = key { key.open(CHECKPOINT, self.bytes) } else { Some(self.bytes) };
        Self { through: self.through, bytes: bytes.ok_or_else(|| corrupt("its seal is broken"))? }.open(id)
    }

    /// The events in a segment of `id`.
    pub fn records(&self, id: &ExecutionId) -> Result<Vec<Record>, Unusable> {
        self.open(id)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_later_format_is_not_read() {
        let packed = zstd::encode_all(&br#"{"format":3,"executionId":"e","through":1} []"#[..], 0).unwrap();
        let bytes = [blake3::hash(&packed).as_bytes(), &*packed].concat();
        let refusal = Packed { through: Sequence(1), bytes }.records(&"e".into()).unwrap_err();
        assert!(matches!(refusal, Unusable::Newer(3)));
    }
}
