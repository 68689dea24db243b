use std::{collections::BTreeMap, sync::Arc};

use loom_admin::Hold;
use loom_journal::{
    ExecutionId, Fingerprint, FrameNo, Millis, Sequence, State, Status, Usage, payload::Reason, present,
};

use super::{
    failure::{FailureView, result},
    frame::FrameView,
    summary::Point,
    value::{Value, answers},
    waiting::{MAX_WAITS, Waiting},
};

answers! {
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
        /// What its chain has published, by name.
        #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
        surfaces: BTreeMap<String, Value>,
        /// If it was forked or imported: who wrote the start of its log, in order, and through which event.
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        lineage: Vec<Point>,
        /// How many syscalls it has made.
        frame_count: usize,
        /// Those that were asked for, in order.
        frames: Vec<FrameView>;
        /// Its output.
        #[serde(deserialize_with = "present")]
        output: Value,
        /// Why it failed or was cancelled.
        error: FailureView,
        /// What it is suspended on.
        suspended_on: SuspendedOn,
        /// Why it is being, or was, cancelled.
        cancel_reason: String,
        /// Whom it runs for.
        tenant: Arc<str>,
        /// Who started it, or its first ancestor.
        owner: Arc<str>,
        /// The execution that spawned its chain.
        parent: ExecutionId,
        /// The execution that it continued as.
        successor: ExecutionId,
        /// True if it was imported, and so never runs.
        imported: bool,
        /// The last event that has been archived.
        compacted_through: Sequence,
        /// For an operator: the legal hold on its family.
        hold: Hold,
        /// True if it has a subject, and so its values are sealed.
        sealed: bool,
        /// True if that has been erased, and this is its shape.
        erased: bool,
        /// Why its frames have no histories.
        warning: String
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
