//! Parses a scenario's `startedAt`.

use jiff::{Timestamp, ZonedDateTime, civil::DateTime, tz::TimeZone};
use loom_journal::Millis;
use serde::{Deserialize, Deserializer, de::Error};
use serde_json::Value;

/// The latest start time, which is in the year 6429. The limit leaves the virtual clock room to advance.
const LATEST_START: Millis = 1 << 47;

/// Reads milliseconds since 1970, or a date with or without a time.
pub(super) fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Millis>, D::Error> {
    let written = Value::deserialize(deserializer)?;
    let time = match &written {
        Value::Null => return Ok(None),
        Value::String(text) => parse(text).and_then(|time| time.as_millisecond().try_into().ok()),
        other => other.as_u64(),
    };
    match time {
        Some(time) if time <= LATEST_START => Ok(Some(time)),
        _ => Err(D::Error::custom(format!(
            "`startedAt` is {written}, which is not a time from 1970 to 6428; \
             write it like \"2030-01-01\" or \"2030-01-01T09:30:00Z\""
        ))),
    }
}

/// A time with no offset and no zone is in UTC, so that a scenario has the same result on every machine.
fn parse(text: &str) -> Option<Timestamp> {
    if text.ends_with(']') {
        return Some(text.parse::<ZonedDateTime>().ok()?.timestamp());
    }
    let in_utc = || TimeZone::UTC.to_timestamp(text.parse::<DateTime>().ok()?).ok();
    text.parse().ok().or_else(in_utc)
}
