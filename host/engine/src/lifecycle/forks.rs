//! Starting an execution from a point in another's log. The fork has its own copy of that history.

use std::sync::Arc;

use loom_journal::{
    Body, Digest, Event, ExecutionId, Json, Meta, Sequence, State, Status, Work, payload::Fork,
};
use loom_store::{Asks, Graft, Listing, NewExecution, Question, Row};

use super::is_at_rest;
use crate::{
    By, Engine, Error, Release, Result, Sight,
    clock::after,
    commands::check_new_id,
    driver::question,
    history::check_sequence,
    protection::{correlation_hash, seal_aside},
    replay::module_for,
};

/// What to fork.
#[derive(Clone, Debug, Default)]
pub struct ForkRequest {
    /// The last event to take over. With none, the tip.
    pub at: Option<Sequence>,
    /// The fork's id. With none, one is derived from the request.
    pub id: Option<String>,
    /// A new branch to name it.
    pub branch: Option<String>,
    /// Who forks.
    pub by: By,
}

/// A fork that has been asked for.
#[derive(Clone, Debug)]
pub struct Forked {
    /// Its id.
    pub id: ExecutionId,
    /// True if an earlier request made it.
    pub existed: bool,
}

/// An id that is the same for the same request, so that repeating one whose reply was lost runs nothing twice.
fn derived_id(from: &str, origin: &Row, request: &ForkRequest, file: Option<&Release>) -> String {
    let modules = file.iter().flat_map(|file| file.modules.values()).map(|(module, _)| &module.fingerprint);
    let generation = ExecutionId::from(from).split().1;
    let parts = (origin.id.chain(), generation, request.at, &request.branch, Vec::from_iter(modules));
    Digest::of(&[Json::of(&parts).text().as_bytes()]).to_string()[..20].into()
}

impl Engine {
    /// Makes a fork of `from`, on its module or the one in `file`, and leaves it due. The same
    /// request again gives the same fork.
    pub async fn fork(&self, from: &str, request: ForkRequest, file: Option<&Release>) -> Result<Forked> {
        let (catalog, origin) = (self.host.refresh_catalog().await?, self.locate(from).await?);
        let (at, tenant) = (check_sequence(&origin, request.at)?, origin.id.tenant());
        let id = request.id.clone().unwrap_or_else(|| derived_id(from, &origin, &request, file));
        check_new_id(&catalog, &id, &request.by)?;
        let id = ExecutionId::within(tenant, &id);
        let branch = request.branch.as_ref().map(|name| self.branch_name(tenant, name)).transpose()?;
        if let Some(name) = &branch
            && let Some(other) = self.branch(name).await?.filter(|other| *other != id)
        {
            return Err(Error::Conflict(format!(
                "the branch `{name}` names {other}; choose another, and `loom promote` it"
            )));
        }
        let existed = self.store().find(&id).await?.is_some();
        if !existed {
            let graft = Arc::new(self.prepare_fork(&origin, at, id.clone(), request.by, file).await?);
            self.host.persist(|| self.store().graft(graft.clone())).await?;
            self.host.offer();
        }
        let made = self.store().find(&id).await?.ok_or_else(Error::closing)?;
        // The chain may have moved on since the request was first made.
        let is_latest = ExecutionId::from(from).split().1.is_none();
        let is_that = |(from, point): (ExecutionId, _)| {
            let is_origin = from == origin.id || (is_latest && from.chain() == origin.id.chain());
            is_origin && request.at.is_none_or(|at| at == point)
        };
        let has_module =
            |file: &Release| file.modules.values().any(|(module, _)| module.fingerprint == made.module);
        if !made.forked_from.clone().is_some_and(is_that) || !file.is_none_or(has_module) {
            return Err(Error::Conflict(format!(
                "the execution {id} exists, and is not that fork; choose another id"
            )));
        }
        if let Some(name) = branch {
            self.set_branch(&name, &id.0, None).await?;
        }
        Ok(Forked { id, existed })
    }

    /// The open gates of `tenant` that have a correlation key, of the first `limit`, and whether
    /// there were that many. A fork's do not count while what it was forked from goes on.
    pub async fn correlated(
        &self,
        tenant: Option<&str>,
        key: &str,
        limit: usize,
    ) -> Result<(Vec<(ExecutionId, Question)>, bool)> {
        let (all, mut gates) =
            (self.store().correlated(tenant, &correlation_hash(key), limit).await?, Vec::new());
        let is_full = all.len() == limit;
        for (id, question) in all {
            let mut yields = false;
            for origin in self.forked_from(&id.root()).await? {
                yields |= self.store().head(&origin).await?.is_some_and(|head| !is_at_rest(&head));
            }
            gates.extend((!yields).then_some((id, question)));
        }
        Ok((gates, is_full))
    }

