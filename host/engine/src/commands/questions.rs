//! Finding the question that a reply is for. A *question* is an open gate, or a step that awaits a verdict.
//!
//! A reply may be repeated or arrive late, and it must then not be taken for a reply to a later question. So a
//! reply either carries the *view digest* of the question that its sender saw, or it is accepted only if no
//! earlier question could be meant.

use std::{collections::BTreeSet, sync::Arc};

use loom_journal::{Digest, ExecutionId, Failure, Frame, FrameKind, State, Step, code};
use loom_manifest::suggest;
use loom_store::{Question, QuestionKind, Row};

use super::mail::check_not_imported;
use crate::{
    engine::Engine,
    error::{Error, Result},
};

/// How a reply picks among the gates that share a name, or among the attempts at a step.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ReplyTarget {
    /// The question whose id the reply gives. The reply is refused if an earlier question had the same id.
    ById,
    /// The question that has this view digest.
    ByDigest(Digest),
    /// The oldest open question with the given name. This is safe only for a script that never repeats a reply.
    Oldest,
}

impl From<Option<Digest>> for ReplyTarget {
    fn from(digest: Option<Digest>) -> Self {
        digest.map_or(Self::ById, Self::ByDigest)
    }
}

/// A question, and the execution that asks it.
pub(super) struct FoundQuestion {
    pub(super) row: Row,
    pub(super) question: Question,
}

/// What a reply says about the question that it is for.
struct Query<'a> {
    kind: QuestionKind,
    /// The gate or the step, as the caller wrote it.
    name: &'a str,
    /// `name` without a final `#0`, because the first frame with a name has the bare name as its id.
    frame_id: &'a str,
    target: ReplyTarget,
}

impl Query<'_> {
    /// True if the caller wrote `NAME#0`, which cannot mean any later frame with that name.
    fn asks_for_first(&self) -> bool {
        self.frame_id != self.name
    }
}

/// The result of one look for a question.
enum Lookup {
    Found(Box<FoundQuestion>),
    /// The execution changed between two reads.
    Changed,
    /// The view digest belongs to the open frame that has this id.
    Redirect(Arc<str>),
}

/// Finds the question of the chain `id` that a reply to `name` is for. Otherwise the error says why the reply
/// cannot be accepted.
pub(super) async fn find_question(
    engine: &Engine,
    id: &str,
    kind: QuestionKind,
    name: &str,
    target: ReplyTarget,
) -> Result<FoundQuestion> {
    let mut name: Arc<str> = name.into();
    loop {
        let frame_id = name.strip_suffix("#0").unwrap_or(&name);
        match look_up(engine, id, &Query { kind, name: &name, frame_id, target }).await? {
            Lookup::Found(found) => return Ok(*found),
            Lookup::Changed => {}
            Lookup::Redirect(frame_id) => name = frame_id,
        }
    }
}

async fn look_up(engine: &Engine, id: &str, query: &Query<'_>) -> Result<Lookup> {
    let row = engine.history().head(id).await?;
    check_not_imported(&row)?;
    let is_execution_certain = check_generation(id, &row)?;

    let question = match engine.store().find_question(&row.id, query.kind, query.frame_id).await? {
        Some(question) if matches_without_log(query, &question, is_execution_certain) => {
            return Ok(Lookup::Found(Box::new(FoundQuestion { row, question })));
        }
        question => question,
    };

    // The state is read after the question, so that the state has the question's frame.
    let latest_row = engine.store().find(&row.id).await?;
    let state = engine.history().state(latest_row.as_ref().unwrap_or(&row), None).await?;
    match question {
        Some(question) => match_against_log(query, &state, FoundQuestion { row, question }),
        None if has_changed(engine, id, query, &row, &state).await? => Ok(Lookup::Changed),
        None => Err(no_question(query, &state)),
    }
}

/// Refuses an `id` that names an earlier execution of the chain than `head`.
///
/// Returns true if the reply cannot have been meant for an earlier execution. That holds if `id` gives the
/// generation, or if the chain has only one execution.
fn check_generation(id: &str, head: &Row) -> Result<bool> {
    let (_, head_generation) = head.id.split_generation();
    let head_generation = head_generation.unwrap_or(0);
    let (_, requested_generation) = ExecutionId::from(id).split_generation();
    match requested_generation {
        None => Ok(head_generation == 0),
        Some(requested) if requested == head_generation => Ok(true),
        Some(_) => Err(Error::Conflict(format!("too late: {id} has continued as {}", head.id))),
    }
}

/// True if the stored question alone shows that the reply is for it. Most answers are accepted this way, which
/// saves a read of the log. A verdict never is.
fn matches_without_log(query: &Query<'_>, question: &Question, is_execution_certain: bool) -> bool {
    let has_given_id = *question.id == *query.frame_id;
    query.kind == QuestionKind::Answer
        && match query.target {
            ReplyTarget::ById => has_given_id && is_execution_certain,
            ReplyTarget::ByDigest(digest) => question.digest == digest,
            ReplyTarget::Oldest => has_given_id || !query.asks_for_first(),
        }
}

