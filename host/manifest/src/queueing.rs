//! The settings that make starts and steps wait in a queue: `concurrency`, `rate`, `debounce`, `priority` and `breaker`.

use std::{fmt, marker::PhantomData, num::NonZeroU32};

use serde::{
    Deserialize, Deserializer, Serialize, Serializer,
    de::{self, IntoDeserializer, value::MapAccessDeserializer},
};

use crate::Span;

/// Where an input holds a key, as a path of field names such as `customer.id`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub struct KeyPath(String);

impl TryFrom<String> for KeyPath {
    type Error = String;

    fn try_from(path: String) -> Result<Self, String> {
        if path.split('.').any(str::is_empty) {
            return Err(format!("{path:?} is not a path in the input; write it like \"customer.id\""));
        }
        Ok(Self(path))
    }
}

impl KeyPath {
    /// The path as it is written.
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

/// A limit that applies to each value of a key separately. With no key, it applies to the whole flow or tool.
///
/// It is written either as the limit alone, or as `{ key = "customer.id", limit = … }`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Keyed<T> {
    /// Where the input holds the key.
    pub key: Option<KeyPath>,
    /// The limit.
    pub limit: T,
}

/// A [`Keyed`] limit in the form of a table.
#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct KeyedTable<T> {
    key: Option<KeyPath>,
    limit: T,
}

impl<T: Serialize> Serialize for Keyed<T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match &self.key {
            None => self.limit.serialize(serializer),
            Some(_) => KeyedTable { key: self.key.clone(), limit: &self.limit }.serialize(serializer),
        }
    }
}

impl<'de, T: Deserialize<'de>> Deserialize<'de> for Keyed<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(KeyedVisitor(PhantomData))
    }
}

/// Tells the two forms apart. An untagged enum would do that too, but would hide why a value is wrong.
struct KeyedVisitor<T>(PhantomData<T>);

impl<'de, T: Deserialize<'de>> KeyedVisitor<T> {
    fn without_key<E: de::Error>(value: impl IntoDeserializer<'de, E>) -> Result<Keyed<T>, E> {
        Ok(Keyed { key: None, limit: T::deserialize(value.into_deserializer())? })
    }
}

impl<'de, T: Deserialize<'de>> de::Visitor<'de> for KeyedVisitor<T> {
    type Value = Keyed<T>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a limit, or a table with a `key` and a `limit`")
    }

    fn visit_i64<E: de::Error>(self, value: i64) -> Result<Keyed<T>, E> {
        Self::without_key(value)
    }

    fn visit_u64<E: de::Error>(self, value: u64) -> Result<Keyed<T>, E> {
        Self::without_key(value)
    }

    fn visit_str<E: de::Error>(self, value: &str) -> Result<Keyed<T>, E> {
        Self::without_key(value)
    }

    fn visit_map<A: de::MapAccess<'de>>(self, map: A) -> Result<Keyed<T>, A::Error> {
        let KeyedTable { key, limit } = KeyedTable::deserialize(MapAccessDeserializer::new(map))?;
        Ok(Keyed { key, limit })
    }
}

/// A flow's `debounce`. Of the starts that follow each other closely, only the last one runs.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields, expecting = "a table such as { period = \"5s\" }")]
pub struct Debounce {
    /// Only starts that have the same value here replace each other.
    pub key: Option<KeyPath>,
    /// A start runs once no other start has followed it for this long.
    pub period: Span,
    /// The latest start runs this long after the first one, even if starts keep coming.
    pub max: Option<Span>,
}

impl Debounce {
    /// Checks that the times fit together.
    pub fn check(&self) -> Result<(), String> {
        match self.max {
            _ if self.period.0 == 0 => Err("the `period` of `debounce` must be longer than zero".into()),
            Some(max) if max < self.period => {
                Err(format!("the `max` of `debounce` is {max}, which is less than its `period`"))
            }
            _ => Ok(()),
        }
    }
}

/// A tool's `breaker`. It stops attempts at a tool that keeps failing.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields, expecting = "a table such as { failures = 20, cooldown = \"30s\" }")]
pub struct Breaker {
    /// The breaker opens after this many attempts in a row have failed.
    pub failures: NonZeroU32,
    /// How long the breaker stays open before it lets one attempt through.
    pub cooldown: Span,
}

/// How far work moves forward in a queue. Each point counts as having waited one minute longer.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(try_from = "i64")]
#[schemars(extend("minimum" = -100, "maximum" = 100))]
pub struct Priority(i8);

impl Priority {
    /// The highest priority. The lowest is its negative.
    pub const MAX: Self = Self(100);

    /// The number of points.
    pub fn points(self) -> i8 {
        self.0
    }

    /// The head start that `points` give, in milliseconds.
    pub fn head_start(points: i8) -> i64 {
        i64::from(points) * 60_000
    }
}

impl TryFrom<i64> for Priority {
    type Error = String;

    fn try_from(points: i64) -> Result<Self, String> {
        let max = Self::MAX.0;
        match i8::try_from(points) {
            Ok(points) if (-max..=max).contains(&points) => Ok(Self(points)),
            _ => Err(format!("a priority is from -{max} to {max}, and {points} is not")),
        }
    }
}
