//! Building the log and the row of a new fork.

use std::sync::Arc;

use loom_engine::{
    By, Engine, Error, Result,
    commands::{self, Release},
    guest::LoadedModule,
    history::Redaction,
    question,
    storage::seal_text,
};
use loom_journal::{
    Body, Event, ExecutionId, Fingerprint, Key, Meta, Sequence, State, Status, Work, payload::Fork,
};
use loom_store::{
    ExecutionWithHistory, FirstWait, Listing, NewExecution, Question, QuestionKind, READY, Row,
};

/// A module that a fork runs in place of its origin's module, with the module's bytes.
type Replacement<'a> = (&'a Arc<LoadedModule>, &'a Arc<[u8]>);

/// Builds what the store needs to create `id` as a fork of `origin` at the event `at`.
/// The fork's module is stored here, but the fork itself is not.
pub(super) async fn prepare_fork(
    engine: &Engine,
    origin: &Row,
    at: Sequence,
    id: ExecutionId,
    by: By,
    file: Option<&Release>,
) -> Result<ExecutionWithHistory> {
    let mut state = state_at_fork_point(engine, origin, at).await?;
    let replacement = file.map(|file| file.module_for(&state)).transpose()?;
    let module = match replacement {
        Some((module, _)) => &module.fingerprint,
        None => &origin.module,
    };
    let event = fork_event(engine, origin, &state, &id, module, by).await?;
    state.id = id.clone();
    state.apply(&event)?;
    check_and_store_module(engine, &state, &origin.id, replacement).await?;

    let reader = engine.history().reader(origin, Redaction::Exact).await?;
    let key = reader.opener.key().cloned();
    let (mut events, mut chunks) = reader.copy(at).await?;
    let last_link = events.last().expect("every log has sequence 0").proof.link();
    events.push(engine.keys().encoder(last_link, key.clone()).encode_next(&event, &mut chunks));

    let questions = open_questions(&state, key.as_deref());
    let attribute_terms = engine.keys().attribute_terms(&state.attributes, key.is_some()).await?;
    let execution = NewExecution {
        id,
        flow: state.flow,
        module: state.module,
        first: events.remove(0),
        chunks,
        wrapped_key: origin.wrapped_key.clone(),
        label: origin.label.clone(),
        is_unowned: true,
        first_wait: FirstWait::Node(READY),
        follows: None,
        attribute_terms,
        first_mail: None,
    };
    Ok(ExecutionWithHistory {
        execution,
        events,
        listing: Listing::ready(Status::Running),
        questions,
        forked_from: Some((origin.id.clone(), at)),
        is_imported: false,
    })
}

/// The state of `origin` just after the event `at`. Fails if no fork can start there.
async fn state_at_fork_point(engine: &Engine, origin: &Row, at: Sequence) -> Result<State> {
    if at < origin.compacted {
        return Err(Error::Conflict(format!(
            "{} is compacted through event {}, and cannot be forked before that",
            origin.id, origin.compacted
        )));
    }
    let state = engine.history().state(origin, Some(at)).await?;
    if let Some(obstacle) = state.fork_obstacle() {
        let hint = describe_nearest_fork_points(engine, origin, at).await?;
        return Err(Error::Conflict(format!(
            "{} cannot be forked at event {at}, where {obstacle}; {hint}",
            origin.id
        )));
    }
    Ok(state)
}

/// The first event that belongs to the fork `id` itself. `state` is the origin's state at the fork point.
async fn fork_event(
    engine: &Engine,
    origin: &Row,
    state: &State,
    id: &ExecutionId,
    module: &Fingerprint,
    by: By,
) -> Result<Event> {
    let now = engine.now().max(state.updated_at);
    let origin_at_tip = engine.history().state(origin, None).await?;
    let fork = Fork {
        from: origin.id.clone(),
        written_by: origin_at_tip.author(state.sequence).cloned(),
        seed: engine.clock().entropy(),
        code_fingerprint: module.clone(),
        deadline: engine.catalog().renewed_deadline(&state.start, now),
        owner: by.as_ref().map(|by| by.name.clone()),
        owner_identity: by.as_ref().and_then(|by| by.identity.clone()),
    };
    Ok(Event {
        sequence: state.sequence.next(),
        timestamp: now,
        meta: Meta { log: Some(id.clone()), ..Meta::default() }.authored(by),
        body: Body::Forked(fork),
    })
}

/// Checks that the fork's module replays the copied history, and makes sure that the module stays in the store.
async fn check_and_store_module(
    engine: &Engine,
    state: &State,
    origin: &ExecutionId,
    replacement: Option<Replacement<'_>>,
) -> Result<()> {
    match replacement {
        Some((module, bytes)) => {
            commands::require_replay(engine, state, origin, module.clone()).await?;
            engine.modules().save(module, bytes).await?;
        }
        None => {
            let module = engine.modules().load(&state.module).await.map_err(Error::Conflict)?;
            commands::require_replay(engine, state, origin, module).await?;
            engine.modules().reserve(&state.module).await?;
        }
    }
    Ok(())
}

/// The store's records of the gates that wait for an answer in `state`. Their schemas are sealed under `key`.
fn open_questions(state: &State, key: Option<&Key>) -> Vec<Question> {
    let mut questions = Vec::new();
    for &no in &state.open {
        let frame = &state[no];
        if matches!(frame.work, Work::Gate(_)) && frame.settled.is_none() {
            let unsealed = question(state, no, QuestionKind::Answer);
            let schema = unsealed.schema.map(|schema| seal_text(key, schema));
            questions.push(Question { schema, ..unsealed });
        }
    }
    questions
}

/// Names the nearest events before and after `at` where `row` can be forked, as the end of an error message.
async fn describe_nearest_fork_points(engine: &Engine, row: &Row, at: Sequence) -> Result<String> {
    let mut reader = engine.history().reader(row, Redaction::Exact).await?;
    let mut state = reader.fold(row.compacted, None).await?;
    reader.seek(row.compacted.next(), row.tip);
    let mut earlier = None;
    let mut later = None;
    loop {
        if later.is_none() && state.frames_to_settle.is_empty() && state.fork_obstacle().is_none() {
            if state.sequence < at {
                earlier = Some(state.sequence);
            } else {
                later = Some(state.sequence);
            }
        }
        let Some(record) = reader.next_opened().await? else { break };
        state.apply(&record.decode()?)?;
    }
    Ok(match (earlier, later) {
        (Some(earlier), Some(later)) => format!("the nearest fork points are {earlier} and {later}"),
        (Some(only), None) | (None, Some(only)) => format!("the nearest fork point is {only}"),
        (None, None) => "there is no fork point outside its compacted history".into(),
    })
}
