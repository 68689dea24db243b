//! The commands that manage schedules.

use clap::Subcommand;
use loom_api::views::Time;
use loom_manifest::{CatchUp, Overlap};

use super::parsers::api_value;

#[derive(Subcommand)]
pub enum ScheduleCommand {
    /// Create a schedule, or replace the one that has this name. Deployments leave it alone
    Set {
        #[command(flatten)]
        schedule: ScheduleName,
        #[command(flatten)]
        settings: ScheduleSettings,
    },
    /// Delete a schedule that `set` made. Its runs continue
    Rm(ScheduleName),
    /// List the schedules, including those that manifests declare
    Ls {
        /// Only the schedules of this flow
        #[arg(long)]
        flow: Option<String>,
        /// Only the schedules whose names begin with this text
        #[arg(long, value_name = "TEXT")]
        prefix: Option<String>,
        /// Only the schedules of this tenant
        #[arg(long)]
        tenant: Option<String>,
    },
    /// Make a schedule skip its occurrences
    Pause(ScheduleName),
    /// End a schedule's pause. The occurrences that it skipped do not run
    Resume(ScheduleName),
    /// Start a run now, even if the schedule is paused
    Run {
        #[command(flatten)]
        schedule: ScheduleName,
        /// An id for this request. A repeat with the same id starts nothing
        #[arg(long)]
        id: Option<String>,
    },
    /// Start the past occurrences that have not run, up to 1,000 of them
    Backfill {
        #[command(flatten)]
        schedule: ScheduleName,
        /// The earliest time, such as 2030-01-31T09:00:00Z
        #[arg(long, value_name = "TIME", value_parser = api_value::<Time>)]
        from: Time,
        /// The latest time. The default is now
        #[arg(long, value_name = "TIME", value_parser = api_value::<Time>)]
        to: Option<Time>,
    },
}

#[derive(clap::Args)]
pub struct ScheduleName {
    /// The schedule's name
    pub name: String,
    /// The schedule's tenant
    #[arg(long)]
    pub tenant: Option<String>,
}

#[derive(clap::Args)]
pub struct ScheduleSettings {
    /// The flow to start
    #[arg(long)]
    pub flow: String,
    /// When to start it, such as "0 9 * * MON-FRI"
    #[arg(long, value_name = "PATTERN")]
    pub cron: String,
    /// The flow's input. In its strings, ${scheduledAt} stands for the time of the occurrence
    #[arg(long, value_name = "JSON", allow_hyphen_values = true)]
    pub input: Option<String>,
    /// The time zone of the pattern, such as Europe/Paris. The default is UTC
    #[arg(long, value_name = "ZONE")]
    pub time_zone: Option<String>,
    /// The subject whose data the runs hold. Erasing that subject deletes the schedule
    #[arg(long)]
    pub subject: Option<String>,
    /// What to do if the previous run has not ended. The default is `skip`
    #[arg(long, value_name = "skip|queue|cancel|allow", value_parser = api_value::<Overlap>)]
    pub overlap: Option<Overlap>,
    /// Which missed occurrences to run. The default is `latest`
    #[arg(long, value_name = "latest|all|none", value_parser = api_value::<CatchUp>)]
    pub catch_up: Option<CatchUp>,
    /// Also pause the schedule
    #[arg(long)]
    pub paused: bool,
}
