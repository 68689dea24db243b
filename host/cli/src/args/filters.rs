//! The options that select executions by their properties instead of by id.

use clap::builder::{PossibleValuesParser, TypedValueParser};
use loom_api::operations::List;
use loom_journal::{Status, payload::SuspendReason};
use loom_manifest::Span;

use super::parsers::api_value;

#[derive(clap::Args)]
#[command(next_help_heading = "Filters")]
pub struct Filters {
    /// Only executions with this status
    #[arg(long)]
    #[arg(value_parser = PossibleValuesParser::new(Status::ALL.map(Status::name)).try_map(|name| api_value::<Status>(&name)))]
    status: Option<Status>,
    /// Only executions of this flow
    #[arg(long)]
    flow: Option<String>,
    /// Only executions of this tenant
    #[arg(long)]
    tenant: Option<String>,
    /// Only executions that wait on this gate, topic or `__loom_…__` reason
    #[arg(long, value_name = "NAME")]
    waiting_on: Option<String>,
    /// Only executions that are parked for this kind of reason
    #[arg(long, value_name = "REASON")]
    #[arg(value_parser = PossibleValuesParser::new(SuspendReason::ALL.map(SuspendReason::name)).try_map(|name| api_value::<SuspendReason>(&name)))]
    parked: Option<SuspendReason>,
    /// Only executions that a failure with this code has ended or is holding up
    #[arg(long)]
    code: Option<String>,
    /// Only executions that a failure of this step has ended or is holding up
    #[arg(long)]
    step: Option<String>,
    /// Only executions that are pinned to the module with this fingerprint
    #[arg(long, value_name = "HASH")]
    on_module: Option<String>,
    /// Only the forks of this execution
    #[arg(long, value_name = "ID")]
    forked_from: Option<String>,
    /// Only executions of this data subject
    #[arg(long)]
    subject: Option<String>,
    /// Only the root executions of families that are under a legal hold
    #[arg(long)]
    held: bool,
    /// Only executions that started more than this long ago
    #[arg(long, value_name = "AGE", value_parser = api_value::<Span>)]
    older_than: Option<Span>,
    /// Only executions that started less than this long ago
    #[arg(long, value_name = "AGE", value_parser = api_value::<Span>)]
    newer_than: Option<Span>,
}

impl From<Filters> for List {
    fn from(filters: Filters) -> Self {
        Self {
            status: filters.status,
            flow: filters.flow,
            tenant: filters.tenant,
            waiting_on: filters.waiting_on,
            reason: filters.parked,
            code: filters.code,
            step: filters.step,
            module: filters.on_module,
            forked_from: filters.forked_from,
            subject: filters.subject,
            held: filters.held.then_some(true),
            older_than: filters.older_than,
            newer_than: filters.newer_than,
            cursor: None,
            limit: None,
            ..Self::default()
        }
    }
}

/// The options with which a command acts on many executions instead of one id.
#[derive(clap::Args)]
#[group(skip)]
pub struct BulkArgs {
    /// With filters, list the executions that the command would act on, and change nothing
    #[arg(long, conflicts_with = "id")]
    pub dry_run: bool,
    #[command(flatten)]
    pub filters: Filters,
}
