//! Durations and sizes as people write them.

use std::{fmt, time::Duration};

use serde::{Deserialize, Serialize};

/// A duration in milliseconds, written like `"200ms"`, `"10s"` or `"1h 30m"`.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, schemars::JsonSchema,
)]
#[serde(try_from = "String", into = "String")]
pub struct Span(pub u64);

/// A number of bytes, written like `"64MiB"`.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, schemars::JsonSchema,
)]
#[serde(try_from = "String", into = "String")]
pub struct Size(pub u64);

impl TryFrom<String> for Span {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        match humantime::parse_duration(&text) {
            Ok(duration) => Ok(Self(duration.as_millis().try_into().unwrap_or(u64::MAX))),
            Err(_) => Err(format!("{text:?} is not a duration; write it like \"200ms\", \"10s\" or \"3d\"")),
        }
    }
}

impl TryFrom<String> for Size {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        match text.parse::<bytesize::ByteSize>() {
            Ok(size) => Ok(Self(size.0)),
            Err(_) => Err(format!("{text:?} is not a size; write it like \"512KiB\" or \"64MiB\"")),
        }
    }
}

impl fmt::Display for Span {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        humantime::format_duration(Duration::from_millis(self.0)).fmt(f)
    }
}

/// Exact, so that it reads back the same.
impl fmt::Display for Size {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let power = (self.0.trailing_zeros() / 10).min(3);
        write!(f, "{} {}", self.0 >> (10 * power), ["B", "KiB", "MiB", "GiB"][power as usize])
    }
}

impl From<Span> for String {
    fn from(span: Span) -> Self {
        span.to_string()
    }
}

impl From<Size> for String {
    fn from(size: Size) -> Self {
        size.to_string()
    }
}

/// At most `count` in any stretch of `per`, written like `"20/s"` or `"100/5m"`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Rate {
    /// From 1.
    pub count: u32,
    /// Not zero.
    pub per: Span,
}

impl TryFrom<String> for Rate {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let parse = |(count, per): (&str, &str)| {
            let per = if per.trim().starts_with(char::is_alphabetic) {
                format!("1{}", per.trim())
            } else {
                per.into()
            };
            Some(Self { count: count.trim().parse().ok()?, per: per.try_into().ok()? })
        };
        let rate = text.split_once('/').and_then(parse).filter(|rate| rate.count > 0 && rate.per.0 > 0);
        rate.ok_or_else(|| format!("{text:?} is not a rate; write it like \"20/s\" or \"100/5m\""))
    }
}

impl From<Rate> for String {
    fn from(rate: Rate) -> Self {
        format!("{}/{}", rate.count, rate.per)
    }
}
