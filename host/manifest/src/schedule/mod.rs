//! A schedule's entry in `loom.toml`, and the times at which it is due.
//!
//! Each of those times is an *occurrence*, and the execution that an occurrence starts is a *run*.
//! Nothing here reads the clock or starts a run.

mod cron;

use croner::Cron;
use jiff::{Timestamp, ZonedDateTime, tz::TimeZone};
use loom_journal::{Json, Millis};
use serde::{Deserialize, Serialize};

/// In any string of a schedule's input, this placeholder is replaced by the time of the occurrence.
const SCHEDULED_AT: &str = "${scheduledAt}";

/// `[schedules.NAME]`
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct ScheduleSpec {
    /// The flow that the schedule starts.
    pub flow: String,
    /// The cron pattern that says when the schedule is due.
    pub cron: String,
    /// The IANA time zone in which `cron` is read. The default is UTC.
    pub time_zone: Option<String>,
    /// The flow's input.
    pub input: Option<serde_json::Value>,
    /// The tenant that the runs belong to.
    pub tenant: Option<String>,
    /// What to do with an occurrence if the previous run has not ended.
    #[serde(default)]
    pub overlap: Overlap,
    /// Which missed occurrences to run.
    #[serde(default)]
    pub catch_up: CatchUp,
}

/// What happens to an occurrence if the previous run has not ended.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Overlap {
    /// The occurrence does not run.
    #[default]
    Skip,
    /// The occurrence runs alongside the previous run.
    Allow,
    /// The occurrence runs once the previous run has ended.
    Queue,
    /// The previous run is cancelled, and the occurrence runs once that run has ended.
    Cancel,
}

/// Which occurrences still run after their time has passed, for example because no server was up.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum CatchUp {
    /// Only the latest of the missed occurrences runs.
    #[default]
    Latest,
    /// Every missed occurrence runs, in order.
    All,
    /// An occurrence that is more than a minute late does not run.
    None,
}

/// The times at which a schedule is due.
pub struct ScheduleTimes {
    cron: Cron,
    zone: TimeZone,
}

impl ScheduleTimes {
    fn zoned(&self, time: Millis) -> Option<ZonedDateTime> {
        let whole_second = Timestamp::from_second((time / 1000) as i64).ok()?;
        Some(whole_second.to_zoned_datetime(self.zone.clone()))
    }

    /// The first occurrence after `time`.
    pub fn after(&self, time: Millis) -> Option<Millis> {
        let next = self.cron.find_next_occurrence(&self.zoned(time)?, false).ok()?;
        Some(next.timestamp().as_millisecond() as Millis)
    }

    /// The last occurrence that is not after `time`.
    pub fn at_or_before(&self, time: Millis) -> Option<Millis> {
        let last = self.cron.find_previous_occurrence(&self.zoned(time)?, true).ok()?;
        Some(last.timestamp().as_millisecond() as Millis)
    }
}

impl ScheduleSpec {
    /// Parses `cron` and `time-zone`.
    pub fn times(&self) -> Result<ScheduleTimes, String> {
        let cron = cron::parse(&self.cron)?;
        let zone = TimeZone::get(self.time_zone.as_deref().unwrap_or("UTC"))
            .map_err(|error| format!("{error}; write `time-zone` like \"America/New_York\""))?;
        Ok(ScheduleTimes { cron, zone })
    }

    /// The schedule's first occurrence after `time`, if there is one.
    pub fn next_after(&self, time: Millis) -> Option<Millis> {
        self.times().ok()?.after(time)
    }

    /// The execution id of the run that the schedule `name` starts for its occurrence at `time`.
    pub fn id_at(name: &str, time: Millis) -> String {
        format!("{name}@{}", format_time(time))
    }

    /// The flow's input for the occurrence at `time`.
    pub fn input_at(&self, time: Millis) -> Json {
        let input = self.input.clone().unwrap_or_else(|| serde_json::json!({"scheduledAt": SCHEDULED_AT}));
        Self::fill_in_time(&input.to_string(), time)
    }

    /// Replaces the placeholders in the JSON `input` with the time of an occurrence.
    pub fn fill_in_time(input: &str, time: Millis) -> Json {
        let text = input.replace(SCHEDULED_AT, &format_time(time));
        Json::parse(&text).expect("a formatted time has no character that JSON must escape")
    }
}

fn format_time(time: Millis) -> String {
    Timestamp::from_millisecond(time as i64).unwrap_or_default().to_string()
}
