//! Answering a gate, and settling a step for an operator. Each question takes one reply.

use std::collections::BTreeSet;

use loom_journal::{
    Digest, ExecutionId, Failure, FrameNo, Json, Kind, State, Step, Turn, Work, code, payload::Verdict,
};
use loom_store::{Asks, PostKind, Posted, Question, Row};

use crate::{
    By, Engine, Error, Result,
    commands::{check_runs, too_late},
    error::suggest,
    notice::Notice,
    protection::open_aside,
    schema::Schema,
};

/// A reply is in the mailbox.
#[derive(Clone, Debug)]
pub struct Replied {
    /// The execution that asked.
    pub execution: ExecutionId,
    /// The frame that asked.
    pub frame: FrameNo,
}

/// An answer to a gate.
#[derive(Clone, Debug)]
pub struct Answer {
    /// What the flow is handed.
    pub payload: Json,
    /// That of the gate that was shown. If it is given, no other gate takes the answer.
    pub view_digest: Option<Digest>,
    /// Who answers.
    pub by: By,
    /// Of all answers that carry this, only the first is accepted.
    pub once: Option<Digest>,
}

impl From<Json> for Answer {
    fn from(payload: Json) -> Self {
        Self { payload, view_digest: None, by: None, once: None }
    }
}

impl Engine {
    /// Answers the open gate whose id is `gate`, or the one of that name if it has had no rival.
    /// `NAME#0` is the first of a name and no other.
    pub async fn resume(&self, id: &str, gate: &str, answer: Answer) -> Result<Replied> {
        let Answer { payload, view_digest, by, once } = answer;
        self.limits().check_value("the answer", &payload).map_err(Error::Invalid)?;
        let (row, question) = self.question(id, Asks::Answer, gate).await?;
        if view_digest.is_some_and(|digest| digest != question.digest) {
            return Err(Error::Conflict(format!(
                "stale: the gate `{}` of {} is not the one that has this view digest; look at it again",
                question.id, row.id
            )));
        }
        if let Some(schema) = question.schema.clone() {
            let schema = open_aside(self.host.key_of(&row).await?.as_deref(), schema).unwrap_or_default();
            let schema = Json::parse(&schema).map_err(|error| Error::Invalid(error.to_string()))?;
            Schema::new(schema).check("the answer", &payload).map_err(Error::Invalid)?;
        }
        let answer = Notice::Answer { execution: row.id.clone(), frame: question.frame, payload, by };
        self.reply(&row, &question, answer, once).await
    }

    /// Settles a step in doubt.
    pub async fn resolve(&self, id: &str, step: &str, verdict: Verdict, by: By) -> Result<Replied> {
        match &verdict {
            Verdict::Retry {} => Ok(()),
            Verdict::Output(output) => self.limits().check_value("the output", output),
            Verdict::Error(failure) => self.limits().check_failure("the failure", failure),
        }
        .map_err(Error::Invalid)?;
        let (row, question) = self.question(id, Asks::Verdict, step).await?;
        let verdict = Notice::Verdict { execution: row.id.clone(), frame: question.frame, verdict, by };
        self.reply(&row, &question, verdict, None).await
    }

    async fn question(&self, id: &str, kind: Asks, name: &str) -> Result<(Row, Question)> {
        let row = self.head(id).await?;
        check_runs(&row)?;
        let exact = name.strip_suffix("#0").unwrap_or(name);
        let question = self.store().question(&row.id, kind, exact).await?;
        if let Some(question) = question.clone().filter(|question| *question.id == *exact) {
            return Ok((row, question));
        }
        // Read after the question, so that it holds the question's frame.
        let state = self.state(&self.store().find(&row.id).await?.unwrap_or(row.clone()), None).await?;
        // A gate that has opened between those reads would look answered, and a chain that has rolled over, ended.
        if question.is_none()
            && (self.store().question(&row.id, kind, exact).await?.is_some()
                || (state.status.is_terminal() && self.head(id).await?.id != row.id))
        {
            return Box::pin(self.question(id, kind, name)).await;
        }
        match question.filter(|_| exact == name) {
            Some(question) if !has_had_rival(&state, question.frame) => Ok((row, question)),
            Some(question) => Err(Error::Conflict(format!(
                "the gate `{name}` has been answered or closed, and others of that name were open with it; \
                 give the id of the one that you mean, such as `{}`",
                question.id
            ))),
            None => Err(explain_no_question(&state, kind, exact)),
        }
    }

    async fn reply(
        &self,
        row: &Row,
        question: &Question,
        notice: Notice,
        once: Option<Digest>,
    ) -> Result<Replied> {
        let (now, frame, execution) = (self.host.clock.now(), question.frame, row.id.clone());
        let kind = PostKind::Reply { id: self.host.clock.entropy().to_string(), frame, once };
        if self.post(row, notice.post(execution.clone(), now, kind)).await? == Posted::Closed {
            let timed_out = question.deadline.is_some_and(|deadline| deadline <= now);
            let fate = if timed_out { "has timed out" } else { "has just been answered or closed" };
            return Err(Error::Conflict(format!("too late: `{}` {fate}", question.id)));
        }
        Ok(Replied { execution, frame })
    }
}

/// Whether another gate of the same name has been open at the same time as the gate `no`. If so, a
/// repeated answer to that one must not land on this one.
fn has_had_rival(state: &State, no: FrameNo) -> bool {
    let Some(gate) = state.frame(no) else { return true };
    let is_rival =
        |other: FrameNo| other != no && state[other].kind == Kind::Gate && state[other].target == gate.target;
    let mut since = state.turns.iter().rev().take_while(|turn| **turn != Turn::Issue(no));
    state.open.iter().any(|other| is_rival(*other))
        || since.any(|(Turn::Issue(other) | Turn::HandOver(other))| match state[*other].work {
            Work::Abandon(handle) => is_rival(handle),
            _ => is_rival(*other),
        })
}

fn explain_no_question(state: &State, kind: Asks, name: &str) -> Error {
    let id = &state.id;
    if kind == Asks::Verdict {
        let in_doubt = state.live().map(|no| &state[no]);
        let in_doubt = in_doubt.filter(|frame| frame.step().is_some_and(Step::awaits_verdict));
        let others: BTreeSet<_> = in_doubt.map(|frame| &frame.id).filter(|id| ***id != *name).collect();
        return match state.status {
            status if status.is_terminal() => too_late(&id.0, status),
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
            status if status.is_terminal() => too_late(&id.0, status),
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
