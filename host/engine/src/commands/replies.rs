//! Answering a gate, and settling a step for an operator. Each question takes one reply.
//!
//! A reply may be repeated or come late, and must then act on nothing else. So it either carries the digest
//! of what its sender saw, or is accepted only where nothing earlier could be meant.

use std::collections::BTreeSet;

use loom_journal::{
    Digest, ExecutionId, Failure, FrameNo, Json, Kind, State, Step, Work, code, payload::Verdict,
};
use loom_manifest::{Schema, suggest};
use loom_store::{Asks, PostKind, Posted, Question, Row};

use super::mail::{check_runs, limits_of, post};
use crate::{
    engine::Engine,
    error::{Error, Result},
    execution::{By, Notice},
    storage::open_text,
};

/// A reply is in the mailbox.
#[derive(Clone, Debug)]
pub struct Replied {
    /// The execution that asked.
    pub execution: ExecutionId,
    /// The frame that asked.
    pub frame: FrameNo,
}

/// Which opening of a gate, or which attempt at a step, a reply is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Opening {
    /// The one with the id that the reply gives, provided that no earlier one had that id.
    Named,
    /// The one that was shown with this digest.
    Shown(Digest),
    /// The oldest that is open under the name. Only a script that never repeats itself may mean this.
    Oldest,
}

impl From<Option<Digest>> for Opening {
    fn from(digest: Option<Digest>) -> Self {
        digest.map_or(Self::Named, Self::Shown)
    }
}

/// An answer to a gate.
#[derive(Clone, Debug)]
pub struct Answer {
    /// What the flow is handed.
    pub payload: Json,
    /// Which gate of that name takes it.
    pub opening: Opening,
    /// Who answers.
    pub by: By,
    /// Of all answers that carry this, only the first is accepted.
    pub once: Option<Digest>,
}

impl From<Json> for Answer {
    fn from(payload: Json) -> Self {
        Self { payload, opening: Opening::Named, by: None, once: None }
    }
}

/// Answers an open gate. `NAME` and `NAME#0` are the first gate of a name, and `NAME#1` is the second.
pub async fn resume(engine: &Engine, id: &str, gate: &str, answer: Answer) -> Result<Replied> {
    let Answer { payload, opening, by, once } = answer;
    let (row, question) = find_question(engine, id, Asks::Answer, gate, opening).await?;
    limits_of(engine, &row).await?.check_value("the answer", &payload).map_err(Error::Invalid)?;
    if let Some(schema) = question.schema.clone() {
        let schema = open_text(engine.keys().key_of(&row).await?.as_deref(), schema).unwrap_or_default();
        let schema = Json::parse(&schema).map_err(|error| Error::Invalid(error.to_string()))?;
        Schema::new(schema).check("the answer", &payload).map_err(Error::Invalid)?;
    }
    let answer = Notice::Answer { execution: row.id.clone(), frame: question.frame, payload, by };
    reply(engine, &row, &question, answer, once).await
}

/// Settles a step that is in doubt or out of attempts.
pub async fn resolve(
    engine: &Engine,
    id: &str,
    step: &str,
    opening: Opening,
    verdict: Verdict,
    by: By,
) -> Result<Replied> {
    let (row, question) = find_question(engine, id, Asks::Verdict, step, opening).await?;
    let limits = limits_of(engine, &row).await?;
    match &verdict {
        Verdict::Retry {} => Ok(()),
        Verdict::Output(output) => limits.check_value("the output", output),
        Verdict::Error(failure) => limits.check_failure("the failure", failure),
    }
    .map_err(Error::Invalid)?;
    let verdict = Notice::Verdict { execution: row.id.clone(), frame: question.frame, verdict, by };
    reply(engine, &row, &question, verdict, None).await
}

/// Whether an earlier gate of the execution `id` had the correlation key of its open gate `question`.
pub async fn reuses_key(engine: &Engine, id: &ExecutionId, question: &Question) -> Result<bool> {
    if question.id == question.name {
        return Ok(false);
    }
    let state = engine.history().state(&engine.history().locate(&id.exactly()).await?, None).await?;
    let mut keys = state.frames.iter().take(question.frame.0 as usize + 1).map(|frame| match &frame.work {
        Work::Gate(gate) => gate.correlation_key.as_deref(),
        _ => None,
    });
    let own = keys.next_back().flatten();
    Ok(keys.any(|key| key.is_some() && key == own))
}

