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
        refuse_capital_m(&text)?;
        let refusal = || format!("{text:?} is not a duration; write it like \"200ms\", \"10s\" or \"3d\"");
        parse_span(&text).ok_or_else(refusal)
    }
}

/// humantime reads `M` as months, and most people who write it mean minutes.
fn refuse_capital_m(text: &str) -> Result<(), String> {
    if !text.split(|c: char| !c.is_alphabetic()).any(|unit| unit == "M") {
        return Ok(());
    }
    let minutes = text.replace('M', "m");
    let months = text.replace('M', "months");
    Err(format!("{text:?} is ambiguous; write `{minutes}` for minutes, or `{months}`"))
}

/// humantime gets one number and its unit at a time, as it panics on some sums that overflow.
fn parse_span(text: &str) -> Option<Span> {
    let mut total = Duration::ZERO;
    let mut rest = text.trim();
    loop {
        let unit_start = rest.find(char::is_alphabetic).unwrap_or(rest.len());
        let after_unit = rest[unit_start..].trim_start_matches(char::is_alphabetic);
        // humantime would read "1 30s" as 130 seconds.
        if rest[..unit_start].trim().contains(char::is_whitespace) {
            return None;
        }
        let part = humantime::parse_duration(&rest[..rest.len() - after_unit.len()]).ok()?;
        total = total.checked_add(part)?;
        rest = after_unit;
        if rest.is_empty() {
            // Rounding up keeps a very short time from becoming no time at all.
            return Some(Span(total.as_nanos().div_ceil(1_000_000).try_into().unwrap_or(u64::MAX)));
        }
    }
}

impl TryFrom<String> for Size {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let Ok(size) = text.parse::<bytesize::ByteSize>() else {
            return Err(format!("{text:?} is not a size; write it like \"512KiB\" or \"64MiB\""));
        };
        let (number, unit) = text.split_at(text.find(char::is_alphabetic).unwrap_or(text.len()));
        if let Some(prefix) = ambiguous_prefix(unit.trim()) {
            let number = number.trim();
            return Err(format!("{text:?} is ambiguous; write `{number}{prefix}iB` or `{number}{prefix}B`"));
        } else if size.0 == 0 && number.contains(|c| ('1'..='9').contains(&c)) {
            return Err(format!("{text:?} is less than one byte"));
        }
        Ok(Self(size.0))
    }
}

/// The unit's first letter, in upper case, if programs disagree on what the unit means.
/// `m` is 1,000,000 bytes to some and 1,048,576 to others, and `Mb` is often megabits.
fn ambiguous_prefix(unit: &str) -> Option<char> {
    let prefix = unit.chars().next().filter(|letter| !letter.eq_ignore_ascii_case(&'b'))?;
    let may_be_bits = prefix.is_uppercase() && unit.ends_with('b');
    (unit.len() == 1 || may_be_bits).then(|| prefix.to_ascii_uppercase())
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
        refuse_capital_m(&text)?;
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
