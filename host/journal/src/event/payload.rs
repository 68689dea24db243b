//! The payloads of kernel events. `docs/events.md` says when each is written.

use std::{collections::BTreeSet, sync::Arc};

use serde::{Deserialize, Serialize};

use crate::{Digest, ExecutionId, Failure, Fingerprint, FrameNo, Json, Kind, Millis, Surfaces, present};

crate::documents! {
    derive(PartialEq, Deserialize);

    /// An event that says everything by its type and metadata.
    Empty {}

    /// Sequence 0: all that an execution is given.
    Start {
        /// The flow's input.
        input: Json,
        /// The pinned module.
        code_fingerprint: Fingerprint,
        /// The flow's id inside that module.
        export: Arc<str>,
        /// Random bytes, idempotency keys and the seeds of children derive from this.
        seed: Digest,
        /// How many ancestors it has.
        depth: u32;
        /// The manifest entry that says what it may call. With none, it may call its module's own tools.
        entry: Arc<str>,
        /// Who waits for the chain's result.
        parent: Parent,
        /// The only tools that it and its descendants may call.
        grants: Vec<String>,
        /// When the chain is cancelled.
        deadline: Millis,
        /// Who started it, or its first ancestor.
        owner: Arc<str>,
        /// The W3C trace context that its span belongs to.
        traceparent: Arc<str>,
        /// What its predecessor had published.
        surfaces: Surfaces,
        /// The ancestors whose budgets it spends too.
        payers: Vec<Payer>,
        /// Whose data its family holds.
        subject: Subject,
        /// What its flow's schemas mark.
        sensitive: Sensitive,
        /// The project whose tools and limits it has, and the deployment that its code came from.
        project: Membership,
        /// The gates that its predecessors opened. An answer to one of those names may be a repeat.
        earlier_gates: EarlierGates
    }

    /// An execution's place among what is deployed.
    Membership {
        /// The project's id, which stays the same when the project is renamed.
        id: Arc<str>,
        /// The version of the deployment. The execution keeps the tools and flows that later ones remove.
        deployment: u64
    }

    /// The names of the gates in a chain's earlier executions.
    #[derive(Default)]
    EarlierGates {
        /// The names.
        names: BTreeSet<Arc<str>>,
        /// True if there may have been others.
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        has_more: bool
    }

    /// A host has taken the execution over from one that died.
    Recovery {
        /// Whether this counts towards the quarantine. It did in format 1, which had no probation.
        #[serde(default = "counted_in_format_1")]
        counts: bool
    }

    /// A person, or whoever else can ask to be forgotten.
    Subject {
        /// As it was given.
        name: Arc<str>,
        /// Goes into each request hash, so that no value can be guessed from one.
        salt: Digest;
        /// Set if the name was taken from a sensitive field.
        sensitive: bool
    }

    /// Pointers to sensitive fields, as in [`Meta::sensitive`](crate::Meta::sensitive).
    #[derive(Default)]
    Sensitive {
        /// Within an input.
        input: Vec<String>,
        /// Within an output.
        output: Vec<String>
    }

    /// A chain that runs under its own manifest entry, and so may have a budget.
    Payer {
        /// The chain.
        execution_id: ExecutionId,
        /// Its entry.
        entry: Arc<str>
    }

    /// The frame that started a child.
    Parent {
        /// The parent.
        execution_id: ExecutionId,
        /// Its `spawn`.
        frame: FrameNo
    }

    /// The WIT's `retry-policy`.
    #[derive(Copy)]
    Retry {
        /// The first attempt counts.
        max_attempts: u32,
        /// The wait after the first failure.
        backoff_ms: u64,
        /// Grows each later wait.
        backoff_multiplier: f64,
        /// Caps it.
        max_backoff_ms: u64
    }

    /// A call of a tool.
    Task {
        /// The tool's name.
        tool: Arc<str>,
        /// Its input.
        input: Json;
        /// Overrides the tool's own policy.
        retry: Retry,
        /// Shortens the tool's own timeout.
        timeout_ms: u64,
        /// The first attempt, when it could begin at once.
        attempt: Attempt
    }

    /// One try at a step, and the tool as it was then.
    Attempt {
        /// Counts from 1.
        number: u32,
        /// Whether the world can see it run.
        effects: bool,
        /// Whether running it twice is as good as once.
        idempotent: bool,
        /// Whether a cancellation may cut it off.
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        interruptible: bool;
        /// For how long after the step's first attempt it is idempotent, if not for ever.
        idempotent_for_ms: u64,
        /// The tool's module; a `url` tool has none.
        tool_fingerprint: Fingerprint
    }

    /// The broker refused a request.
    EgressDenial {
        /// Its scheme, host and port.
        target: String,
        /// Why, and the line that would allow it.
        message: String
    }

    /// An attempt failed and another is planned.
    Backoff {
        /// Why it failed.
        failure: Failure,
        /// When the next may begin.
        retry_at: Millis
    }

    /// A result.
    Output {
        /// The value.
        output: Json
    }

    /// A failure.
    Error {
        /// What went wrong.
        error: Failure
    }

    /// A question for someone outside.
    Gate {
        /// Its name.
        on: Arc<str>;
        /// When it times out.
        deadline: Millis,
        /// Another name to answer it by.
        correlation_key: String,
        /// What the approver is shown.
        #[serde(deserialize_with = "present")]
        view: Json,
        /// The JSON Schema of its answer.
        #[serde(deserialize_with = "present")]
        answer_schema: Json
    }

    /// A gate's answer.
    Answer {
        /// The value.
        payload: Json
    }

    /// A durable timer.
    Timer {
        /// When it fires.
        deadline: Millis,
        /// A language's own sleep, which cannot fail.
        native: bool
    }

    /// A wait for a message.
    Receive {
        /// Which kind.
        topic: Arc<str>
    }

    /// A message taken from the inbox.
    Message {
        /// The sender's id for it.
        message_id: String,
        /// When it arrived.
        sent_at: Millis,
        /// The value.
        payload: Json
    }

    /// A child's start. Its own log holds the whole input.
    Child {
        /// The child.
        execution_id: ExecutionId,
        /// Its flow.
        flow: Arc<str>,
        /// The start of its input.
        excerpt: String,
        /// Whether it outlives its parent.
        detached: bool
    }

    /// How a child's chain ended.
    ChildEnd {
        /// When.
        at: Millis;
        /// Its output, if it completed.
        #[serde(deserialize_with = "present")]
        output: Json,
        /// Its failure, if it did not.
        error: Failure
    }

    /// A recorded choice.
    Decision {
        /// What every replay is given.
        choice: Json;
        /// The reasons.
        #[serde(deserialize_with = "present")]
        details: Json
    }

    /// A handle closed unanswered.
    Abandon {
        /// The handle.
        handle: FrameNo
    }

    /// A call for which no work was started.
    Unstarted {
        /// The syscall.
        kind: Kind,
        /// Its tool, flow, gate or topic.
        target: Arc<str>,
        /// The start of its input.
        excerpt: String;
        /// Why it was refused. A call with none is held, to fail with the cancellation.
        error: Failure
    }

    /// Someone asked for the execution to stop.
    CancelRequest {
        /// Why.
        reason: String,
        /// When they asked.
        at: Millis,
        /// When cleanup is cut short.
        grace_until: Millis
    }

    /// The host cannot run this flow until an operator steps in.
    Blocked {
        /// `__loom_diverged__`, `__loom_limit__`, `__loom_quarantined__` or `__loom_blocked__`.
        on: Arc<str>,
        /// The cause.
        message: String;
        /// On divergence, what the log holds.
        expected: String,
        /// On divergence, what the code did.
        actual: String
    }

    /// Nothing is running, and the execution waits.
    Suspension {
        /// The gate, topic, child or timer, or a name that starts with `__loom_`.
        on: Arc<str>,
        /// What sort of thing that is.
        reason: Reason,
        /// Whether `loom pause` holds the flow or one of its steps.
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        paused: bool;
        /// The frame that `on` names.
        frame: FrameNo,
        /// Where the guest stopped, so that it is not replayed until it can go on.
        awaiting: Wait,
        /// When time alone will wake it.
        wake_at: Millis
    }

    /// An operator revived the execution.
    Revival {;
        /// The module pinned from here on.
        code_fingerprint: Fingerprint,
        /// Its deadline, counted afresh.
        deadline: Millis
    }

    /// An operator moved the execution to a module that replays its log.
    Migration {
        /// The module that it pinned.
        from: Fingerprint,
        /// The module pinned from here on.
        code_fingerprint: Fingerprint
    }

    /// The events before this one are a copy, and those after it are this execution's own.
    Fork {
        /// Whose log was copied.
        from: ExecutionId,
        /// The seed from here on.
        seed: Digest,
        /// The module pinned from here on.
        code_fingerprint: Fingerprint;
        /// Who wrote the event before this one, if `from` had only copied it.
        written_by: ExecutionId,
        /// Its deadline, counted afresh.
        deadline: Millis,
        /// Who made it.
        owner: Arc<str>
    }

    /// The log came from another data folder, and does not go on.
    Import {
        /// Its id there.
        from: ExecutionId
    }

    /// The end of a cancelled execution.
    Cancellation {
        /// Why it was cancelled.
        reason: String,
        /// Whether it was stopped without its cleanup.
        forced: bool;
        /// What the flow returned, if it did.
        returned: Ending
    }

    /// The end of an execution that goes on as another.
    Continuation {
        /// The next in the chain.
        successor: ExecutionId
    }
}

