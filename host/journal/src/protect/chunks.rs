//! Large payloads, cut where their content says, so that one which grows keeps most of its chunks.
//!
//! A long list of addresses is cut up in turn. Otherwise each event of a growing value would
//! still cost in proportion to the whole.

use std::collections::HashSet;

use base64::{Engine, prelude::BASE64_STANDARD};
use fastcdc::v2020::{FastCDC, Normalization};
use serde::{Deserialize, Serialize};

use super::Key;

/// A payload over this many bytes leaves the event table.
pub(super) const LARGE: usize = 16 << 10;
const MAX_CHUNK: usize = 16 << 10;
/// The most addresses in an event.
const MAX_ADDRESSES: usize = 16;
/// Enough for any payload that fits in memory.
const MAX_DEPTH: u8 = 9;
const CHUNKED: &str = "~c";

/// The hash of a chunk's content, keyed if its log has a key.
pub type Address = [u8; 32];

/// Part of a large payload: compressed, and then sealed if its log has a key.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(into = "String", try_from = "String")]
#[schemars(with = "String")]
pub struct Chunk {
    /// Its name.
    pub address: Address,
    /// What is stored.
    pub bytes: Vec<u8>,
}

fn address(content: &[u8], key: Option<&Key>) -> Address {
    key.map_or_else(|| blake3::hash(content), |key| key.hash(content)).into()
}

pub(super) fn split(
    payload: &[u8],
    key: Option<&Key>,
    written: &mut HashSet<Address>,
    chunks: &mut Vec<Chunk>,
) -> String {
    let mut compressor = zstd::bulk::Compressor::new(1).expect("it is a level");
    let mut cut = |bytes: &[u8], average| -> Vec<Address> {
        let store = |piece: fastcdc::v2020::Chunk| {
            let content = &bytes[piece.offset..][..piece.length];
            let address = address(content, key);
            if written.insert(address) {
                let bytes = compressor.compress(content).expect("it is in memory");
                chunks.push(Chunk {
                    address,
                    bytes: if let Some(key) = key { key.seal(&address, bytes) } else { bytes },
                });
            }
            address
        };
        FastCDC::with_level(bytes, average / 4, average, average * 4, Normalization::Level3)
            .map(store)
            .collect()
    };
    let (mut addresses, mut depth) = (cut(payload, (MAX_CHUNK / 4) as _), 0);
    while addresses.len() > MAX_ADDRESSES {
        (addresses, depth) = (cut(addresses.as_flattened(), 1024), depth + 1);
    }
    format!("{CHUNKED}{}", BASE64_STANDARD.encode([&[depth], addresses.as_flattened()].concat()))
}

/// Where a large payload is.
pub struct Reference {
    /// How many levels of addresses lie between these and the payload.
    depth: u8,
    /// The chunks to read next.
    pub addresses: Vec<Address>,
}

impl Reference {
    /// The one that an opened payload is, if any.
    pub fn of(payload: &str) -> Option<Self> {
        let bytes = BASE64_STANDARD.decode(payload.strip_prefix(CHUNKED)?).ok()?;
        let (depth, addresses) = bytes.split_first().filter(|(depth, _)| **depth <= MAX_DEPTH)?;
        Some(Self { depth: *depth, addresses: addresses.as_chunks().0.into() })
    }

    /// Checks and joins the chunks of [`addresses`](Self::addresses). Returns the payload, or moves
    /// on to the next level. An error is the end of a sentence.
    pub fn resolve(
        &mut self,
        chunks: Vec<Option<Vec<u8>>>,
        key: Option<&Key>,
    ) -> Result<Option<String>, String> {
        let (mut decompressor, mut whole) =
            (zstd::bulk::Decompressor::new().expect("it is in memory"), Vec::new());
        for (expected, bytes) in self.addresses.iter().zip(chunks) {
            let unusable =
                |what| format!("the chunk {} of its large value is {what}", blake3::Hash::from(*expected));
            let bytes = bytes.ok_or_else(|| unusable("missing"))?;
            let bytes = if let Some(key) = key { key.open(expected, bytes) } else { Some(bytes) };
            let content = bytes.and_then(|bytes| decompressor.decompress(&bytes, MAX_CHUNK).ok());
            whole.extend(
                content
                    .filter(|content| address(content, key) == *expected)
                    .ok_or_else(|| unusable("corrupt"))?,
            );
        }
        match self.depth.checked_sub(1) {
            None => String::from_utf8(whole).map(Some).map_err(|error| error.to_string()),
            Some(depth) => {
                *self = Self { depth, addresses: whole.as_chunks().0.into() };
                Ok(None)
            }
        }
    }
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
            let (mut words, key) = (Vec::from_iter((0..words).map(word)), keyed.then(Key::generate));
            let (mut written, mut chunks) = (HashSet::new(), Vec::new());
            split(words.concat().as_bytes(), key.as_ref(), &mut written, &mut chunks);
            let before = chunks.len();
            words.insert(words.len() * at / 100, "new".into());
            let mut reference = Reference::of(&split(words.concat().as_bytes(), key.as_ref(), &mut written, &mut chunks)).unwrap();
            prop_assert!(chunks.len() - before < 20);
            let store: HashMap<_, _> = chunks.into_iter().map(|chunk| (chunk.address, chunk.bytes)).collect();
            let mut step = || reference.resolve(reference.addresses.iter().map(|it| store.get(it).cloned()).collect(), key.as_ref());
            prop_assert!((0..9).find_map(|_| step().unwrap()) == Some(words.concat()));
        }
    }
}
