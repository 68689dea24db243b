//! Formats single values as text.

use std::time::{Duration, SystemTime};

use anstyle::Style;
use loom_api::views::FailureView;
use loom_journal::{Json, Millis, Status, code};
use loom_manifest::Span;
use serde::Serialize;
use serde_json::value::RawValue;

use crate::terminal::{BAD, GOOD, PLAIN, WAITING, truncate};

/// The width at which a value in a table is cut. `--json` prints the whole value.
pub(super) const CELL_WIDTH: usize = 72;
/// The width at which a value on a line of its own is cut.
pub(super) const LINE_WIDTH: usize = 400;

pub(super) fn minified(value: &RawValue) -> String {
    match Json::parse(value.get()) {
        Ok(json) => json.minified(),
        Err(_) => value.get().into(),
    }
}

/// Returns `value` on one line, cut at `max_width`.
pub(super) fn preview(value: &RawValue, max_width: usize) -> String {
    truncate(&minified(value), max_width)
}

pub(super) fn system_time(at: Millis) -> SystemTime {
    SystemTime::UNIX_EPOCH + Duration::from_millis(at)
}

pub(super) fn timestamp(at: Millis) -> String {
    humantime::format_rfc3339_seconds(system_time(at)).to_string()
}

/// Formats a duration. From one minute on, the milliseconds are left out.
pub(super) fn duration(millis: u64) -> String {
    Span(if millis < 60_000 { millis } else { millis / 1000 * 1000 }).to_string()
}

/// Returns the name that an enum's variant has in JSON.
pub(super) fn variant_name(variant: impl Serialize) -> String {
    Json::of(&variant).text().trim_matches('"').into()
}

pub(super) fn failure(error: &FailureView) -> String {
    let mut text = format!("{}: {}", error.code, error.message);
    if let Some(data) = &error.data
        && error.code != code::FAILED
    {
        text += &format!("\ndata: {}", preview(data, LINE_WIDTH));
    }
    text
}

/// Shows where a replay departed from its log.
pub(super) fn divergence(expected: &str, actual: &str) -> String {
    format!("the log has:   {expected}\nthe code does: {actual}")
}

pub(super) fn status_style(status: Status) -> Style {
    match status {
        Status::Completed | Status::Continued => GOOD,
        Status::Failed | Status::Cancelled => BAD,
        Status::Suspended => WAITING,
        Status::Pending | Status::Running => PLAIN,
    }
}
