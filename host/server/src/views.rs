//! What the API answers with. These shapes are what `--json` prints.

use std::{collections::BTreeSet, sync::Arc};

use loom_engine::Difference;
use loom_journal::{
    ExecutionId, Failure, FailureKind, Fingerprint, Frame, FrameNo, Json, Kind, Millis, Phase, Sequence,
    State, Status, Usage, Work, code,
    payload::{Ending, Reason},
};
use loom_store::Row;
use serde::Serialize;
use serde_json::value::RawValue;

/// A user's JSON, embedded as it is.
pub type Value = Arc<RawValue>;

/// Declares reply structs with public camelCase fields. Those after `;` are left out when absent.
macro_rules! views {
    ($($(#[$doc:meta])* $name:ident {
        $($(#[$field_doc:meta])* $field:ident: $type:ty),*
        $(; $($(#[$optional_doc:meta])* $optional:ident: $optional_type:ty),*)?
    })*) => {$(
        $(#[$doc])*
        #[derive(Clone, Debug, Serialize)]
        #[serde(rename_all = "camelCase")]
        pub struct $name {
            $($(#[$field_doc])* pub $field: $type,)*
            $($(
                $(#[$optional_doc])*
                #[serde(skip_serializing_if = "Option::is_none")]
                pub $optional: Option<$optional_type>,
            )*)?
        }
    )*};
}

views! {
    /// A deployment was made, or found to be current.
    Deployed {
        /// Counts the data folder's deployments.
        version: u64,
        /// The flows registered.
        flows: Vec<String>,
        /// The tools registered.
        tools: Vec<String>
    }

    /// How far a chain has got.
    Progress {
        /// The chain.
        execution_id: ExecutionId,
        /// The status of its latest execution.
        status: Status,
        /// What holds it or its children up, the most pressing first.
        #[serde(skip_serializing_if = "Vec::is_empty")]
        waiting: Vec<Waiting>;
        /// Its output.
        output: Value,
        /// Why it failed or was cancelled.
        error: FailureView,
        /// What became of the answer or message just given.
        delivery: Delivery
    }

    /// A failure.
    FailureView {
        /// Stable and machine-readable.
        code: String,
        /// For people.
        message: String,
        /// Whether another attempt could have helped.
        kind: FailureKind;
        /// For programs.
        data: Value
    }

    /// One thing that an execution waits on.
    Waiting {
        /// Who waits.
        execution_id: ExecutionId,
        /// What sort of thing it is.
        reason: Reason,
        /// The gate, step, timer or child's id, the topic, the paused flow or tool, or why it is blocked.
        on: Arc<str>;
        /// When time alone ends the wait.
        until: Millis,
        /// Why it is blocked or in doubt.
        message: String,
        /// What a gate shows.
        view: Value,
        /// The child.
        child: ExecutionId,
        /// On divergence, what the log holds.
        expected: String,
        /// On divergence, what the code did.
        actual: String
    }

    /// One line of a list.
    Summary {
        /// The execution.
        execution_id: ExecutionId,
        /// Its flow.
        workflow_id: Arc<str>,
        /// Where it stands.
        status: Status,
        /// Its last event.
        sequence: Sequence,
        /// When it started.
        started_at: Millis,
        /// When it last changed.
        updated_at: Millis;
        /// What it is suspended on.
        waiting_on: Arc<str>
    }

    /// The state of one execution.
    StateView {
        /// The execution.
        execution_id: ExecutionId,
        /// Its flow.
        workflow_id: Arc<str>,
        /// Where it stands.
        status: Status,
        /// The last event folded.
        sequence: Sequence,
        /// The pinned module.
        code_fingerprint: Fingerprint,
        /// When it started.
        started_at: Millis,
        /// When it last changed.
        updated_at: Millis,
        /// Its input.
        input: Value,
        /// What holds it up, the most pressing first.
        waiting: Vec<Waiting>,
        /// What its own attempts have used.
        usage: Usage,
        /// Its syscalls, in order.
        frames: Vec<FrameView>;
        /// Its output.
        output: Value,
        /// Why it failed or was cancelled.
        error: FailureView,
        /// What it is suspended on.
        suspended_on: SuspendedOn,
        /// Why it is being, or was, cancelled.
        cancel_reason: String,
        /// Whom it runs for.
        tenant: Arc<str>,
        /// The execution that spawned its chain.
        parent: ExecutionId,
        /// The execution that it continued as.
        successor: ExecutionId
    }

    /// The most pressing thing that a suspended execution waits on.
    SuspendedOn {
        /// The gate, topic, child or timer, or a name that starts with `__loom_`.
        on: Arc<str>,
        /// What sort of thing that is.
        reason: Reason;
        /// When time alone will wake it.
        wake_at: Millis
    }

    /// One syscall.
    FrameView {
        /// Its name, numbered on repeat.
        id: Arc<str>,
        /// Which syscall.
        kind: Kind,
        /// Where it stands.
        status: FrameStatus,
        /// Its tool, flow, gate or topic.
        target: Arc<str>,
        /// The start of its input.
        excerpt: String,
        /// When it was made.
        started_at: Millis;
        /// When its outcome happened.
        completed_at: Millis,
        /// A step's attempts so far.
        attempts: u32,
        /// Its result.
        output: Value,
        /// Its failure.
        error: FailureView
    }

    /// Who may reach what.
    Reach {
        /// Each flow's authority.
        flows: Vec<FlowReach>,
        /// Each tool's.
        tools: Vec<ToolReach>,
        /// Grants that do not fit the components, and what this host lacks.
        warnings: Vec<String>
    }

    /// What a flow may call. It reaches nothing itself.
    FlowReach {
        /// The flow.
        name: String,
        /// Its tools. Empty for a bare file, which may call its own with no grants.
        tools: Vec<String>,
        /// The other flows that it may spawn, each under its own entry.
        children: Vec<String>
    }

    /// What a tool may touch.
    ToolReach {
        /// The tool.
        name: String,
        /// Whether the world can see it run.
        effects: bool,
        /// One line for each thing.
        reaches: Vec<String>
    }

    /// The result of checking a log against code.
    Replayed {
        /// The execution.
        execution_id: ExecutionId,
        /// How many syscalls its log holds.
        calls: usize,
        /// Whether the code would have made that log.
        matches: bool;
        /// Where it would not.
        difference: Difference
    }
}

/// What became of an answer or a message.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Delivery {
    /// The flow was handed the answer.
    Delivered,
    /// The answer is stored, and the flow is waiting on something else first.
    Queued,
    /// The gate closed before the answer reached it.
    TooLate,
    /// The message is in the inbox, or has been read from it.
    Accepted,
    /// A message with this id was accepted before.
    Duplicate,
}

/// Where a frame stands.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum FrameStatus {
    /// Waiting for its outcome, its turn or its next attempt.
    Pending,
    /// An attempt or a child is under way.
    Running,
    /// It needs `loom resolve`.
    InDoubt,
    /// It succeeded.
    Completed,
    /// It failed.
    Failed,
    /// The execution's cancellation failed it.
    Cancelled,
    /// The flow stopped waiting for it.
    Abandoned,
}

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