fn counted_in_format_1() -> bool {
    true
}

/// An operator's word on a step in doubt.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Verdict {
    /// Run it again.
    Retry {},
    /// It succeeded, with this output.
    Output(Json),
    /// It failed.
    Error(Failure),
}

/// What a flow's `run` returned.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Ending {
    /// Its output.
    Completed(Json),
    /// Its successor's input.
    Continued(Json),
    /// Its failure, or the host's account of its trap.
    Failed(Failure),
}

/// What a guest is blocked on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Wait {
    /// `next`: any open handle.
    Any,
    /// A blocking call.
    Frame(FrameNo),
}

/// Why an execution is suspended, the most pressing first.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, schemars::JsonSchema,
)]
#[serde(rename_all = "kebab-case")]
pub enum Reason {
    /// It needs `loom retry`.
    Blocked,
    /// It needs `loom resolve`.
    InDoubt,
    /// A step has run out of attempts, and needs `loom retry` or `loom resolve`.
    Exhausted,
    /// It needs `loom unpause`.
    Paused,
    /// It needs `loom resume`.
    Gate,
    /// It needs `loom send`.
    Message,
    /// A child has not ended.
    Child,
    /// A step's next attempt is not due.
    Backoff,
    /// A timer is not due.
    Timer,
}

impl Reason {
    /// Every reason.
    pub const ALL: [Self; 9] = [
        Self::Blocked,
        Self::InDoubt,
        Self::Exhausted,
        Self::Paused,
        Self::Gate,
        Self::Message,
        Self::Child,
        Self::Backoff,
        Self::Timer,
    ];

    /// Its name.
    pub fn name(self) -> &'static str {
        ["blocked", "in-doubt", "exhausted", "paused", "gate", "message", "child", "backoff", "timer"]
            [self as usize]
    }

    /// The reason called `name`.
    pub fn named(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|reason| reason.name() == name)
    }
}
