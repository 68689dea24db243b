//! The full state of one execution.

use std::{collections::BTreeMap, sync::Arc};

use loom_admin::Hold;
use loom_journal::{
    Attributes, ExecutionId, Fingerprint, FrameNo, Millis, Sequence, State, Status, Usage,
    payload::SuspendReason, present,
};

use loom_store::QueueWait;

use super::{
    frame::FrameView,
    json::{Value, responses},
    outcome::{FailureView, Outcome},
    summary::Point,
    waiting::Waiting,
};

responses! {
    /// The state of one execution.
    StateView {
        /// The execution's id.
        execution_id: ExecutionId,
        /// The name of the execution's flow.
        workflow_id: Arc<str>,
        /// The execution's status.
        status: Status,
        /// The sequence number of the last event that this state includes.
        sequence: Sequence,
        /// The fingerprint of the module that the execution is pinned to.
        code_fingerprint: Fingerprint,
        /// When the execution started.
        started_at: Millis,
        /// When the execution last changed.
        updated_at: Millis,
        /// The execution's input.
        input: Value,
        /// What the execution waits on, most urgent first.
        waiting: Vec<Waiting>,
        /// What the execution's own attempts have used.
        usage: Usage,
        /// The values by which a list finds the execution.
        #[serde(default, skip_serializing_if = "Attributes::is_empty")]
        attributes: Attributes,
        /// The surfaces that the execution's chain has published, by name.
        #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
        surfaces: BTreeMap<String, Value>,
        /// For a fork or an import: the executions that wrote the start of its log, in order, each with the
        /// last event that it wrote.
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        lineage: Vec<Point>,
        /// The total number of frames. The execution has one frame for each syscall that it has made.
        frame_count: usize,
        /// The frames that the request asked for, in order.
        frames: Vec<FrameView>;
        /// The execution's output, if it completed.
        #[serde(deserialize_with = "present")]
        output: Value,
        /// Why the execution failed or was cancelled.
        error: FailureView,
        /// What the execution is suspended on.
        suspended_on: SuspendedOn,
        /// The reason given for cancelling the execution. It is present from when cancellation is requested.
        cancel_reason: String,
        /// The tenant that the execution runs for.
        tenant: Arc<str>,
        /// The caller who started the execution or its first ancestor.
        owner: Arc<str>,
        /// What tells the owner from other callers with the same name.
        owner_identity: Arc<loom_journal::Identity>,
        /// The execution that spawned this execution's chain.
        parent: ExecutionId,
        /// The execution that this one continued as.
        successor: ExecutionId,
        /// True if the execution was imported. An imported execution never runs.
        imported: bool,
        /// The last event that compaction has moved to the archive.
        compacted_through: Sequence,
        /// The legal hold on the execution's family. Only a token with `operate` gets this field.
        hold: Hold,
        /// True if the execution has a subject, so that its values are sealed under that subject's key.
        sealed: bool,
        /// True if the execution's subject has been erased. This state then has its structure but not its values.
        erased: bool,
        /// If the archive could not be read, the reason. The frames then have no `history`.
        warning: String
    }

    /// The most urgent thing that a suspended execution waits on.
    SuspendedOn {
        /// The gate, topic, child or timer, or a name that starts with `__loom_`.
        on: Arc<str>,
        /// The kind of wait.
        reason: SuspendReason;
        /// When the execution wakes if nothing else wakes it first.
        wake_at: Millis
    }
}

impl StateView {
    /// Builds a view with the given frames. The fields that `state` does not determine, such as `hold`, are empty.
    pub(crate) fn new(state: &State, queued: &[QueueWait], frames: impl Iterator<Item = FrameNo>) -> Self {
        let outcome = Outcome::of(state);
        let has_successor = state.status == Status::Continued && !state.is_imported;
        let lineage = state
            .origins
            .iter()
            .map(|origin| Point { execution_id: origin.id.clone(), sequence: origin.through });
        let suspended_on = state.suspension.as_ref().map(|suspension| SuspendedOn {
            on: suspension.on.clone(),
            reason: suspension.reason,
            wake_at: suspension.wake_at,
        });
        Self {
            execution_id: state.id.clone(),
            workflow_id: state.flow.clone(),
            status: state.status,
            sequence: state.sequence,
            code_fingerprint: state.module.clone(),
            started_at: state.started_at,
            updated_at: state.updated_at,
            input: state.start.input.raw(),
            waiting: Waiting::list(state, queued),
            usage: state.usage,
            attributes: state.attributes.clone(),
            surfaces: state.surfaces.names().map(|name| (name.into(), state.surfaces.get(name))).collect(),
            lineage: lineage.collect(),
            frame_count: state.frames.len(),
            frames: frames.map(|no| FrameView::new(state, no)).collect(),
            output: outcome.output,
            error: outcome.error,
            suspended_on,
            cancel_reason: state.cancel.as_ref().map(|cancel| cancel.request.reason.clone()),
            tenant: state.id.tenant().map(Into::into),
            owner: state.start.owner.clone(),
            owner_identity: state.start.owner_identity.clone(),
            parent: state.start.parent.as_ref().map(|parent| parent.execution_id.clone()),
            successor: has_successor.then(|| state.id.successor()),
            imported: state.is_imported.then_some(true),
            compacted_through: None,
            hold: None,
            sealed: None,
            erased: None,
            warning: None,
        }
    }
}
