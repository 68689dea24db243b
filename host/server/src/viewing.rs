//! Making views from rows and states.

use std::{collections::BTreeSet, sync::Arc};

use loom_journal::{
    Failure, Frame, FrameNo, Json, Phase, State, Status, Work, code,
    payload::{Ending, Reason},
};
use loom_store::Row;

use crate::views::{
    FailureView, FrameStatus, FrameView, Progress, StateView, Summary, SuspendedOn, Value, Waiting,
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
            execution_id: row.id,
            workflow_id: row.flow,
            status: row.listing.status,
            sequence: row.tip,
            started_at: row.started_at,
            updated_at: row.updated_at,
            waiting_on: row.listing.waiting_on,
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
    pub(crate) fn new(head: &Row) -> Self {
        let (execution_id, status) = (head.id.chain(), head.listing.status);
        Self { execution_id, status, waiting: Vec::new(), output: None, error: None, delivery: None }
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
            child: None,
            expected: None,
            actual: None,
        };
        let of_frame = |no: FrameNo| {
            let frame = &state[no];
            match &frame.work {
                _ if frame.settled.is_some() || !(frame.is_owed() || state.listens(no)) => None,
                Work::Step(step) => match &step.phase {
                    Phase::InDoubt(why) => {
                        Some(Self { message: Some(why.to_string()), ..on(Reason::InDoubt, &frame.id, None) })
                    }
                    Phase::Exhausted(why) if state.wants(no) => Some(Self {
                        message: Some(why.to_string()),
                        ..on(Reason::Exhausted, &frame.id, None)
                    }),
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
                    ..on(Reason::Gate, &frame.id, gate.deadline)
                }),
                Work::Receive => Some(on(Reason::Message, &frame.target, None)),
                Work::None | Work::Abandon(_) => None,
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
    pub(crate) fn new(state: &State, max_waits: usize) -> Self {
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
            waiting: Waiting::all(state, max_waits),
            frames: (0..)
                .zip(&state.frames)
                .map(|(no, frame)| FrameView::new(frame, state.listens(FrameNo(no))))
                .collect(),
            output,
            error,
            suspended_on: (state.suspension.clone()).map(|it| SuspendedOn {
                on: it.on,
                reason: it.reason,
                wake_at: it.wake_at,
            }),
            cancel_reason,
            usage: state.usage,
            tenant: start.tenant.clone(),
            parent: start.parent.as_ref().map(|parent| parent.execution_id.clone()),
            successor: (status == Status::Continued).then(|| state.id.successor()),
        }
    }
}

impl FrameView {
    fn new(frame: &Frame, is_listened_to: bool) -> Self {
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
