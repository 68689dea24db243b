//! The options that select executions by their properties instead of by id.

use clap::builder::{NonEmptyStringValueParser, PossibleValuesParser, TypedValueParser};
use loom_api::{operations::List, views::Time};
use loom_journal::{Json, Status, payload::SuspendReason};
use loom_manifest::Span;

use super::parsers::{Attribute, api_value, attribute, collect_attributes};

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
    /// Only executions that started at or after this time, such as 2030-01-31T09:00:00Z
    #[arg(long, value_name = "TIME", value_parser = api_value::<Time>)]
    since: Option<Time>,
    /// Only executions that started before this time
    #[arg(long, value_name = "TIME", value_parser = api_value::<Time>)]
    until: Option<Time>,
    /// Only executions that have this attribute. If you repeat this option, they must have all of them
    #[arg(long, value_name = "NAME=VALUE", value_parser = attribute)]
    attribute: Vec<Attribute>,
    /// Only executions whose ids begin with this text
    #[arg(long, value_name = "TEXT", value_parser = NonEmptyStringValueParser::new())]
    id_prefix: Option<String>,
}

impl TryFrom<Filters> for List {
    type Error = String;

    fn try_from(filters: Filters) -> Result<Self, String> {
        let attributes = collect_attributes(&filters.attribute)?;
        Ok(Self {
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
            since: filters.since,
            until: filters.until,
            attributes: attributes.map(|attributes| Json::of(&attributes).text().into()),
            id_prefix: filters.id_prefix,
            cursor: None,
            limit: None,
        })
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
