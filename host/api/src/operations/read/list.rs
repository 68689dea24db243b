//! Listing executions. The bulk operations, the statistics and a subject's export use the same filter.

use std::collections::BTreeMap;

use loom_engine::commands;
use loom_journal::{Attributes, ExecutionId, Fingerprint, Json, Millis, Status, payload::SuspendReason};
use loom_manifest::Span;
use loom_store::{Filter, Row};
use serde::de::IgnoredAny;

use crate::{
    access::{Action, Caller},
    context::Context,
    error::{ErrorCode, Result},
    operations::operation::{MAX_PAGE_SIZE, Operation, Route, requests},
    views::{Summary, Time, responses},
};

const DEFAULT_LIMIT: u32 = 100;

requests! {
    /// Lists the executions that match every given filter, newest first.
    List {;
        /// Only executions with this status.
        status: Status,
        /// Only executions of this flow.
        flow: String,
        /// Only executions of this tenant.
        tenant: String,
        /// Only executions that wait on this gate, topic or `__loom_…__` reason.
        waiting_on: String,
        /// Only executions that are suspended for this kind of reason.
        reason: SuspendReason,
        /// Only executions that a failure with this code has ended or is holding up.
        code: String,
        /// Only executions that a step with this name has failed or is holding up.
        step: String,
        /// Only executions that are pinned to the module with this fingerprint.
        module: String,
        /// Only forks of this execution.
        forked_from: String,
        /// Only executions of this subject. The subject is looked up within `tenant`.
        subject: String,
        /// If true, only the root executions of families that are under a legal hold. Requires `operate`.
        held: bool,
        /// Only executions that started longer ago than this duration.
        older_than: Span,
        /// Only executions that started within this duration.
        newer_than: Span,
        /// Only executions that started at or after this time.
        since: Time,
        /// Only executions that started before this time.
        until: Time,
        /// Only executions that have all of these attributes. This is the text of a JSON object.
        attributes: String,
        /// Only executions whose ids begin with this text.
        id_prefix: String,
        /// The `next` of the previous page.
        cursor: String,
        /// The most executions to return. The default is 100, and the maximum is 1,000.
        limit: u32
    }
}

responses! {
    /// One page of a list of executions.
    Page {
        /// The executions on this page.
        executions: Vec<Summary>;
        /// The `cursor` for the next page. It is absent if there are certainly no more.
        next: String
    }
}

impl Operation for List {
    type Output = Page;
    const ROUTE: Route = Route::get("/v1/executions", Action::Read);

    async fn run(self, context: &Context, caller: &Caller) -> Result<Page> {
        let page = self.rows(context, caller).await?;
        Ok(Page { executions: page.rows.into_iter().map(Summary::from).collect(), next: page.next })
    }
}

/// A [`Page`] whose rows have not been turned into views.
#[derive(Default)]
pub(crate) struct RowPage {
    pub(crate) rows: Vec<Row>,
    pub(crate) next: Option<String>,
}

impl List {
    /// Returns the cursor of the page that begins after `row`.
    pub(crate) fn cursor_after(row: &Row) -> String {
        format!("{}:{}", row.started_at, row.id)
    }

    /// Returns one page of the matching rows that `caller` may see.
    pub(crate) async fn rows(self, context: &Context, caller: &Caller) -> Result<RowPage> {
        let Some(filter) = self.into_filter(context, caller).await? else { return Ok(RowPage::default()) };
        let rows = context.store().list(&filter).await?;
        if rows.is_empty() {
            check_names_exist(context, caller, &filter).await?;
        }
        let next = if rows.len() == filter.limit { rows.last().map(Self::cursor_after) } else { None };
        Ok(RowPage { rows, next })
    }

