//! The payloads of kernel events. `docs/events.md` says when each event is written.
//!
//! In each struct, the fields after the `;` are optional. See [`documents!`](crate::documents).

use std::{collections::BTreeSet, sync::Arc};

use serde::{Deserialize, Serialize};

use super::frame_kind::FrameKind;
use crate::values::{
    Attributes, Digest, ExecutionId, Failure, Fingerprint, FrameNo, Json, Millis, Outcome, Surfaces, present,
};

crate::documents! {
    derive(PartialEq, Deserialize);

    /// The payload of an event that needs only its type and metadata.
    Empty {}

    /// The payload of a log's first event. It holds everything that the execution starts with.
    Start {
        /// The flow's input.
        input: Json,
        /// The module that the execution is pinned to.
        code_fingerprint: Fingerprint,
        /// The flow's id inside that module.
        export: Arc<str>,
        /// The seed from which random bytes, idempotency keys and the seeds of children are derived.
        seed: Digest,
        /// How many ancestors the execution has.
        depth: u32;
        /// The manifest entry that says what the execution may call. Without an entry, the execution may
        /// call the tools in its own module.
        entry: Arc<str>,
        /// The parent that waits for the chain's result.
        parent: Parent,
        /// The only tools that the execution and its descendants may call.
        grants: Vec<String>,
        /// The time at which the chain is cancelled.
        deadline: Millis,
        /// Who started the execution, or who started its first ancestor.
        owner: Arc<str>,
        /// What tells the owner from other callers with the same name.
        owner_identity: Arc<super::Identity>,
        /// The W3C trace context that the execution's span belongs to.
        traceparent: Arc<str>,
        /// The surfaces that the execution's predecessor had published.
        surfaces: Surfaces,
        /// The ancestors whose budgets are also charged for the execution's usage.
        payers: Vec<Payer>,
        /// The data subject whose data the execution, its children and its successors hold.
        subject: Subject,
        /// The fields that the flow's schemas mark as sensitive.
        sensitive: SensitivePointers,
        /// The project whose tools and limits apply, and the deployment that the code came from.
        project: ProjectRef,
        /// The gates that the execution's predecessors opened. An answer that names such a gate may be a
        /// repeat of an earlier answer.
        earlier_gates: EarlierGates,
        /// True if the execution must wait for `EXECUTION_ADMITTED` before its flow runs.
        needs_admission: bool,
        /// The time before which a delayed start is not admitted.
        not_before: Millis,
        /// How far the execution, its steps and its children move forward in queues.
        priority: i8,
        /// The `concurrency` limits, each with a key, under which the chain and its waiting ancestors hold a place.
        places: Vec<Digest>,
        /// If the id was started anew after it had ended: the execution that began this run of the id.
        run: ExecutionId,
        /// The values by which a list finds the execution.
        attributes: Attributes,
        /// The key, if the execution is an entity's.
        entity: Arc<str>,
        /// The chains that started this execution, or an ancestor of it, while they handled a request. They
        /// wait for whatever this execution calls.
        works_for: Vec<ExecutionId>
    }

    /// The execution has left its flow's queue, or its delay has passed.
    Admission {;
        /// The time at which the chain is cancelled, counted from the admission.
        deadline: Millis,
        /// Identifies the flow's `concurrency` limit and the key under which the chain holds a place.
        place: Digest
    }

    /// The project and the deployment that an execution belongs to.
    ProjectRef {
        /// The project's id, which stays the same when the project is renamed.
        id: Arc<str>,
        /// The deployment's version. The execution keeps the tools and flows that later deployments remove.
        deployment: u64
    }

    /// The gates that the earlier executions of a chain opened.
    #[derive(Default)]
    EarlierGates {
        /// The gates' names.
        names: BTreeSet<Arc<str>>,
        /// True if there may have been gates that `names` does not list.
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        has_more: bool
    }

    /// A host took the execution over from a host that died.
    Recovery {
        /// True if this recovery counts as a crash, towards quarantining the execution. Only recoveries in
        /// format 1 count, because that format had no probation events.
        #[serde(default = "counted_in_format_1")]
        counts: bool
    }

    /// A data subject: a person, or another party that can ask for its data to be erased.
    Subject {
        /// The subject's name, exactly as it was given.
        name: Arc<str>,
        /// Mixed into each request hash, so that nobody can guess a value from its hash.
        salt: Digest;
        /// Set if the name was taken from a sensitive field.
        sensitive: bool
    }

    /// [Pointers](crate::syntax::pointer) to the sensitive fields of a flow or a tool.
    #[derive(Default)]
    SensitivePointers {
        /// Pointers into the input.
        input: Vec<String>,
        /// Pointers into the output.
        output: Vec<String>
    }

    /// A chain that runs under its own manifest entry, and so may have a budget.
    Payer {
        /// The chain's id.
        execution_id: ExecutionId,
        /// The chain's manifest entry.
        entry: Arc<str>
    }

    /// The call that started a child.
    Parent {
        /// The parent's id.
        execution_id: ExecutionId,
        /// The frame of the parent's `spawn` call.
        frame: FrameNo
    }

    /// A step's retry policy. It corresponds to `retry-policy` in the WIT.
    #[derive(Copy)]
    Retry {
        /// The maximum number of attempts, including the first.
        max_attempts: u32,
        /// The wait after the first failure.
        backoff_ms: u64,
        /// The factor by which each later wait grows.
        backoff_multiplier: f64,
        /// The longest wait.
        max_backoff_ms: u64
    }

    /// The flow called a tool.
    Task {
        /// The tool's name.
        tool: Arc<str>,
        /// The tool's input.
        input: Json;
        /// A retry policy that overrides the tool's own.
        retry: Retry,
        /// A timeout for each attempt. It can only shorten the tool's own timeout.
        timeout_ms: u64,
        /// The first attempt, if it could begin immediately.
        attempt: Attempt
    }

    /// One attempt at a step, with the properties that the tool had when the attempt began.
    Attempt {
        /// The attempt's number, counted from 1.
        number: u32,
        /// True if the attempt can have side effects outside Loom.
        effects: bool,
        /// True if running the tool twice has the same effect as running it once.
        idempotent: bool,
        /// True if a cancellation may interrupt the attempt.
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        interruptible: bool;
        /// How long the tool stays idempotent after the step's first attempt. `None` means no limit.
        idempotent_for_ms: u64,
        /// The tool's module. A `url` tool has none.
        tool_fingerprint: Fingerprint,
        /// Who makes the attempt, if the execution's own node does not. Such an attempt outlives a crash.
        dispatched_to: Dispatch
    }

    /// The egress broker refused a request.
    EgressDenial {
        /// The request's scheme, host and port.
        target: String,
        /// The reason, and the line of the manifest that would allow the request.
        message: String
    }

    /// An attempt failed, and a retry is planned.
    Backoff {
        /// Why the attempt failed.
        failure: Failure,
        /// When the next attempt may begin.
        retry_at: Millis
    }

    /// A step or a flow succeeded.
    Output {
        /// The value that it returned.
        output: Json
    }

    /// The payload of an event that reports only a failure.
    Error {
        /// The failure.
        error: Failure
    }

    /// The flow opened a gate, which is a question for someone outside.
    Gate {
        /// The gate's name.
        on: Arc<str>;
        /// When the gate times out.
        deadline: Millis,
        /// A key by which an answer can also identify the gate.
        correlation_key: String,
        /// What the approver is shown.
        #[serde(deserialize_with = "present")]
        view: Json,
        /// The JSON Schema that the answer must match.
        #[serde(deserialize_with = "present")]
        answer_schema: Json
    }

    /// A gate was answered.
    Answer {
        /// The answer's value.
        payload: Json
    }

    /// The flow set a durable timer.
    Timer {
        /// When the timer fires.
        deadline: Millis,
        /// True if the guest language's own sleep function set the timer. Such a sleep cannot fail.
        native: bool
    }

    /// The flow waits for a message.
    Receive {
        /// The topic that the message must have.
        topic: Arc<str>
    }

    /// The flow took a message from its inbox.
    Message {
        /// The id that the sender gave the message.
        message_id: String,
        /// When the message arrived.
        sent_at: Millis,
        /// The message's value.
        payload: Json
    }

    /// The flow handles the requests of one name from now on.
    Handler {
        /// The requests' name.
        name: Arc<str>;
        /// The JSON Schema that their payloads must match.
        #[serde(deserialize_with = "present")]
        schema: Json
    }

    /// The flow took a request.
    HandlerStart {
        /// The id that the caller gave the request.
        request_id: Arc<str>,
        /// The request's name.
        name: Arc<str>,
        /// The request's value.
        payload: Json;
        /// The step that waits for the reply, if a flow made the request.
        caller: CallingStep
    }

    /// The step with which a flow calls another execution.
    CallingStep {
        /// The execution that calls.
        execution_id: ExecutionId,
        /// The step's frame.
        frame: FrameNo,
        /// The attempt's number.
        attempt: u32,
        /// True if that execution has a subject.
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        is_sealed: bool
    }

    /// A request got its reply.
    HandlerEnd {
        /// The frame that took the request.
        request: FrameNo,
        /// True if the host could not store the handler's reply, and gave `error` instead.
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        replaced: bool;
        /// The handler's output, if it succeeded.
        #[serde(deserialize_with = "present")]
        output: Json,
        /// The handler's failure, if it did not.
        error: Failure,
        /// An entity's new state, if the handler changed it.
        #[serde(deserialize_with = "present")]
        state: Json
    }

    /// The flow started a child.
    Child {
        /// The child's id.
        execution_id: ExecutionId,
        /// The child's flow.
        flow: Arc<str>,
        /// The start of the child's input. The child's own log holds the whole input.
        excerpt: String,
        /// True if the child outlives its parent.
        detached: bool
    }

    /// A child's chain ended.
    ChildEnd {
        /// When the chain ended.
        at: Millis;
        /// The chain's output, if it completed.
        #[serde(deserialize_with = "present")]
        output: Json,
        /// The chain's failure, if it did not complete.
        error: Failure
    }

    /// The flow recorded a choice.
    Decision {
        /// The chosen value. Every replay receives this value.
        choice: Json;
        /// The reasons for the choice.
        #[serde(deserialize_with = "present")]
        details: Json
    }

    /// The flow closed a handle without receiving its outcome.
    Abandon {
        /// The handle that was closed.
        handle: FrameNo
    }

    /// The flow made a call for which the host started no work.
    UnstartedCall {
        /// The syscall.
        kind: FrameKind,
        /// The tool, flow, gate or topic that the call names.
        target: Arc<str>,
        /// The start of the call's input.
        excerpt: String;
        /// Why the call was refused. `None` means that the call was made during a cancellation, and is held
        /// until the cancellation fails it.
        error: Failure
    }

    /// Someone asked to cancel the execution.
    CancelRequest {
        /// The reason that they gave.
        reason: String,
        /// When they asked.
        at: Millis,
        /// The time at which the host stops waiting for the flow's cleanup.
        grace_until: Millis
    }

    /// The host cannot run the flow until an operator intervenes.
    Blocked {
        /// One of `__loom_diverged__`, `__loom_limit__`, `__loom_quarantined__` and `__loom_blocked__`.
        on: Arc<str>,
        /// The cause.
        message: String;
        /// If a replay diverged, what the log holds.
        expected: String,
        /// If a replay diverged, what the code did instead.
        actual: String
    }

    /// The execution waits, and none of its work is running.
    Suspension {
        /// The gate, topic, child or timer that the execution waits for, or a name that starts with
        /// `__loom_`.
        on: Arc<str>,
        /// Why the execution waits.
        reason: SuspendReason,
        /// True if `loom pause` has paused the flow or one of its steps.
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        paused: bool;
        /// The frame that `on` names.
        frame: FrameNo,
        /// What the flow is blocked on. The host does not replay the flow until that wait can end.
        awaiting: Wait,
        /// When the execution wakes if nothing else wakes it first.
        wake_at: Millis
    }

    /// An operator revived the execution with `loom retry`.
    Revival {;
        /// The module that the execution is pinned to from this event on.
        code_fingerprint: Fingerprint,
        /// The new deadline, counted from the revival.
        deadline: Millis
    }

    /// An operator moved the execution to another module that can replay its log.
    Migration {
        /// The module that the execution was pinned to.
        from: Fingerprint,
        /// The module that the execution is pinned to from this event on.
        code_fingerprint: Fingerprint
    }

    /// The execution is a fork. The events before this event are copies, and the later events are its own.
    Fork {
        /// The execution whose log was copied.
        from: ExecutionId,
        /// The seed from this event on.
        seed: Digest,
        /// The module that the execution is pinned to from this event on.
        code_fingerprint: Fingerprint;
        /// The execution that wrote the previous event, if `from` had itself only copied that event.
        written_by: ExecutionId,
        /// The new deadline, counted from the fork.
        deadline: Millis,
        /// Who made the fork.
        owner: Arc<str>,
        /// What tells the owner from other callers with the same name.
        owner_identity: Arc<super::Identity>
    }

    /// The log was imported from another data folder. An imported execution never runs.
    Import {
        /// The execution's id in that data folder.
        from: ExecutionId
    }

    /// The execution ended because it was cancelled.
    Cancellation {
        /// Why the execution was cancelled.
        reason: String,
        /// True if the execution was stopped without its cleanup.
        forced: bool;
        /// What the flow returned, if it returned.
        returned: Ending
    }

    /// The execution ended by continuing as new.
    Continuation {
        /// The next execution of the chain.
        successor: ExecutionId
    }
}