/// The open question that a reply is for, and the execution that asks it.
async fn find_question(
    engine: &Engine,
    id: &str,
    kind: Asks,
    name: &str,
    opening: Opening,
) -> Result<(Row, Question)> {
    let row = engine.history().head(id).await?;
    check_runs(&row)?;
    let generation = row.id.split().1.unwrap_or(0);
    let asked_generation = ExecutionId::from(id).split().1;
    if asked_generation.is_some_and(|asked| asked != generation) {
        return Err(Error::Conflict(format!("too late: {id} has continued as {}", row.id)));
    }
    let exact = name.strip_suffix("#0").unwrap_or(name);
    let question = engine.store().question(&row.id, kind, exact).await?;
    // Most answers need no look at the log.
    let is_meant = |question: &Question| match opening {
        Opening::Named => *question.id == *exact && (generation == 0 || asked_generation.is_some()),
        Opening::Shown(digest) => question.digest == digest,
        Opening::Oldest => *question.id == *exact || exact == name,
    };
    if let Some(question) = question.clone().filter(|it| kind == Asks::Answer && is_meant(it)) {
        return Ok((row, question));
    }
    // The state is read after the question, so that it holds the question's frame.
    let state =
        engine.history().state(&engine.store().find(&row.id).await?.unwrap_or(row.clone()), None).await?;
    let Some(question) = question else {
        // A gate that has opened between those reads would look answered, and a chain that has rolled over, ended.
        if engine.store().question(&row.id, kind, exact).await?.is_some()
            || (state.status.is_terminal() && engine.history().head(id).await?.id != row.id)
        {
            return Box::pin(find_question(engine, id, kind, name, opening)).await;
        }
        return Err(explain_no_question(&state, kind, exact));
    };
    let is_named = *question.id == *exact;
    let Some(frame) = state.frame(question.frame) else {
        return Err(explain_no_question(&state, kind, exact));
    };
    match opening {
        Opening::Shown(digest) if state.view_digest(question.frame) == digest => Ok((row, question)),
        Opening::Shown(digest) => {
            // Several gates of one name may be open, and the digest says which is meant.
            let has_digest = |no: &&FrameNo| {
                state[**no].kind == frame.kind
                    && *state[**no].target == *name
                    && *state[**no].id != *name
                    && state.view_digest(**no) == digest
            };
            match state.open.iter().find(has_digest) {
                Some(no) => Box::pin(find_question(engine, id, kind, &state[*no].id, opening)).await,
                None => Err(stale(&state, &question)),
            }
        }
        _ if !is_named && exact != name => Err(explain_no_question(&state, kind, exact)),
        _ if !is_named => Err(Error::Conflict(format!(
            "the first gate `{name}` of {} has been answered or closed, so this answer may be a repeat; \
             if you mean the later one, give its id, such as `{}`",
            state.id, question.id
        ))),
        Opening::Named if state.needs_digest(question.frame) => Err(ambiguous(&state, &question)),
        _ => Ok((row, question)),
    }
}

async fn reply(
    engine: &Engine,
    row: &Row,
    question: &Question,
    notice: Notice,
    once: Option<Digest>,
) -> Result<Replied> {
    let (now, frame, execution) = (engine.now(), question.frame, row.id.clone());
    let kind =
        PostKind::Reply { id: engine.clock().entropy().to_string(), frame, digest: question.digest, once };
    if post(engine, row, notice.post(execution.clone(), now, kind)).await? == Posted::Closed {
        let timed_out = question.deadline.is_some_and(|deadline| deadline <= now);
        let fate = if timed_out { "has timed out" } else { "has just been answered or closed" };
        return Err(Error::Conflict(format!("too late: `{}` {fate}", question.id)));
    }
    Ok(Replied { execution, frame })
}

fn stale(state: &State, question: &Question) -> Error {
    Error::Conflict(match question.kind {
        Asks::Answer => format!(
            "stale: the gate `{}` of {} is not the one that has this view digest; look at it again",
            question.id, state.id
        ),
        Asks::Verdict => format!(
            "stale: the step `{}` of {} has had another attempt since the one that has this view digest; \
             look at it again",
            question.id, state.id
        ),
    })
}

/// The error does not give the digest, as only somebody who has looked at the execution should have it.
fn ambiguous(state: &State, question: &Question) -> Error {
    let what = match question.kind {
        Asks::Answer => "an earlier gate",
        Asks::Verdict => "an earlier attempt at",
    };
    Error::Conflict(format!(
        "this may be a stale reply to {what} `{}` of {}; look at it with `loom show`, and give the view digest \
         that is shown there",
        question.id,
        state.id.chain()
    ))
}

fn explain_no_question(state: &State, kind: Asks, name: &str) -> Error {
    let id = &state.id;
    if kind == Asks::Verdict {
        let in_doubt = state.live().map(|no| &state[no]);
        let in_doubt = in_doubt.filter(|frame| frame.step().is_some_and(Step::awaits_verdict));
        let others: BTreeSet<_> = in_doubt.map(|frame| &frame.id).filter(|id| ***id != *name).collect();
        return match state.status {
            status if status.is_terminal() => Error::too_late(&id.0, status),
            // To suggest another step would invite a stale verdict onto it.
            _ if state.frames.iter().any(|frame| *frame.id == *name && frame.step().is_some()) => {
                Error::NotFound(format!(
                    "{id} has no unresolved step `{name}` in doubt; `loom show` says what it waits on"
                ))
            }
            _ => Error::NotFound(format!(
                "{id} has no unresolved step `{name}` in doubt; {}",
                suggest(name, others)
            )),
        };
    }
    let gates = || state.frames.iter().filter(|frame| frame.kind == Kind::Gate);
    let Some(gate) = gates().rfind(|gate| *gate.id == *name || (*gate.target == *name && !gate.is_open()))
    else {
        let open = gates().filter(|gate| gate.is_open()).map(|gate| &gate.id);
        return match state.status {
            status if status.is_terminal() => Error::too_late(&id.0, status),
            _ => Error::NotFound(format!("{id} has no open gate `{name}`; {}", suggest(name, open))),
        };
    };
    let fate = match gate.settled.as_ref().map(|settled| &settled.outcome) {
        Some(Err(Failure { code, .. })) if code == code::TIMEOUT => "has timed out",
        Some(Ok(_)) => "has been answered",
        None if gate.is_open() && state.ending.is_none() && state.cancel.is_none() => "has been answered",
        _ => "was closed unanswered",
    };
    Error::Conflict(format!("too late: the gate `{}` of {id} {fate}", gate.id))
}