    /// Returns the store's filter, narrowed to the caller's grant. Returns `None` if nothing can match.
    async fn into_filter(self, context: &Context, caller: &Caller) -> Result<Option<Filter>> {
        let flows = match self.flow {
            Some(flow) => {
                caller.require_flow(&flow)?;
                vec![flow]
            }
            None => caller.grant.flows.clone(),
        };
        let module = self.module.as_deref().map(parse_fingerprint).transpose()?;
        if self.held.is_some() {
            caller.require(Action::Operate)?;
        }
        let tenant = caller.resolve_tenant(self.tenant)?;
        let mut subjects = Vec::new();
        if let Some(name) = &self.subject {
            subjects = match loom_admin::subject_ids(&context.engine, tenant.as_deref(), name).await {
                // An error would let a token for some flows find out which subjects the other flows have.
                Err(loom_engine::Error::NotFound(_)) if !caller.grant.flows.is_empty() => return Ok(None),
                result => result?,
            };
        }
        let mut forked_from = Vec::new();
        if let Some(id) = &self.forked_from {
            // A chain's id names both its latest execution and its first.
            let id = ExecutionId::for_tenant(caller.tenant(), id);
            forked_from = vec![context.locate(caller, &id.0).await?.id, id];
        }
        let mut attributes = Vec::new();
        if let Some(text) = &self.attributes {
            for (name, value) in parse_attributes(text)?.0 {
                attributes.push(context.engine.keys().terms_to_search(&name, &value).await?);
            }
        }
        if self.id_prefix.as_deref() == Some("") {
            return Err(ErrorCode::Invalid.with("`idPrefix` is empty, and would match every execution"));
        }
        let id_prefix =
            self.id_prefix.map(|prefix| ExecutionId::for_tenant(tenant.as_deref(), &prefix).to_string());
        let ago = |span: Span| context.engine.now().saturating_sub(span.0);
        Ok(Some(Filter {
            status: self.status,
            flows,
            tenant,
            subjects,
            module,
            waiting_on: self.waiting_on,
            reason: self.reason,
            code: self.code,
            step: self.step,
            forked_from,
            has_legal_hold: self.held == Some(true),
            attributes,
            id_prefix,
            since: self.newer_than.map(ago).into_iter().chain(self.since.map(|time| time.0)).max(),
            until: self.older_than.map(ago).into_iter().chain(self.until.map(|time| time.0)).min(),
            before: self.cursor.map(|cursor| parse_cursor(caller, &cursor)).transpose()?,
            limit: self.limit.unwrap_or(DEFAULT_LIMIT).min(MAX_PAGE_SIZE) as usize,
        }))
    }
}

fn parse_attributes(text: &str) -> Result<Attributes> {
    let invalid = |why: &str| ErrorCode::Invalid.with(format!("invalid `attributes`: {why}"));
    let given =
        Json::parse(text).map_err(|_| invalid("give a JSON object, such as {\"customer\": \"c-7\"}"))?;
    let attributes = Attributes::default().with(&given).map_err(|why| invalid(&why))?;
    // A filter that was dropped would match too much, and a bulk command would then act on too much.
    if attributes.is_empty() {
        return Err(invalid("give at least one attribute with a value"));
    }
    let names: BTreeMap<String, IgnoredAny> = serde_json::from_str(text).unwrap_or_default();
    if names.len() != attributes.0.len() {
        return Err(invalid("no attribute has the value `null`"));
    }
    Ok(attributes)
}

/// The `blake3:` prefix is optional.
fn parse_fingerprint(text: &str) -> Result<Fingerprint> {
    let hash = text.trim_start_matches("blake3:");
    if hash.parse::<blake3::Hash>().is_err() {
        return Err(ErrorCode::Invalid.with("give a module's whole fingerprint, as `loom show` prints it"));
    }
    Ok(Fingerprint(format!("blake3:{hash}").into()))
}

/// The inverse of [`List::cursor_after`].
fn parse_cursor(caller: &Caller, cursor: &str) -> Result<(Millis, ExecutionId)> {
    if let Some((started_at, id)) = cursor.split_once(':')
        && let Ok(started_at) = started_at.parse()
    {
        return Ok((started_at, ExecutionId::for_tenant(caller.tenant(), id)));
    }
    Err(ErrorCode::Invalid.with("invalid `cursor`: give the `next` of the previous page"))
}

/// Refuses a filter whose tenant or flow is not deployed and has no executions. The name is probably
/// misspelt, and an empty list would hide that.
async fn check_names_exist(context: &Context, caller: &Caller, filter: &Filter) -> Result<()> {
    // A token's own tenant and flows were checked when the token was created.
    if caller.grant.tenant.is_none() && filter.tenant.is_some() {
        let any_of_tenant = Filter { tenant: filter.tenant.clone(), limit: 1, ..Filter::default() };
        if context.store().list(&any_of_tenant).await?.is_empty() {
            commands::check_deployed(&context.engine, filter.tenant.as_deref(), &[]).await?;
        }
    }
    if caller.grant.flows.is_empty() && !filter.flows.is_empty() {
        let any_of_flow = Filter {
            tenant: caller.grant.tenant.clone(),
            flows: filter.flows.clone(),
            limit: 1,
            ..Filter::default()
        };
        if context.store().list(&any_of_flow).await?.is_empty() {
            commands::check_deployed(&context.engine, None, &filter.flows).await?;
        }
    }
    Ok(())
}
