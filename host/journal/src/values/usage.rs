//! What attempts have used.

use std::ops::AddAssign;

use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

/// Metered amounts. Sums stop at [`Usage::MOST`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Usage {
    /// Time that attempts ran for.
    #[serde(skip_serializing_if = "is_zero")]
    pub ms: u64,
    /// Their inputs, outputs and HTTP bodies.
    #[serde(skip_serializing_if = "is_zero")]
    pub bytes: u64,
    /// As tools report.
    #[serde(skip_serializing_if = "is_zero")]
    pub tokens: u64,
    /// As tools report.
    #[serde(skip_serializing_if = "is_zero")]
    pub cost_usd: Dollars,
}

/// Money, in billionths so that sums are exact. It is written as a decimal number.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, schemars::JsonSchema)]
pub struct Dollars(#[schemars(with = "f64")] pub u64);

fn is_zero<T: Default + PartialEq>(amount: &T) -> bool {
    *amount == T::default()
}

impl Usage {
    /// Two of these still fit a database's signed integer.
    pub const MOST: u64 = 1 << 61;

    /// `ms`, `bytes`, `tokens` and `cost_usd`.
    pub fn amounts(self) -> [u64; 4] {
        [self.ms, self.bytes, self.tokens, self.cost_usd.0]
    }

    /// The inverse of [`amounts`](Self::amounts).
    pub fn from_amounts([ms, bytes, tokens, cost]: [u64; 4]) -> Self {
        Self { ms, bytes, tokens, cost_usd: Dollars(cost) }
    }
}

impl AddAssign for Usage {
    fn add_assign(&mut self, more: Self) {
        let (had, more) = (self.amounts(), more.amounts());
        *self =
            Self::from_amounts(std::array::from_fn(|at| had[at].saturating_add(more[at]).min(Self::MOST)));
    }
}

impl std::fmt::Display for Dollars {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "${}", self.0 as f64 / 1e9)
    }
}

impl Serialize for Dollars {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_f64(self.0 as f64 / 1e9)
    }
}

impl<'de> Deserialize<'de> for Dollars {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        match f64::deserialize(deserializer)? {
            dollars if dollars >= 0.0 => Ok(Self((dollars * 1e9).round() as u64)),
            _ => Err(de::Error::custom("an amount of money must be 0 or more")),
        }
    }
}
