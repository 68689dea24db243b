//! Durations, sizes and rates, in the form in which people write them.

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
        parse_span(&text)
            .ok_or_else(|| format!("{text:?} is not a duration; write it like \"200ms\", \"10s\" or \"3d\""))
    }
}

/// Refuses the unit `M`. The humantime crate reads it as months, but most people who write it mean minutes.
fn refuse_capital_m(text: &str) -> Result<(), String> {
    if !text.split(|c: char| !c.is_alphabetic()).any(|unit| unit == "M") {
        return Ok(());
    }
    let minutes = text.replace('M', "m");
    let months = text.replace('M', "months");
    Err(format!("{text:?} is ambiguous; write `{minutes}` for minutes, or `{months}`"))
}

/// Passes humantime one number and its unit at a time, because humantime panics on some sums that overflow.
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
            // Rounding up keeps a very short time from becoming zero.
            let millis = total.as_nanos().div_ceil(1_000_000);
            return Some(Span(millis.try_into().unwrap_or(u64::MAX)));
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
        }
        if size.0 == 0 && number.contains(|c| ('1'..='9').contains(&c)) {
            return Err(format!("{text:?} is less than one byte"));
        }
        Ok(Self(size.0))
    }
}

/// If programs disagree on what `unit` means, returns its first letter in upper case.
///
/// `m` is 1,000,000 bytes to some programs and 1,048,576 to others, and `Mb` often means megabits.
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

/// Uses the largest unit that needs no rounding, so that the text parses back to the same size.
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

/// A rate limit, written like `"20/s"` or `"100/5m"`. It allows at most `count` in any period of length `per`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Rate {
    /// The number that is allowed in one period. It is at least 1.
    pub count: u32,
    /// The length of the period. It is never zero.
    pub per: Span,
}

impl TryFrom<String> for Rate {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        refuse_capital_m(&text)?;
        parse_rate(&text)
            .ok_or_else(|| format!("{text:?} is not a rate; write it like \"20/s\" or \"100/5m\""))
    }
}

fn parse_rate(text: &str) -> Option<Rate> {
    let (count, period) = text.split_once('/')?;
    let count: u32 = count.trim().parse().ok()?;
    // "20/s" is short for "20/1s".
    let is_bare_unit = period.trim().starts_with(char::is_alphabetic);
    let period = if is_bare_unit { format!("1{}", period.trim()) } else { period.into() };
    let per = Span::try_from(period).ok()?;
    (count > 0 && per.0 > 0).then_some(Rate { count, per })
}

impl From<Rate> for String {
    fn from(rate: Rate) -> Self {
        format!("{}/{}", rate.count, rate.per)
    }
}
