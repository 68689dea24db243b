//! A 128-bit hash.

use std::{borrow::Cow, fmt};

use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

/// A request hash, a random seed or an idempotency key. It has 128 bits and is written in hex.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, schemars::JsonSchema)]
pub struct Digest(#[schemars(with = "String")] pub u128);

impl Digest {
    /// Hashes `parts`. Each part's length is hashed too, so `["ab", "c"]` and `["a", "bc"]` differ.
    pub fn of(parts: &[&[u8]]) -> Self {
        let mut hasher = blake3::Hasher::new();
        for part in parts {
            hasher.update(&(part.len() as u64).to_le_bytes()).update(part);
        }
        let hash = hasher.finalize();
        Self(u128::from_be_bytes(std::array::from_fn(|i| hash.as_bytes()[i])))
    }

    /// Derives a new digest that depends only on this digest, `purpose` and `name`.
    pub fn derive(self, purpose: &str, name: &str) -> Self {
        Self::of(&[&self.0.to_be_bytes(), purpose.as_bytes(), name.as_bytes()])
    }
}

impl fmt::Display for Digest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:032x}", self.0)
    }
}

impl Serialize for Digest {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for Digest {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let hex = Cow::<str>::deserialize(deserializer)?;
        u128::from_str_radix(&hex, 16).map(Self).map_err(de::Error::custom)
    }
}
