//! Choosing executions by what they are, in place of by their ids.

use clap::builder::{PossibleValuesParser, TypedValueParser};
use loom_api::operations::List;
use loom_journal::{Status, payload::SuspendReason};
use loom_manifest::Span;

use super::field;

#[derive(clap::Args)]
#[command(next_help_heading = "Filters")]
pub struct Filters {
    /// Only this status
    #[arg(long, value_parser = PossibleValuesParser::new(Status::ALL.map(Status::name)).try_map(|it| field::<Status>(&it)))]
    status: Option<Status>,
    /// Only this flow
    #[arg(long)]
    flow: Option<String>,
    /// Only this tenant
    #[arg(long)]
    tenant: Option<String>,
    /// Only those waiting on this gate, topic or `__loom_…__` reason
    #[arg(long, value_name = "NAME")]
    waiting_on: Option<String>,
    /// Only those parked for this sort of reason
    #[arg(long, value_name = "REASON")]
    #[arg(value_parser = PossibleValuesParser::new(SuspendReason::ALL.map(SuspendReason::name)).try_map(|it| field::<SuspendReason>(&it)))]
    parked: Option<SuspendReason>,
    /// Only those that a failure with this code ended, or holds up
    #[arg(long)]
    code: Option<String>,
    /// Only those that the step of this name failed, or holds up
    #[arg(long)]
    step: Option<String>,
    /// Only those that pin the module with this fingerprint
    #[arg(long, value_name = "HASH")]
    on_module: Option<String>,
    /// Only the forks of this execution
    #[arg(long, value_name = "ID")]
    forked_from: Option<String>,
    /// Only those of this subject
    #[arg(long)]
    subject: Option<String>,
    /// Only the roots of the families that are under a legal hold
    #[arg(long)]
    held: bool,
    /// Only those started longer ago than this
    #[arg(long, value_name = "AGE", value_parser = field::<Span>)]
    older_than: Option<Span>,
    /// Only those started within this
    #[arg(long, value_name = "AGE", value_parser = field::<Span>)]
    newer_than: Option<Span>,
}

impl From<Filters> for List {
    fn from(it: Filters) -> Self {
        Self {
            status: it.status,
            flow: it.flow,
            tenant: it.tenant,
            waiting_on: it.waiting_on,
            reason: it.parked,
            code: it.code,
            step: it.step,
            module: it.on_module,
            forked_from: it.forked_from,
            subject: it.subject,
            held: it.held.then_some(true),
            older_than: it.older_than,
            newer_than: it.newer_than,
            cursor: None,
            limit: None,
        }
    }
}

/// The executions of a command that is given no id.
#[derive(clap::Args)]
#[group(skip)]
pub struct Targets {
    /// With filters, only list the executions that it would act on
    #[arg(long, conflicts_with = "id")]
    pub dry_run: bool,
    #[command(flatten)]
    pub filters: Filters,
}