/// Decides from the execution's state whether the reply is for the question that the store has found.
fn match_against_log(query: &Query<'_>, state: &State, found: FoundQuestion) -> Result<Lookup> {
    let question = &found.question;
    let Some(frame) = state.frame(question.frame) else { return Err(no_question(query, state)) };
    if let ReplyTarget::ByDigest(digest) = query.target {
        if !state.has_view_digest(question.frame, digest) {
            let other = other_frame_with_digest(state, frame.kind, query.name, digest);
            return other.map(Lookup::Redirect).ok_or_else(|| stale_digest(state, question));
        }
    } else if *question.id != *query.frame_id {
        // The first gate with this name is no longer open, so the store has found a later gate.
        if query.asks_for_first() {
            return Err(no_question(query, state));
        }
        return Err(possible_repeat(query.name, state, question));
    } else if query.target == ReplyTarget::ById && state.needs_digest(question.frame) {
        return Err(digest_required(state, question));
    }
    Ok(Lookup::Found(Box::new(found)))
}

/// Several gates with one name may be open. This finds the id of a later one that has the view digest `digest`.
fn other_frame_with_digest(state: &State, kind: FrameKind, name: &str, digest: Digest) -> Option<Arc<str>> {
    for &no in &state.open {
        let frame = &state[no];
        let is_later_with_name = frame.kind == kind && *frame.target == *name && *frame.id != *name;
        if is_later_with_name && state.has_view_digest(no, digest) {
            return Some(frame.id.clone());
        }
    }
    None
}

/// True if the execution changed after the store had found no question, so that `state` would mislead.
///
/// A gate that opened in between would look answered. A chain that continued as new would look ended.
async fn has_changed(engine: &Engine, id: &str, query: &Query<'_>, row: &Row, state: &State) -> Result<bool> {
    if engine.store().find_question(&row.id, query.kind, query.frame_id).await?.is_some() {
        return Ok(true);
    }
    Ok(state.status.is_terminal() && engine.history().head(id).await?.id != row.id)
}

fn possible_repeat(name: &str, state: &State, later: &Question) -> Error {
    Error::Conflict(format!(
        "the first gate `{name}` of {} has been answered or closed, so this answer may be a repeat; \
         if you mean a later gate, give its id, such as `{}`",
        state.id, later.id
    ))
}

fn stale_digest(state: &State, question: &Question) -> Error {
    Error::Conflict(match question.kind {
        QuestionKind::Answer => format!(
            "stale: this view digest does not match the open gate `{}` of {}; look at it again",
            question.id, state.id
        ),
        QuestionKind::Verdict => format!(
            "stale: the step `{}` of {} has had another attempt since this view digest was shown; \
             look at it again",
            question.id, state.id
        ),
    })
}

/// The error does not give the digest, because only somebody who has looked at the execution should have it.
fn digest_required(state: &State, question: &Question) -> Error {
    let earlier = match question.kind {
        QuestionKind::Answer => "an earlier gate",
        QuestionKind::Verdict => "an earlier attempt at",
    };
    Error::Conflict(format!(
        "this may be a stale reply to {earlier} `{}` of {}; look at it with `loom show`, and give the view \
         digest that is shown there",
        question.id,
        state.id.chain()
    ))
}

/// Explains why `state` has no question that fits `query`.
fn no_question(query: &Query<'_>, state: &State) -> Error {
    match query.kind {
        QuestionKind::Answer => no_open_gate(state, query.frame_id),
        QuestionKind::Verdict => no_unresolved_step(state, query.frame_id),
    }
}

fn no_unresolved_step(state: &State, name: &str) -> Error {
    let id = &state.id;
    if state.status.is_terminal() {
        return Error::too_late(&id.0, state.status);
    }
    let step_exists = state.frames.iter().any(|frame| *frame.id == *name && frame.step().is_some());
    let advice = if step_exists {
        // The name is not misspelt. Suggesting another step would invite a stale verdict on that step.
        "`loom show` says what it waits on".into()
    } else {
        let frames = state.live_frames().map(|no| &state[no]);
        let unresolved = frames.filter(|frame| frame.step().is_some_and(Step::awaits_verdict));
        suggest(name, unresolved.map(|frame| &frame.id).collect::<BTreeSet<_>>())
    };
    Error::NotFound(format!("{id} has no unresolved step `{name}` in doubt; {advice}"))
}

fn no_open_gate(state: &State, name: &str) -> Error {
    let id = &state.id;
    let gates = || state.frames.iter().filter(|frame| frame.kind == FrameKind::Gate);
    let may_be_meant = |gate: &Frame| *gate.id == *name || (*gate.target == *name && !gate.is_open());
    if let Some(gate) = gates().rfind(|gate| may_be_meant(gate)) {
        let why = why_gate_takes_no_answer(state, gate);
        return Error::Conflict(format!("too late: the gate `{}` of {id} {why}", gate.id));
    }
    if state.status.is_terminal() {
        return Error::too_late(&id.0, state.status);
    }
    let open = gates().filter(|gate| gate.is_open()).map(|gate| &gate.id);
    Error::NotFound(format!("{id} has no open gate `{name}`; {}", suggest(name, open)))
}

fn why_gate_takes_no_answer(state: &State, gate: &Frame) -> &'static str {
    match gate.settled.as_ref().map(|settled| &settled.outcome) {
        Some(Err(Failure { code, .. })) if code == code::TIMEOUT => "has timed out",
        Some(Ok(_)) => "has been answered",
        // The answer is in the mailbox, and the owner has not journaled it yet.
        None if gate.is_open() && state.ending.is_none() && state.cancel.is_none() => "has been answered",
        _ => "was closed unanswered",
    }
}
