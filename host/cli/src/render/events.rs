//! The output of `logs`.

use anstyle::Style;
use loom_journal::Envelope;

use super::{
    format::{CELL_WIDTH, preview, system_time},
    printer::{Printer, json_lines},
};
use crate::{
    exit::CommandResult,
    terminal::{BAD, GOOD, PLAIN, QUIET, WAITING, escape_line, print},
};

impl Printer {
    /// The columns have fixed widths, so that later pages line up with this page.
    pub fn events(&self, events: &[Envelope]) -> CommandResult {
        if self.json {
            return json_lines(events);
        }
        for event in events {
            let time = humantime::format_rfc3339_millis(system_time(event.timestamp));
            let style = event_style(event);
            let event_type = escape_line(&event.event_type);
            let id = escape_line(event.metadata.id.as_deref().unwrap_or_default());
            let payload = preview(&event.payload, CELL_WIDTH);
            print(&format!(
                "{QUIET}{:>5}  {time}{QUIET:#}  {style}{event_type:<19}{style:#}  {id:<14}  {payload}",
                event.sequence
            ))?;
        }
        Ok(())
    }
}

fn event_style(event: &Envelope) -> Style {
    let type_ends_with = |endings: &[&str]| endings.iter().any(|ending| event.event_type.ends_with(ending));
    if event.metadata.domain {
        PLAIN.italic()
    } else if type_ends_with(&["COMPLETED", "DONE"]) {
        GOOD
    } else if type_ends_with(&["FAILED", "CANCELLED", "DENIED", "REFUSED", "INDOUBT", "BLOCKED", "EXCEEDED"])
    {
        BAD
    } else if type_ends_with(&["SUSPENDED", "RETRYING", "RECOVERED", "TIMED_OUT"]) {
        WAITING
    } else {
        PLAIN
    }
}
