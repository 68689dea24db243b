//! Starting an execution from a point in another's log. The fork has its own copy of that history.

use std::sync::Arc;

use loom_engine::{
    By, Engine, Error, Result, after,
    commands::{self, Release, check_new_id},
    history::{Redaction, check_sequence},
    question,
    storage::seal_text,
};
use loom_journal::{
    Body, Digest, Event, ExecutionId, Json, Meta, Sequence, State, Status, Work, payload::Fork,
};
use loom_store::{Asks, Graft, Listing, NewExecution, Question, Row};

use crate::branches::{branch_name, set_branch};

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
    let modules = file.into_iter().flat_map(Release::fingerprints);
    let generation = ExecutionId::from(from).split().1;
    let parts = (origin.id.chain(), generation, request.at, &request.branch, Vec::from_iter(modules));
    Digest::of(&[Json::of(&parts).text().as_bytes()]).to_string()[..20].into()
}

/// Makes a fork of `from`, on its module or the one in `file`, and leaves it due. The same
/// request again gives the same fork.
pub async fn fork(
    engine: &Engine,
    from: &str,
    request: ForkRequest,
    file: Option<&Release>,
) -> Result<Forked> {
    let (catalog, origin) = (engine.refresh_catalog().await?, engine.history().locate(from).await?);
    let (at, tenant) = (check_sequence(&origin, request.at)?, origin.id.tenant());
    let id = request.id.clone().unwrap_or_else(|| derived_id(from, &origin, &request, file));
    check_new_id(&catalog, &id, &request.by)?;
    let id = ExecutionId::within(tenant, &id);
    let branch = request.branch.as_ref().map(|name| branch_name(engine, tenant, name)).transpose()?;
    if let Some(name) = &branch
        && let Some(other) = engine.history().branch(name).await?.filter(|other| *other != id)
    {
        return Err(Error::Conflict(format!(
            "the branch `{name}` names {other}; choose another, and `loom promote` it"
        )));
    }
    let existed = engine.store().find(&id).await?.is_some();
    if !existed {
        let graft = Arc::new(prepare_fork(engine, &origin, at, id.clone(), request.by, file).await?);
        engine.storage().retry_store(|| engine.store().graft(graft.clone())).await?;
        engine.announce_work();
    }
    let made = engine.store().find(&id).await?.ok_or_else(Error::subject_is_closing)?;
    // The chain may have moved on since the request was first made.
    let is_latest = ExecutionId::from(from).split().1.is_none();
    let is_that = |(from, point): (ExecutionId, _)| {
        let is_origin = from == origin.id || (is_latest && from.chain() == origin.id.chain());
        is_origin && request.at.is_none_or(|at| at == point)
    };
    let has_module = |file: &Release| file.fingerprints().any(|module| *module == made.module);
    if !made.forked_from.clone().is_some_and(is_that) || !file.is_none_or(has_module) {
        return Err(Error::Conflict(format!(
            "the execution {id} exists, and is not that fork; choose another id"
        )));
    }
    if let Some(name) = branch {
        set_branch(engine, &name, &id.0, None).await?;
    }
    Ok(Forked { id, existed })
}

async fn prepare_fork(
    engine: &Engine,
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
    let mut state = engine.history().state(origin, Some(at)).await?;
    if let Some(obstacle) = state.fork_obstacle() {
        let points = nearest_fork_points(engine, origin, at).await?;
        return Err(Error::Conflict(format!(
            "{} cannot be forked at event {at}, where {obstacle}; {points}",
            origin.id
        )));
    }
    let file = file.map(|file| file.module_for(&state)).transpose()?;
    let (now, catalog) = (engine.now().max(state.updated_at), engine.catalog());
    let span = state.start.deadline.and(catalog.spec(&state.start)).and_then(|spec| spec.deadline);
    let fork = Fork {
        from: origin.id.clone(),
        written_by: engine.history().state(origin, None).await?.author(at).cloned(),
        seed: engine.clock().entropy(),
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
        None => engine.modules().load(&state.module).await.map_err(Error::Conflict)?,
    };
    commands::require_replay(engine, &state, &origin.id, module).await?;
    match file {
        Some((module, bytes)) => engine.modules().save(module, bytes).await?,
        None => drop(engine.modules().reserve(&state.module).await?),
    }
    let reader = engine.history().reader(origin, Redaction::Exact).await?;
    let key = reader.opener.key().cloned();
    let (mut events, mut chunks) = reader.copy(at).await?;
    let last = events.last().expect("every log has sequence 0").proof.link();
    events.push(engine.keys().encoder(last, key.clone()).write(&event, &mut chunks));
    let is_asking = |no: &&_| matches!(state[**no].work, Work::Gate(_)) && state[**no].settled.is_none();
    let ask = |no: &_| {
        let question = question(&state, *no, Asks::Answer);
        Question { schema: question.schema.map(|schema| seal_text(key.as_deref(), schema)), ..question }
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

async fn nearest_fork_points(engine: &Engine, row: &Row, at: Sequence) -> Result<String> {
    let mut reader = engine.history().reader(row, Redaction::Exact).await?;
    let (mut state, mut points) = (reader.fold(row.compacted, None).await?, [None; 2]);
    let mut note = |state: &State| match state.sequence < at {
        _ if points[1].is_some() || !state.owed.is_empty() || state.fork_obstacle().is_some() => {}
        true => points[0] = Some(state.sequence),
        false => points[1] = Some(state.sequence),
    };
    note(&state);
    reader.seek(row.compacted.next(), row.tip);
    while let Some(record) = reader.next_opened().await? {
        state.apply(&record.decode()?)?;
        note(&state);
    }
    Ok(match points {
        [Some(before), Some(after)] => format!("the nearest fork points are {before} and {after}"),
        [Some(only), None] | [None, Some(only)] => format!("the nearest fork point is {only}"),
        [None, None] => "what is not compacted has no fork point".into(),
    })
}
