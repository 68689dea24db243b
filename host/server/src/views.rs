//! What the API answers with. These shapes are what `--json` prints.

use std::{collections::BTreeMap, sync::Arc};

use loom_engine::{Difference, Hold};
use loom_journal::{
    Digest, ExecutionId, FailureKind, Fingerprint, FrameNo, Kind, Millis, Sequence, Status, Usage,
    payload::Reason, present,
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

/// A user's JSON, embedded as it is.
pub type Value = Arc<RawValue>;

crate::operations::answers! {
    /// How far a chain has got.
    Progress {
        /// The chain.
        execution_id: ExecutionId,
        /// The status of its latest execution.
        status: Status,
        /// What holds it or its children up, the most pressing first. Only a token with `read` is told.
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        waiting: Vec<Waiting>;
        /// Its output.
        #[serde(deserialize_with = "present")]
        output: Value,
        /// Why it failed or was cancelled.
        error: FailureView,
        /// What became of the answer or message just given.
        delivery: Delivery,
        /// Whether a wait until it is parked ended for that reason.
        parked: bool,
        /// True if a start found the execution that has its id, and so started nothing.
        joined: bool,
        /// True if the result is left out, as another caller started the execution and this token lacks `read`.
        withheld: bool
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
        #[serde(deserialize_with = "present")]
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
        #[serde(deserialize_with = "present")]
        view: Value,
        /// Names this opening of the gate or this attempt at the step, for a reply to carry.
        view_digest: Digest,
        /// True if a reply is refused without that digest, as it could be meant for something earlier.
        needs_digest: bool,
        /// The JSON Schema of the gate's answer.
        answer_schema: Value,
        /// The gate's other name.
        correlation_key: String,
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
        updated_at: Millis,
        /// The pinned module.
        code_fingerprint: Fingerprint;
        /// What it is suspended on.
        waiting_on: Arc<str>,
        /// What sort of thing that is.
        reason: Reason,
        /// The code of the failure that ended it, or holds it up.
        code: Arc<str>,
        /// The name of the step that the failure came from.
        step: Arc<str>,
        /// Whom it runs for.
        tenant: Arc<str>,
        /// Where it was forked from.
        forked_from: Point,
        /// True if it was imported, and so never runs.
        imported: bool
    }

    /// An event in a log.
    Point {
        /// The log.
        execution_id: ExecutionId,
        /// The event.
        sequence: Sequence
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

    /// One syscall.
    FrameView {
        /// Its place, from 0.
        no: FrameNo,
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
        /// A step's latest attempts, up to 20.
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        history: Vec<AttemptView>,
        /// When it was made.
        started_at: Millis;
        /// The event that made it.
        sequence: Sequence,
        /// The child that it started.
        child: ExecutionId,
        /// Who answered or resolved it.
        by: Arc<str>,
        /// When its outcome happened.
        completed_at: Millis,
        /// A step's attempts so far.
        attempts: u32,
        /// Its result.
        #[serde(deserialize_with = "present")]
        output: Value,
        /// Its failure.
        error: FailureView
    }

    /// One attempt at a step.
    AttemptView {
        /// Counts from 1.
        number: u32,
        /// When it began.
        started_at: Millis;
        /// When it ended. One that a crash cut off never did.
        ended_at: Millis,
        /// The code of its failure.
        code: String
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
        children: Vec<String>,
        /// The connections and statements that it may run through `loom.sql`.
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        sql: Vec<String>;
        /// Its project. The flow of a bare file has none.
        project: String
    }

    /// What a tool may touch.
    ToolReach {
        /// The tool.
        name: String,
        /// Its project.
        project: String,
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
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Delivery {
    /// The flow was handed the answer.
    Delivered,
    /// The answer is stored, and the flow is waiting on something else first.
    Queued,
    /// The gate closed before the answer reached it.
    TooLate,
    /// It is stored. A message is in the inbox, or has been read from it.
    Accepted,
    /// A message with this id was accepted before.
    Duplicate,
}

/// Where a frame stands.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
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
