//! A point in time, as a request gives it.

use loom_journal::Millis;
use serde::{Deserialize, Serialize};

/// A smaller number of milliseconds is a time before 1973, so the caller must have meant seconds.
const EARLIEST: Millis = 100_000_000_000;

/// A point in time: milliseconds since 1970, or text such as `2030-01-31T09:00:00Z`.
#[derive(Clone, Copy, Debug, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(try_from = "WrittenTime")]
pub struct Time(pub Millis);

/// Milliseconds since 1970, or text such as `2030-01-31T09:00:00Z`.
#[derive(Deserialize, schemars::JsonSchema)]
#[serde(untagged, expecting = "a time is milliseconds since 1970, or text such as \"2030-01-31T09:00:00Z\"")]
enum WrittenTime {
    Millis(Millis),
    Text(String),
}

impl TryFrom<WrittenTime> for Time {
    type Error = String;

    fn try_from(time: WrittenTime) -> Result<Self, String> {
        match time {
            WrittenTime::Millis(millis @ EARLIEST..) => Ok(Self(millis)),
            WrittenTime::Millis(number) => {
                Err(format!("the time {number} is before 1973; give milliseconds since 1970, not seconds"))
            }
            WrittenTime::Text(text) if let Ok(millis) = text.parse() => {
                WrittenTime::Millis(millis).try_into()
            }
            WrittenTime::Text(text) => match text.parse::<jiff::Timestamp>() {
                Ok(time) => Ok(Self(time.as_millisecond().max(0) as Millis)),
                Err(_) => Err(format!(
                    "{:?} is not a valid time with a zone; write it like \"2030-01-31T09:00:00Z\" or \"2030-01-31T10:00+01:00\"",
                    loom_journal::excerpt(&text)
                )),
            },
        }
    }
}
