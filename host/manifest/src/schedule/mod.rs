//! A schedule's entry in `loom.toml`, and the times at which it is due.

mod cron;

use croner::Cron;
use jiff::{Timestamp, ZonedDateTime, tz::TimeZone};
use loom_journal::{Json, Millis};
use serde::{Deserialize, Serialize};

/// Stands for the occurrence's time, in any string of a schedule's input.
const SCHEDULED_AT: &str = "${scheduledAt}";

/// `[schedules.NAME]`
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct ScheduleSpec {
    /// What it starts.
    pub flow: String,
    /// When.
    pub cron: String,
    /// The IANA zone that `cron` is read in, if not UTC.
    pub time_zone: Option<String>,
    /// The flow's input.
    pub input: Option<serde_json::Value>,
    /// Whom it runs for.
    pub tenant: Option<String>,
    /// What to do when the last run has not ended.
    #[serde(default)]
    pub overlap: Overlap,
    /// Which missed occurrences to run.
    #[serde(default)]
    pub catch_up: CatchUp,
}

/// What becomes of an occurrence when the last run has not ended.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Overlap {
    /// It does not run.
    #[default]
    Skip,
    /// It runs beside that one.
    Allow,
    /// It runs after that one.
    Queue,
    /// It cancels that one, and runs after it.
    Cancel,
}

/// Which occurrences run after their time, as when no server was up.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum CatchUp {
    /// Only the last.
    #[default]
    Latest,
    /// Each, in order.
    All,
    /// None that is over a minute late.
    None,
}

/// A schedule's times.
pub struct Times(Cron, TimeZone);

impl Times {
    fn zoned(&self, time: Millis) -> Option<ZonedDateTime> {
        Some(Timestamp::from_second((time / 1000) as i64).ok()?.to_zoned_datetime(self.1.clone()))
    }

    /// The first occurrence after `time`.
    pub fn after(&self, time: Millis) -> Option<Millis> {
        let next = self.0.find_next_occurrence(&self.zoned(time)?, false).ok()?;
        Some(next.timestamp().as_millisecond() as Millis)
    }

    /// The last occurrence that is not after `time`.
    pub fn at_or_before(&self, time: Millis) -> Option<Millis> {
        let last = self.0.find_previous_occurrence(&self.zoned(time)?, true).ok()?;
        Some(last.timestamp().as_millisecond() as Millis)
    }
}

impl ScheduleSpec {
    /// Parses `cron` and `time-zone`.
    pub fn times(&self) -> Result<Times, String> {
        let cron = cron::parse(&self.cron)?;
        let zone = TimeZone::get(self.time_zone.as_deref().unwrap_or("UTC"))
            .map_err(|error| format!("{error}; write `time-zone` like \"America/New_York\""))?;
        Ok(Times(cron, zone))
    }

    /// Its next occurrence after `time`, if it has one.
    pub fn next_after(&self, time: Millis) -> Option<Millis> {
        self.times().ok()?.after(time)
    }

    /// The execution id of the occurrence at `time`, for the schedule `name`.
    pub fn id_at(name: &str, time: Millis) -> String {
        format!("{name}@{}", format_time(time))
    }

    /// The flow's input for the occurrence at `time`.
    pub fn input_at(&self, time: Millis) -> Json {
        let input = self.input.clone().unwrap_or_else(|| serde_json::json!({"scheduledAt": SCHEDULED_AT}));
        let text = input.to_string().replace(SCHEDULED_AT, &format_time(time));
        Json::parse(&text).expect("a time needs no escape")
    }
}

fn format_time(time: Millis) -> String {
    Timestamp::from_millisecond(time as i64).unwrap_or_default().to_string()
}
