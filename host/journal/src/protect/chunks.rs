//! Content-defined chunking of large payloads.
//!
//! The content decides where a payload is split. So a value that grows from one event to the next keeps most
//! of its chunks, and those are stored only once.
//!
//! A long list of chunk addresses is itself split into chunks, which makes a tree. Otherwise the list in each
//! event would still grow in proportion to the whole value.

use std::collections::HashSet;

use base64::{Engine, prelude::BASE64_STANDARD};
use fastcdc::v2020::{FastCDC, Normalization};
use serde::{Deserialize, Serialize};

use super::key::{Key, open_if_keyed, seal_if_keyed};

/// A payload that is larger than this is stored as chunks, outside the event table.
pub(super) const MAX_INLINE_BYTES: usize = 16 << 10;
/// A chunk has at most four times the average size.
const MAX_CHUNK_BYTES: usize = 16 << 10;
const AVERAGE_PAYLOAD_CHUNK_BYTES: u32 = MAX_CHUNK_BYTES as u32 / 4;
const AVERAGE_ADDRESS_CHUNK_BYTES: u32 = 1024;
/// The most addresses that an event holds.
const MAX_ADDRESSES: usize = 16;
/// A tree of this depth is enough for any payload that fits in memory.
const MAX_DEPTH: u8 = 9;
const CHUNKED_PREFIX: &str = "~c";

/// The hash of a chunk's content. It is a keyed hash if the log has a key.
pub type ChunkAddress = [u8; 32];

/// A part of a large payload. It is compressed, and then sealed if its log has a key.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(into = "String", try_from = "String")]
#[schemars(with = "String")]
pub struct Chunk {
    /// The address under which the chunk is stored.
    pub address: ChunkAddress,
    /// The bytes that are stored.
    pub bytes: Vec<u8>,
}

fn address_of(content: &[u8], key: Option<&Key>) -> ChunkAddress {
    match key {
        Some(key) => key.hash(content).into(),
        None => blake3::hash(content).into(),
    }
}

/// Splits `payload` into chunks, and returns the text that the event stores in its place.
///
/// Each chunk whose address is not yet in `known` is added to `new_chunks`, and its address to `known`.
pub(super) fn split(
    payload: &[u8],
    key: Option<&Key>,
    known: &mut HashSet<ChunkAddress>,
    new_chunks: &mut Vec<Chunk>,
) -> String {
    let mut compressor = zstd::bulk::Compressor::new(1).expect("1 is a valid compression level");
    let mut split_level = |bytes: &[u8], average: u32| {
        let mut addresses = Vec::new();
        for piece in FastCDC::with_level(bytes, average / 4, average, average * 4, Normalization::Level3) {
            let content = &bytes[piece.offset..][..piece.length];
            let address = address_of(content, key);
            if known.insert(address) {
                let compressed = compressor.compress(content).expect("compressing in memory cannot fail");
                new_chunks.push(Chunk { address, bytes: seal_if_keyed(key, &address, compressed) });
            }
            addresses.push(address);
        }
        addresses
    };
    let mut addresses = split_level(payload, AVERAGE_PAYLOAD_CHUNK_BYTES);
    let mut depth = 0;
    while addresses.len() > MAX_ADDRESSES {
        addresses = split_level(addresses.as_flattened(), AVERAGE_ADDRESS_CHUNK_BYTES);
        depth += 1;
    }
    format!("{CHUNKED_PREFIX}{}", BASE64_STANDARD.encode([&[depth], addresses.as_flattened()].concat()))
}

/// A reference to a chunked payload. It is resolved one level of the tree at a time.
pub struct ChunkRef {
    /// How many levels of addresses lie between `addresses` and the payload's own chunks.
    depth: u8,
    /// The chunks to read next.
    pub addresses: Vec<ChunkAddress>,
}

