//! Making views from rows and states.

use std::{
    collections::{BTreeSet, HashMap},
    ops::Range,
    sync::Arc,
};

use loom_journal::{
    Body, Event, ExecutionId, Failure, FrameNo, Json, Phase, Sequence, State, Status, Work, code,
    payload::{Ending, Reason, Task},
};
use loom_store::Row;

use crate::api::MAX_WAITS;
use crate::views::{
    AttemptView, FailureView, FrameStatus, FrameView, Point, Progress, StateView, Summary, SuspendedOn,
    Value, Waiting,
};

impl From<Failure> for FailureView {
    fn from(failure: Failure) -> Self {
        Self {
            code: failure.code,
            message: failure.message,
            kind: failure.kind,
            data: failure.data.as_ref().map(Json::raw),
        }
    }
}

impl From<Row> for Summary {
    fn from(row: Row) -> Self {
        Self {
            tenant: row.id.tenant().map(Into::into),
            execution_id: row.id,
            workflow_id: row.flow,
            status: row.listing.status,
            sequence: row.tip,
            started_at: row.started_at,
            updated_at: row.updated_at,
            code_fingerprint: row.module,
            waiting_on: row.listing.waiting_on,
            reason: row.listing.reason,
            code: row.listing.code,
            step: row.listing.step,
            forked_from: row.forked_from.map(|(execution_id, sequence)| Point { execution_id, sequence }),
            imported: row.is_imported.then_some(true),
        }
    }
}

/// The output and error of an execution that ended so, or was cancelled for this reason.
fn result(ending: Option<Ending>, cancelled: Option<String>) -> (Option<Value>, Option<FailureView>) {
    match (cancelled, ending) {
        (Some(reason), _) => (None, Some(Failure::permanent(code::CANCELLED, reason).into())),
        (None, Some(Ending::Completed(output))) => (Some(output.raw()), None),
        (None, Some(Ending::Failed(failure))) => (None, Some(failure.into())),
        (None, _) => (None, None),
    }
}

impl Progress {
    pub(crate) fn new(id: &ExecutionId, status: Status) -> Self {
        Self {
            execution_id: id.chain(),
            status,
            waiting: Vec::new(),
            output: None,
            error: None,
            delivery: None,
            parked: None,
            joined: None,
            withheld: None,
        }
    }

    pub(crate) fn end(&mut self, ending: Option<Ending>, cancelled: Option<String>) {
        (self.output, self.error) = result(ending, cancelled);
    }
}

impl Waiting {
    pub(crate) fn all(state: &State, limit: usize) -> Vec<Self> {
        let on = |reason, on: &Arc<str>, until| Self {
            execution_id: state.id.chain(),
            reason,
            on: on.clone(),
            until,
            message: None,
            view: None,
            view_digest: None,
            needs_digest: None,
            answer_schema: None,
            correlation_key: None,
            child: None,
            expected: None,
            actual: None,
        };
        let of_frame = |no: FrameNo| {
            let frame = &state[no];
            let question = |reason, until| Self {
                view_digest: Some(state.view_digest(no)),
                needs_digest: state.needs_digest(no).then_some(true),
                ..on(reason, &frame.id, until)
            };
            match &frame.work {
                _ if frame.settled.is_some() || !(frame.is_owed() || state.listens(no)) => None,
                Work::Step(step) => match &step.phase {
                    Phase::InDoubt(why) => {
                        Some(Self { message: Some(why.to_string()), ..question(Reason::InDoubt, None) })
                    }
                    Phase::Exhausted(why) if state.wants(no) => {
                        Some(Self { message: Some(why.to_string()), ..question(Reason::Exhausted, None) })
                    }
                    Phase::Backoff(time) => Some(on(Reason::Backoff, &frame.id, Some(*time))),
                    _ => None,
                },
                Work::Child(child) => Some(Self {
                    child: Some(child.execution_id.clone()),
                    ..on(Reason::Child, &frame.id, None)
                }),
                Work::Timer(timer) => Some(on(Reason::Timer, &frame.id, Some(timer.deadline))),
                _ if !state.wants(no) => None,
                Work::Gate(gate) => Some(Self {
                    view: gate.view.as_ref().map(Json::raw),
                    answer_schema: gate.answer_schema.as_ref().map(Json::raw),
                    correlation_key: gate.correlation_key.clone(),
                    ..question(Reason::Gate, gate.deadline)
                }),
                Work::Receive => Some(on(Reason::Message, &frame.target, None)),
                Work::None | Work::Inherited | Work::Abandon(_) => None,
            }
        };
        let blocked = state.blocked.clone().map(|it| Self {
            message: Some(it.message),
            expected: it.expected,
            actual: it.actual,
            ..on(Reason::Blocked, &it.on, None)
        });
        let live: BTreeSet<_> = state.live().filter(|_| !state.status.is_terminal()).collect();
        let paused = state.suspension.as_ref().filter(|it| it.paused).map(|it| {
            let step = it.frame.filter(|_| it.reason == Reason::Paused);
            on(Reason::Paused, step.map_or(&state.flow, |no| &state[no].target), None)
        });
        let mut all: Vec<_> =
            blocked.into_iter().chain(paused).chain(live.into_iter().filter_map(of_frame)).collect();
        all.sort_by_key(|wait| wait.reason);
        all.truncate(limit);
        all
    }
}

