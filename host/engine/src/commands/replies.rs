//! Replying to a question: answering a gate, or giving an operator's verdict on a step.
//!
//! Each question takes one reply. `questions.rs` decides which question a reply is for.

use loom_journal::{Digest, ExecutionId, Frame, FrameNo, Json, Work, payload::Verdict};
use loom_manifest::Schema;
use loom_store::{MailKind, MailOutcome, Question, QuestionKind};

use super::{
    mail::{limits_of, post_mail},
    questions::{FoundQuestion, ReplyTarget, find_question},
};
use crate::{
    engine::Engine,
    error::{Error, Result},
    execution::{By, Notice},
    storage::open_text,
};

/// A reply that has been stored in an execution's mailbox.
#[derive(Clone, Debug)]
pub struct AcceptedReply {
    /// The execution that asked the question.
    pub execution: ExecutionId,
    /// The question's frame.
    pub frame: FrameNo,
}

/// An answer to a gate.
#[derive(Clone, Debug)]
pub struct Answer {
    /// The value that the flow receives.
    pub payload: Json,
    /// Which of the gates with the given name gets the answer.
    pub reply_target: ReplyTarget,
    /// Who answers.
    pub by: By,
    /// A key that prevents repeats. Of all the answers that carry the same key, only the first is accepted.
    pub once: Option<Digest>,
}

impl From<Json> for Answer {
    fn from(payload: Json) -> Self {
        Self { payload, reply_target: ReplyTarget::ById, by: None, once: None }
    }
}

/// Answers an open gate. In `gate`, both `NAME` and `NAME#0` mean the first gate with that name, and `NAME#1`
/// means the second.
pub async fn resume(engine: &Engine, id: &str, gate: &str, answer: Answer) -> Result<AcceptedReply> {
    let Answer { payload, reply_target, by, once } = answer;
    let found = find_question(engine, id, QuestionKind::Answer, gate, reply_target).await?;
    let FoundQuestion { row, question } = &found;
    limits_of(engine, row).await?.check_value("the answer", &payload).map_err(Error::Invalid)?;
    if let Some(stored_schema) = question.schema.clone() {
        let key = engine.keys().key_of(row).await?;
        let text = open_text(key.as_deref(), stored_schema).unwrap_or_default();
        let schema = Json::parse(&text).map_err(|error| Error::Invalid(error.to_string()))?;
        Schema::new(schema).check("the answer", &payload).map_err(Error::Invalid)?;
    }
    let notice = Notice::Answer { execution: row.id.clone(), frame: question.frame, payload, by };
    post_reply(engine, &found, notice, once).await
}

/// Gives a verdict on a step that is in doubt or has run out of attempts.
pub async fn resolve(
    engine: &Engine,
    id: &str,
    step: &str,
    reply_target: ReplyTarget,
    verdict: Verdict,
    by: By,
) -> Result<AcceptedReply> {
    let found = find_question(engine, id, QuestionKind::Verdict, step, reply_target).await?;
    let FoundQuestion { row, question } = &found;
    let limits = limits_of(engine, row).await?;
    match &verdict {
        Verdict::Retry {} => {}
        Verdict::Output(output) => limits.check_value("the output", output).map_err(Error::Invalid)?,
        Verdict::Error(failure) => limits.check_failure("the failure", failure).map_err(Error::Invalid)?,
    }
    let notice = Notice::Verdict { execution: row.id.clone(), frame: question.frame, verdict, by };
    post_reply(engine, &found, notice, None).await
}

/// True if the open gate `question` has the same correlation key as an earlier gate of the execution `id`.
pub async fn reuses_key(engine: &Engine, id: &ExecutionId, question: &Question) -> Result<bool> {
    let is_first_of_its_name = question.id == question.name;
    if is_first_of_its_name {
        return Ok(false);
    }
    let row = engine.history().locate(&id.with_generation()).await?;
    let state = engine.history().state(&row, None).await?;
    let frames_up_to_gate = state.frames.iter().take(question.frame.0 as usize + 1);
    let mut keys = frames_up_to_gate.map(correlation_key);
    let Some(own_key) = keys.next_back().flatten() else { return Ok(false) };
    Ok(keys.any(|earlier_key| earlier_key == Some(own_key)))
}

fn correlation_key(frame: &Frame) -> Option<&str> {
    match &frame.work {
        Work::Gate(gate) => gate.correlation_key.as_deref(),
        _ => None,
    }
}

/// Stores a reply. The store refuses it if the question has closed since it was found.
async fn post_reply(
    engine: &Engine,
    FoundQuestion { row, question }: &FoundQuestion,
    notice: Notice,
    once: Option<Digest>,
) -> Result<AcceptedReply> {
    let now = engine.now();
    let frame = question.frame;
    let id = engine.clock().entropy().to_string();
    let mail = notice.post(row.id.clone(), now, MailKind::Reply { id, frame, digest: question.digest, once });
    if post_mail(engine, row, mail).await? == MailOutcome::Closed {
        let has_timed_out = question.deadline.is_some_and(|deadline| deadline <= now);
        let why = if has_timed_out { "has timed out" } else { "has just been answered or closed" };
        return Err(Error::Conflict(format!("too late: `{}` {why}", question.id)));
    }
    Ok(AcceptedReply { execution: row.id.clone(), frame })
}
