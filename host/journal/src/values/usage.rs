//! The resources that attempts use, which count against budgets.

use std::ops::AddAssign;

use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

/// The resources that one or more attempts used. Each sum saturates at 2^61.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Usage {
    /// How long the attempts ran.
    #[serde(skip_serializing_if = "is_zero")]
    pub ms: u64,
    /// The size of their inputs, outputs and HTTP bodies.
    #[serde(skip_serializing_if = "is_zero")]
    pub bytes: u64,
    /// The tokens that the tools reported.
    #[serde(skip_serializing_if = "is_zero")]
    pub tokens: u64,
    /// The cost that the tools reported.
    #[serde(skip_serializing_if = "is_zero")]
    pub cost_usd: Dollars,
}

/// An amount of money, written as a decimal number of dollars. It is held in billionths, so sums are exact.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, schemars::JsonSchema)]
pub struct Dollars(#[schemars(with = "f64")] pub u64);

fn is_zero<T: Default + PartialEq>(amount: &T) -> bool {
    *amount == T::default()
}

impl Usage {
    /// The limit of each amount. The sum of two such amounts still fits a database's signed 64-bit integer.
    pub const MAX_AMOUNT: u64 = 1 << 61;

    /// Returns `ms`, `bytes`, `tokens` and `cost_usd`, in that order.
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
        let add = |total: u64, amount: u64| total.saturating_add(amount).min(Self::MAX_AMOUNT);
        self.ms = add(self.ms, more.ms);
        self.bytes = add(self.bytes, more.bytes);
        self.tokens = add(self.tokens, more.tokens);
        self.cost_usd = Dollars(add(self.cost_usd.0, more.cost_usd.0));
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
