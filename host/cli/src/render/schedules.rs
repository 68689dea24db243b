//! The output of `schedule`.

use loom_api::operations::{ScheduleDetails, ScheduledRuns};

use super::{
    format::timestamp,
    printer::{Printer, json_lines},
};
use crate::{
    exit::CommandResult,
    terminal::{PLAIN, QUIET, Table, WAITING, note, print},
};

impl Printer {
    pub fn schedules(&self, schedules: &[ScheduleDetails]) -> CommandResult {
        if self.json {
            return json_lines(schedules);
        }
        if schedules.is_empty() {
            note("loom", QUIET, "no schedules");
            return Ok(());
        }
        let header = ["NAME", "FLOW", "CRON", "NEXT", "FROM", "TENANT", "LAST RUN"];
        let mut table = Table::new(&header).styled_column(3);
        for schedule in schedules {
            let cron = match &schedule.time_zone {
                Some(zone) => format!("{} ({zone})", schedule.cron),
                None => schedule.cron.clone(),
            };
            let next = match schedule.next_at {
                _ if schedule.paused => "paused".into(),
                _ if schedule.refused => "refused; see `loom doctor`".into(),
                Some(time) => timestamp(time),
                None => "never".into(),
            };
            let origin = if schedule.in_manifest { "manifest" } else { "set" };
            let tenant = schedule.tenant.as_deref().unwrap_or_default();
            let last_run = schedule.last_run.as_ref().map_or("", |id| &id.0);
            table.add_row(
                if schedule.paused || schedule.refused { WAITING } else { PLAIN },
                &[&schedule.name, &schedule.flow, &cron, &next, origin, tenant, last_run],
            );
        }
        print(&table.render())
    }

    pub fn schedule_set(&self, schedule: ScheduleDetails) -> CommandResult {
        if self.server_url.is_none() {
            let serve = self.command_line("serve", &[], "");
            note("note", QUIET, &format!("a schedule starts its runs only while `{serve}` is running"));
        }
        self.schedules(&[schedule])
    }

    pub fn scheduled_runs(&self, runs: &ScheduledRuns) -> CommandResult {
        if runs.executions.is_empty() {
            note("loom", QUIET, "the schedule has no occurrence in that period");
        }
        self.json_or_ids(runs, &runs.executions)
    }
}