fn counted_in_format_1() -> bool {
    true
}

impl HandlerEnd {
    /// The reply as its caller receives it.
    pub fn outcome(&self) -> Outcome {
        match &self.error {
            Some(error) => Err(error.clone()),
            None => Ok(self.output.clone().unwrap_or_else(Json::null)),
        }
    }
}

/// Who makes an attempt that its execution's node does not make.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Dispatch {
    /// A worker claims the attempt as a task.
    Worker,
    /// Another execution handles the attempt as a request.
    Call,
}

/// An operator's decision about a step in doubt.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Verdict {
    /// The step must run again.
    Retry {},
    /// The step succeeded with this output.
    Output(Json),
    /// The step failed.
    Error(Failure),
}

/// What a flow's `run` function returned.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Ending {
    /// The flow completed with this output.
    Completed(Json),
    /// The flow continues as new with this input.
    Continued(Json),
    /// The flow failed. If it trapped, the failure is the host's description of the trap.
    Failed(Failure),
}

/// What a flow is blocked on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Wait {
    /// The flow called `next`, and waits for any open handle.
    Any,
    /// The flow made a blocking call, and waits for that call's frame.
    Frame(FrameNo),
}

/// Why an execution is suspended. The most urgent reason is listed first.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, schemars::JsonSchema,
)]
#[serde(rename_all = "kebab-case")]
#[schemars(rename = "Reason")]
pub enum SuspendReason {
    /// The host cannot run the flow until `loom retry`.
    Blocked,
    /// A step's result is unknown, and the step waits for `loom resolve`.
    InDoubt,
    /// A step has run out of attempts, and waits for `loom retry` or `loom resolve`.
    Exhausted,
    /// The flow or a step is paused until `loom unpause`.
    Paused,
    /// The start or a step waits for its turn.
    Queued,
    /// The start is delayed until a later time.
    Delayed,
    /// A gate waits for `loom resume`.
    Gate,
    /// The flow waits for a message from `loom send`.
    Message,
    /// A worker has not finished a step.
    Worker,
    /// Another execution has not replied to a call.
    Call,
    /// A child has not ended.
    Child,
    /// A step's next attempt is not due yet.
    Backoff,
    /// A timer is not due yet.
    Timer,
    /// The flow waits for a request from `loom call`.
    Request,
}

impl SuspendReason {
    /// Every reason.
    pub const ALL: [Self; 14] = [
        Self::Blocked,
        Self::InDoubt,
        Self::Exhausted,
        Self::Paused,
        Self::Queued,
        Self::Delayed,
        Self::Gate,
        Self::Message,
        Self::Worker,
        Self::Call,
        Self::Child,
        Self::Backoff,
        Self::Timer,
        Self::Request,
    ];

    /// Returns the reason's name, as JSON has it.
    pub fn name(self) -> &'static str {
        match self {
            Self::Blocked => "blocked",
            Self::InDoubt => "in-doubt",
            Self::Exhausted => "exhausted",
            Self::Paused => "paused",
            Self::Queued => "queued",
            Self::Delayed => "delayed",
            Self::Gate => "gate",
            Self::Message => "message",
            Self::Child => "child",
            Self::Backoff => "backoff",
            Self::Timer => "timer",
            Self::Worker => "worker",
            Self::Call => "call",
            Self::Request => "request",
        }
    }

    /// The inverse of [`name`](Self::name).
    pub fn from_name(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|reason| reason.name() == name)
    }
}
