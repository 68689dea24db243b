//! The stored form of what compaction writes: a *checkpoint* of the state, and *segments* that archive the
//! exact events.
//!
//! Both consist of a BLAKE3 digest and then zstd-compressed text. The text is a JSON header, a newline and
//! the content as JSON. The header holds the format version and the execution's id.
//!
//! If the log has a key, its checkpoint is then sealed. A segment is not sealed, because it holds the records
//! as they were stored, and their payloads are sealed already.

use serde::{Deserialize, Serialize, de::DeserializeOwned};

use crate::{
    event::Record,
    protect::{Key, open_if_keyed, seal_if_keyed},
    state::State,
    values::{ExecutionId, Sequence},
};

/// The format of the databases, checkpoints, segments and exports that this version of Loom writes. It can
/// read every earlier format too.
pub const FORMAT_VERSION: u32 = 2;
const CHECKPOINT_SEAL_CONTEXT: &[u8] = b"checkpoint";

/// A checkpoint or a segment, in the form that a store keeps.
#[derive(Clone, Debug, PartialEq)]
pub struct Packed {
    /// The last event that the checkpoint or the segment covers.
    pub through: Sequence,
    /// The digest and the compressed text.
    pub bytes: Vec<u8>,
}

/// Why a [`Packed`] cannot be read. Each message completes a sentence such as "The checkpoint …".
#[derive(Debug, thiserror::Error)]
pub enum UnpackError {
    /// The store does not have the checkpoint or the segment.
    #[error("is missing")]
    Missing,
    /// The bytes differ from what was written.
    #[error("is corrupt: {0}")]
    Corrupt(String),
    /// The header names another execution.
    #[error("names another execution, {0}")]
    Foreign(ExecutionId),
    /// A later version of Loom wrote the bytes.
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

fn corrupt(cause: impl ToString) -> UnpackError {
    UnpackError::Corrupt(cause.to_string())
}

impl Packed {
    /// Packs a state as a checkpoint.
    pub fn checkpoint(state: &State, key: Option<&Key>) -> Self {
        let Self { through, bytes } = Self::pack(&state.id, state.sequence, state);
        Self { through, bytes: seal_if_keyed(key, CHECKPOINT_SEAL_CONTEXT, bytes) }
    }

    /// Packs one or more consecutive records of the execution `id` as a segment.
    pub fn segment(id: &ExecutionId, records: &[Record]) -> Self {
        Self::pack(id, records.last().expect("a segment has events").sequence, &records)
    }

    /// Unpacks a checkpoint of the execution `id`.
    pub fn state(self, id: &ExecutionId, key: Option<&Key>) -> Result<State, UnpackError> {
        let bytes = open_if_keyed(key, CHECKPOINT_SEAL_CONTEXT, self.bytes)
            .ok_or_else(|| corrupt("it cannot be decrypted"))?;
        Self { through: self.through, bytes }.unpack(id)
    }

    /// Unpacks a segment of the execution `id`.
    pub fn records(&self, id: &ExecutionId) -> Result<Vec<Record>, UnpackError> {
        self.unpack(id)
    }

    fn pack(id: &ExecutionId, through: Sequence, content: &impl Serialize) -> Self {
        let header = Header { format: FORMAT_VERSION, execution_id: id.clone(), through };
        let mut text = serde_json::to_vec(&header).expect("the header has only string keys");
        text.push(b'\n');
        serde_json::to_writer(&mut text, content).expect("the content has only string keys");
        let compressed = zstd::encode_all(&*text, 0).expect("compressing in memory cannot fail");
        Self { through, bytes: [blake3::hash(&compressed).as_bytes(), &*compressed].concat() }
    }

    fn unpack<T: DeserializeOwned>(&self, id: &ExecutionId) -> Result<T, UnpackError> {
        let compressed = match self.bytes.split_first_chunk() {
            Some((digest, compressed)) if blake3::hash(compressed) == *digest => compressed,
            _ => return Err(corrupt("its content does not match its digest")),
        };
        let text = zstd::decode_all(compressed).map_err(corrupt)?;
        let mut reader = serde_json::Deserializer::from_slice(&text);
        let header = Header::deserialize(&mut reader).map_err(corrupt)?;
        if header.format > FORMAT_VERSION {
            return Err(UnpackError::Newer(header.format));
        }
        if header.execution_id != *id {
            return Err(UnpackError::Foreign(header.execution_id));
        }
        if header.through != self.through {
            return Err(corrupt(format!(
                "it ends at event {}, not at event {}",
                header.through, self.through
            )));
        }
        T::deserialize(&mut reader).map_err(corrupt)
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
        assert!(matches!(refusal, UnpackError::Newer(3)));
    }
}