    /// The chains that `chain` descends from by forks, the nearest first.
    pub(super) async fn forked_from(&self, chain: &ExecutionId) -> Result<Vec<ExecutionId>> {
        let mut origins = Vec::new();
        while let Some(row) = self.store().find(origins.last().unwrap_or(chain)).await?
            && let Some((from, _)) = row.forked_from
        {
            origins.push(from.chain());
        }
        Ok(origins)
    }

    async fn prepare_fork(
        &self,
        origin: &Row,
        at: Sequence,
        id: ExecutionId,
        by: By,
        file: Option<&Release>,
    ) -> Result<Graft> {
        if at < origin.compacted {
            return Err(Error::Conflict(format!(
                "{} is compacted through event {}, and cannot be forked before that",
                origin.id, origin.compacted
            )));
        }
        let mut state = self.state(origin, Some(at)).await?;
        if let Some(obstacle) = state.fork_obstacle() {
            let points = self.nearest_fork_points(origin, at).await?;
            return Err(Error::Conflict(format!(
                "{} cannot be forked at event {at}, where {obstacle}; {points}",
                origin.id
            )));
        }
        let file = file.map(|file| module_for(file, &state)).transpose()?;
        let (now, catalog) = (self.now().max(state.updated_at), self.host.catalog());
        let span = state.start.deadline.and(catalog.spec(&state.start)).and_then(|spec| spec.deadline);
        let fork = Fork {
            from: origin.id.clone(),
            written_by: self.state(origin, None).await?.author(at).cloned(),
            seed: self.host.clock.entropy(),
            code_fingerprint: file.map_or(&origin.module, |(module, _)| &module.fingerprint).clone(),
            deadline: span.map(|span| after(now, span.0)),
            owner: by.clone(),
        };
        let (meta, body) = (Meta { by, log: Some(id.clone()), ..Meta::default() }, Body::Forked(fork));
        let event = Event { sequence: at.next(), timestamp: now, meta, body };
        state.id = id.clone();
        state.apply(&event)?;

        let module = match file {
            Some((module, _)) => module.clone(),
            None => self.host.module(&state.module).await.map_err(Error::Conflict)?,
        };
        if let (Some(difference), _) = self.host.replay(&state, module).await? {
            return Err(self.refusal(&state, &origin.id, difference));
        }
        match file {
            Some((module, bytes)) => self.host.keep_module(module, bytes).await?,
            None => drop(self.host.want_module(&state.module).await?),
        }
        let reader = self.host.reader(origin, Sight::Exact).await?;
        let key = reader.opener.key.clone();
        let (mut events, mut chunks) = reader.copy(at).await?;
        let last = events.last().expect("every log has sequence 0").proof.link();
        events.push(self.host.scribe(last, key.clone()).write(&event, &mut chunks));
        let is_asking = |no: &&_| matches!(state[**no].work, Work::Gate(_)) && state[**no].settled.is_none();
        let ask = |no: &_| {
            let question = question(&state, *no, Asks::Answer);
            Question { schema: question.schema.map(|schema| seal_aside(key.as_deref(), schema)), ..question }
        };
        let (first, seal) = (events.remove(0), origin.seal.clone());
        Ok(Graft {
            questions: state.open.iter().filter(is_asking).map(ask).collect(),
            execution: NewExecution {
                id,
                flow: state.flow,
                module: state.module,
                first,
                chunks,
                seal,
                label: origin.label.clone(),
                is_unowned: true,
            },
            events,
            listing: Listing::ready(Status::Running),
            forked_from: Some((origin.id.clone(), at)),
            is_imported: false,
        })
    }

    async fn nearest_fork_points(&self, row: &Row, at: Sequence) -> Result<String> {
        let mut reader = self.host.reader(row, Sight::Exact).await?;
        let (mut state, mut points) = (reader.fold(row.compacted, None).await?, [None; 2]);
        let mut note = |state: &State| match state.sequence < at {
            _ if points[1].is_some() || !state.owed.is_empty() || state.fork_obstacle().is_some() => {}
            true => points[0] = Some(state.sequence),
            false => points[1] = Some(state.sequence),
        };
        note(&state);
        reader.seek(row.compacted.next(), row.tip);
        while let Some(record) = reader.next().await? {
            state.apply(&record.decode()?)?;
            note(&state);
        }
        Ok(match points {
            [Some(before), Some(after)] => format!("the nearest fork points are {before} and {after}"),
            [Some(only), None] | [None, Some(only)] => format!("the nearest fork point is {only}"),
            [None, None] => "what is not compacted has no fork point".into(),
        })
    }
}
