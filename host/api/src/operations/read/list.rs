use loom_engine::commands;
use loom_journal::{ExecutionId, Fingerprint, Status, payload::Reason};
use loom_manifest::Span;
use loom_store::{Filter, Row};

use crate::{
    access::{Action, Caller},
    context::Api,
    error::{ErrorCode, Result},
    operations::operation::{Operation, PAGE, Route, get, requests},
    views::{Summary, answers},
};

requests! {
    /// Lists executions, newest first.
    List {;
        /// Only this status.
        status: Status,
        /// Only this flow.
        flow: String,
        /// Only this tenant.
        tenant: String,
        /// Only those waiting on this gate, topic or `__loom_…__` reason.
        waiting_on: String,
        /// Only those suspended for this sort of reason.
        reason: Reason,
        /// Only those that a failure with this code ended, or holds up.
        code: String,
        /// Only those that the step of this name failed, or holds up.
        step: String,
        /// Only those that pin this module.
        module: String,
        /// Only the forks of this execution.
        forked_from: String,
        /// Only those of this subject, which is the `tenant`'s.
        subject: String,
        /// With true, only the roots of the families that are under a legal hold.
        held: bool,
        /// Only those started longer ago than this.
        older_than: Span,
        /// Only those started within this.
        newer_than: Span,
        /// The `next` of the page before.
        cursor: String,
        /// At most this many: 100 unless given, and never over 1,000.
        limit: u32
    }
}

answers! {
    /// Part of a list.
    Page {
        /// Its lines.
        executions: Vec<Summary>;
        /// The cursor of the next part, if there may be one.
        next: String
    }
}

impl List {
    pub(crate) fn cursor_after(row: &Row) -> String {
        format!("{}:{}", row.started_at, row.id)
    }

    pub(crate) async fn rows(self, api: &Api, caller: &Caller) -> Result<(Vec<Row>, Option<String>)> {
        self.flow.iter().try_for_each(|flow| caller.check_flow(flow))?;
        let ago = |span: Span| api.engine.now().saturating_sub(span.0);
        let place = |cursor: &str| {
            let (time, id) = cursor.split_once(':')?;
            Some((time.parse().ok()?, ExecutionId::within(caller.grant.tenant.as_deref(), id)))
        };
        let foreign = || ErrorCode::Invalid.with("the `cursor` is not the `next` of a page");
        let module = self.module.as_deref().map(|it| it.trim_start_matches("blake3:"));
        if module.is_some_and(|hash| hash.parse::<blake3::Hash>().is_err()) {
            return Err(
                ErrorCode::Invalid.with("give a module's whole fingerprint, as `loom show` prints it")
            );
        }
        caller.may(self.held.map(|_| Action::Operate))?;
        let (tenant, mut subjects, mut forked_from) = (caller.tenant(self.tenant)?, Vec::new(), Vec::new());
        if let Some(name) = &self.subject {
            subjects = match loom_admin::subject_ids(&api.engine, tenant.as_deref(), name).await {
                // A refusal would tell a token for some flows which people the other flows know.
                Err(loom_engine::Error::NotFound(_)) if !caller.grant.flows.is_empty() => {
                    return Ok((Vec::new(), None));
                }
                found => found?,
            };
        }
        if let Some(id) = &self.forked_from {
            // A chain's id means its first execution too.
            let id = ExecutionId::within(caller.grant.tenant.as_deref(), id);
            forked_from = vec![api.locate(caller, &id.0).await?.id, id];
        }
        let filter = Filter {
            status: self.status,
            flows: self.flow.map_or_else(|| caller.grant.flows.clone(), |flow| vec![flow]),
            tenant,
            subjects,
            module: module.map(|hash| Fingerprint(format!("blake3:{hash}").into())),
            waiting_on: self.waiting_on,
            reason: self.reason,
            code: self.code,
            step: self.step,
            forked_from,
            is_held: self.held == Some(true),
            since: self.newer_than.map(ago),
            until: self.older_than.map(ago),
            before: self.cursor.map(|cursor| place(&cursor).ok_or_else(foreign)).transpose()?,
            limit: self.limit.unwrap_or(100).min(PAGE) as usize,
        };
        let rows = api.store().list(&filter).await?;
        if rows.is_empty() {
            api.check_spelling(caller, &filter).await?;
        }
        let next = rows.last().filter(|_| rows.len() == filter.limit).map(Self::cursor_after);
        Ok((rows, next))
    }
}

impl Operation for List {
    type Output = Page;
    const ROUTE: Route = get("/v1/executions", Action::Read);

    async fn run(self, api: &Api, caller: &Caller) -> Result<Page> {
        let (rows, next) = self.rows(api, caller).await?;
        Ok(Page { executions: rows.into_iter().map(Summary::from).collect(), next })
    }
}

impl Api {
    /// Refuses a filter's tenant or flow if it is not deployed and no execution has it either.
    /// An empty list would look as though nothing were wrong.
    async fn check_spelling(&self, caller: &Caller, filter: &Filter) -> Result<()> {
        // A token's own tenant and flows were checked when it was made.
        let own_tenant = &caller.grant.tenant;
        if own_tenant.is_none() && filter.tenant.is_some() {
            let any = Filter { tenant: filter.tenant.clone(), limit: 1, ..Filter::default() };
            if self.store().list(&any).await?.is_empty() {
                commands::check_deployed(&self.engine, filter.tenant.as_deref(), &[]).await?;
            }
        }
        if caller.grant.flows.is_empty() && !filter.flows.is_empty() {
            let any = Filter {
                tenant: own_tenant.clone(),
                flows: filter.flows.clone(),
                limit: 1,
                ..Filter::default()
            };
            if self.store().list(&any).await?.is_empty() {
                commands::check_deployed(&self.engine, None, &filter.flows).await?;
            }
        }
        Ok(())
    }
}
