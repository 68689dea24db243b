//! What the API answers with. These shapes are what `--json` prints.

use std::sync::Arc;

use loom_engine::Difference;
use loom_journal::{
    ExecutionId, FailureKind, Fingerprint, Kind, Millis, Sequence, Status, Usage, payload::Reason,
};
use serde::Serialize;
use serde_json::value::RawValue;

/// A user's JSON, embedded as it is.
pub type Value = Arc<RawValue>;

loom_journal::documents! {
    derive();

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