impl StateView {
    pub(crate) fn new(state: &State, frames: impl Iterator<Item = FrameNo>) -> Self {
        let (start, status) = (&state.start, state.status);
        let cancel_reason = state.cancel.as_ref().map(|cancel| cancel.request.reason.clone());
        let cancelled = cancel_reason.clone().filter(|_| status == Status::Cancelled);
        let (output, error) = result(state.ending.clone().filter(|_| status.is_terminal()), cancelled);
        Self {
            execution_id: state.id.clone(),
            workflow_id: state.flow.clone(),
            status,
            sequence: state.sequence,
            code_fingerprint: state.module.clone(),
            started_at: state.started_at,
            updated_at: state.updated_at,
            input: start.input.raw(),
            waiting: Waiting::all(state, MAX_WAITS),
            surfaces: state.surfaces.names().map(|name| (name.into(), state.surfaces.get(name))).collect(),
            frame_count: state.frames.len(),
            frames: frames.map(|no| FrameView::new(state, no)).collect(),
            output,
            error,
            suspended_on: (state.suspension.clone()).map(|it| SuspendedOn {
                on: it.on,
                reason: it.reason,
                wake_at: it.wake_at,
            }),
            cancel_reason,
            usage: state.usage,
            tenant: state.id.tenant().map(Into::into),
            owner: start.owner.clone(),
            parent: start.parent.as_ref().map(|parent| parent.execution_id.clone()),
            successor: (status == Status::Continued && !state.is_imported).then(|| state.id.successor()),
            lineage: state
                .origins
                .iter()
                .map(|it| Point { execution_id: it.id.clone(), sequence: it.through })
                .collect(),
            imported: state.is_imported.then_some(true),
            compacted_through: None,
            hold: None,
            sealed: None,
            erased: None,
            warning: None,
        }
    }
}

impl FrameView {
    pub(crate) fn new(state: &State, no: FrameNo) -> Self {
        let (frame, is_listened_to) = (&state[no], state.listens(no));
        let outcome = frame.settled.as_ref().map(|settled| &settled.outcome);
        let (phase, error) = (frame.step().map(|step| &step.phase), outcome.and_then(|it| it.as_ref().err()));
        let status = match (outcome, phase) {
            (Some(Ok(_)), _) => FrameStatus::Completed,
            (Some(Err(failure)), _) if failure.code == code::CANCELLED => FrameStatus::Cancelled,
            (Some(Err(_)), _) => FrameStatus::Failed,
            _ if !frame.kind.waits() => FrameStatus::Completed,
            (None, Some(Phase::InDoubt(_))) => FrameStatus::InDoubt,
            _ if !is_listened_to && !frame.step().is_some_and(|step| step.is_having_effects()) => {
                FrameStatus::Abandoned
            }
            (None, Some(Phase::Running(_))) => FrameStatus::Running,
            _ if matches!(frame.work, Work::Child(_)) => FrameStatus::Running,
            _ => FrameStatus::Pending,
        };
        Self {
            no,
            history: Vec::new(),
            sequence: None,
            by: None,
            child: if let Work::Child(child) = &frame.work { Some(child.execution_id.clone()) } else { None },
            id: frame.id.clone(),
            kind: frame.kind,
            status,
            target: frame.target.clone(),
            excerpt: frame.excerpt.clone(),
            started_at: frame.issued_at,
            completed_at: frame.settled.as_ref().map(|settled| settled.at),
            attempts: frame.step().map(|step| step.attempts),
            output: outcome.and_then(|it| it.as_ref().ok()).map(Json::raw),
            error: error.cloned().map(Into::into),
        }
    }
}

const MAX_ATTEMPTS: usize = 20;

/// What the events say of some frames, and their state does not.
pub(crate) struct History {
    window: Range<u32>,
    frames: HashMap<FrameNo, Past>,
}

struct Past {
    sequence: Sequence,
    attempts: Vec<AttemptView>,
    by: Option<Arc<str>>,
}

impl History {
    pub(crate) fn new(window: Range<u32>) -> Self {
        Self { window, frames: HashMap::new() }
    }

    pub(crate) fn note(&mut self, Event { sequence, timestamp, meta, body }: &Event) {
        let Some(no) = meta.frame.filter(|no| self.window.contains(&no.0)) else { return };
        let past =
            self.frames.entry(no).or_insert(Past { sequence: *sequence, attempts: Vec::new(), by: None });
        past.by = meta.by.clone().or(past.by.take());
        if let Body::StepStarted(Task { attempt: Some(attempt), .. }) | Body::StepAttempted(attempt) = body {
            past.attempts.drain(..past.attempts.len().saturating_sub(MAX_ATTEMPTS - 1));
            past.attempts.push(AttemptView {
                number: attempt.number,
                started_at: *timestamp,
                ended_at: None,
                code: None,
            });
        } else if let Some(last) = past.attempts.last_mut().filter(|_| meta.usage.is_some()) {
            (last.ended_at, last.code) =
                (Some(*timestamp), body.failure().map(|failure| failure.code.clone()));
        }
    }

    pub(crate) fn add_to(mut self, frames: &mut [FrameView]) {
        for frame in frames {
            if let Some(past) = self.frames.remove(&frame.no) {
                (frame.sequence, frame.history, frame.by) = (Some(past.sequence), past.attempts, past.by);
            }
        }
    }
}