impl ChunkRef {
    /// Parses an unsealed payload. Returns `None` if the payload is not a reference to chunks.
    pub fn of(payload: &str) -> Option<Self> {
        let bytes = BASE64_STANDARD.decode(payload.strip_prefix(CHUNKED_PREFIX)?).ok()?;
        let (&depth, addresses) = bytes.split_first()?;
        (depth <= MAX_DEPTH).then(|| Self { depth, addresses: parse_addresses(addresses) })
    }

    /// Verifies and joins `chunks`, which are the stored bytes for [`addresses`](Self::addresses).
    ///
    /// At the last level, returns the payload. At any other level, replaces `addresses` with those of the
    /// next level and returns `None`. An error's text follows "event N is damaged: ".
    pub fn resolve(
        &mut self,
        chunks: Vec<Option<Vec<u8>>>,
        key: Option<&Key>,
    ) -> Result<Option<String>, String> {
        let mut decompressor = zstd::bulk::Decompressor::new().expect("a decompressor needs only memory");
        let mut joined = Vec::new();
        for (address, stored) in self.addresses.iter().zip(chunks) {
            let error = |problem| {
                format!("the chunk {} of its large value is {problem}", blake3::Hash::from(*address))
            };
            let stored = stored.ok_or_else(|| error("missing"))?;
            let compressed = open_if_keyed(key, address, stored).ok_or_else(|| error("corrupt"))?;
            let content =
                decompressor.decompress(&compressed, MAX_CHUNK_BYTES).map_err(|_| error("corrupt"))?;
            if address_of(&content, key) != *address {
                return Err(error("corrupt"));
            }
            joined.extend(content);
        }
        if self.depth == 0 {
            return String::from_utf8(joined).map(Some).map_err(|error| error.to_string());
        }
        self.depth -= 1;
        self.addresses = parse_addresses(&joined);
        Ok(None)
    }
}

fn parse_addresses(bytes: &[u8]) -> Vec<ChunkAddress> {
    let (addresses, _) = bytes.as_chunks();
    addresses.into()
}

impl From<Chunk> for String {
    fn from(chunk: Chunk) -> Self {
        BASE64_STANDARD.encode([&chunk.address, &*chunk.bytes].concat())
    }
}

impl TryFrom<String> for Chunk {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let bytes = BASE64_STANDARD.decode(text).map_err(|_| "a chunk is not base64")?;
        let (address, bytes) = bytes.split_first_chunk().ok_or("a chunk has no address")?;
        Ok(Self { address: *address, bytes: bytes.into() })
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashMap;

    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { cases: 40, rng_seed: RngSeed::Fixed(5), failure_persistence: None, ..Default::default() })]

        #[test]
        fn a_value_comes_back_whole_and_an_insertion_stores_little(words in 1..90_000u32, at in 0..100usize, repeats: bool, keyed: bool) {
            let word = |n: u32| format!("é{}", &blake3::hash(&[n * u32::from(!repeats), words].map(u32::to_le_bytes).concat()).to_hex()[..9]);
            let mut words = Vec::from_iter((0..words).map(word));
            let key = keyed.then(Key::generate);
            let mut known = HashSet::new();
            let mut chunks = Vec::new();
            split(words.concat().as_bytes(), key.as_ref(), &mut known, &mut chunks);
            let before = chunks.len();
            words.insert(words.len() * at / 100, "new".into());
            let mut reference = ChunkRef::of(&split(words.concat().as_bytes(), key.as_ref(), &mut known, &mut chunks)).unwrap();
            prop_assert!(chunks.len() - before < 20);
            let store: HashMap<_, _> = chunks.into_iter().map(|chunk| (chunk.address, chunk.bytes)).collect();
            let mut step = || reference.resolve(reference.addresses.iter().map(|address| store.get(address).cloned()).collect(), key.as_ref());
            prop_assert!((0..9).find_map(|_| step().unwrap()) == Some(words.concat()));
        }
    }
}
