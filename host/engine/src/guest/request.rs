//! The calls of `wit/loom.wit`, as plain values.

use std::borrow::Cow;

use loom_journal::{
    FrameKind, FrameNo, Json, Millis, Outcome, escape_id, excerpt,
    payload::Retry,
    syntax::id::{REPEAT_SEPARATOR, RESERVED_CHARS},
};

/// A syscall that creates a frame.
#[derive(Clone, Debug)]
pub enum Request {
    /// `execute`
    Execute(Task),
    /// `suspend`
    Suspend(Gate),
    /// `sleep`
    Sleep(Timer),
    /// `receive`, with the topic.
    Receive(String),
    /// `spawn`
    Spawn(Child),
    /// `decide`, with the id, choice and details.
    Decide(String, Json, Option<Json>),
    /// `patched`, with the id.
    Patched(String),
    /// `emit`, with the type and payload.
    Emit(String, Json),
    /// `abandon`, with the handle.
    Abandon(FrameNo),
    /// `register`, with the requests' name and their schema.
    Register(String, Option<Json>),
    /// `accept`
    Accept,
    /// `reply`
    Reply(HandlerReply),
}

/// The arguments of `reply`.
#[derive(Clone, Debug)]
pub struct HandlerReply {
    /// The handle that took the request.
    pub request: FrameNo,
    /// What the caller gets.
    pub outcome: Outcome,
    /// An entity's new state.
    pub state: Option<Json>,
}

/// The WIT's `task`.
#[derive(Clone, Debug)]
#[expect(missing_docs, reason = "the WIT documents each field")]
pub struct Task {
    pub id: String,
    pub tool: String,
    pub input: Json,
    pub retry: Option<Retry>,
    pub timeout_ms: Option<u64>,
    pub options: Option<Json>,
}

/// The WIT's `gate`.
#[derive(Clone, Debug, Default)]
#[expect(missing_docs, reason = "the WIT documents each field")]
pub struct Gate {
    pub on: String,
    pub timeout_ms: Option<u64>,
    pub correlation_key: Option<String>,
    pub view: Option<Json>,
    pub answer_schema: Option<Json>,
    pub options: Option<Json>,
}

/// The WIT's `child`.
#[derive(Clone, Debug)]
#[expect(missing_docs, reason = "the WIT documents each field")]
pub struct Child {
    pub id: String,
    pub flow: String,
    pub input: Json,
    pub detached: bool,
    pub grants: Option<Vec<String>>,
    pub options: Option<Json>,
}

/// When a timer fires.
#[derive(Clone, Copy, Debug)]
pub enum Timer {
    /// The timer fires this many milliseconds after it is set.
    After(u64),
    /// The timer fires at this time.
    At(Millis),
    /// Like `After`, but for a language's own sleep, such as `thread::sleep`. Such a sleep cannot fail.
    Native(u64),
}

/// A request's id and hash are made from these parts. Stored logs depend on them, so they must never change.
impl Request {
    pub(crate) fn kind(&self) -> FrameKind {
        match self {
            Self::Execute(_) => FrameKind::Step,
            Self::Suspend(_) => FrameKind::Gate,
            Self::Sleep(_) => FrameKind::Timer,
            Self::Receive(_) => FrameKind::Receive,
            Self::Spawn(_) => FrameKind::Child,
            Self::Decide(..) => FrameKind::Decision,
            Self::Patched(_) => FrameKind::Patch,
            Self::Emit(..) => FrameKind::Emit,
            Self::Abandon(_) => FrameKind::Abandon,
            Self::Register(..) => FrameKind::Handler,
            Self::Accept => FrameKind::Request,
            Self::Reply(_) => FrameKind::Reply,
        }
    }

    /// The request's id, without the number that a repeated name gets.
    ///
    /// In the name of a step or a child, `#` is encoded, because it comes before that number. In a child's name,
    /// `/` and `~` are encoded too, because they separate the parts of an execution's id.
    pub(crate) fn name(&self) -> Cow<'_, str> {
        match self {
            Self::Execute(task) => escape_id(&task.id, &[REPEAT_SEPARATOR]),
            Self::Spawn(child) => escape_id(&child.id, &RESERVED_CHARS),
            Self::Sleep(Timer::Native(_)) => "native-sleep".into(),
            Self::Sleep(_) => "sleep".into(),
            Self::Decide(id, ..) | Self::Patched(id) => escape_id(id, &[]),
            Self::Abandon(_) => "abandon".into(),
            Self::Accept => "request".into(),
            Self::Reply(_) => "reply".into(),
            Self::Suspend(_) | Self::Receive(_) | Self::Emit(..) | Self::Register(..) => {
                escape_id(self.target(), &[])
            }
        }
    }

    /// The tool, flow, gate, topic or event type that the request names. Other requests have an empty target.
    pub(crate) fn target(&self) -> &str {
        match self {
            Self::Execute(task) => &task.tool,
            Self::Spawn(child) => &child.flow,
            Self::Suspend(gate) => &gate.on,
            Self::Receive(name) | Self::Emit(name, _) | Self::Register(name, _) => name,
            Self::Sleep(_)
            | Self::Decide(..)
            | Self::Patched(_)
            | Self::Abandon(_)
            | Self::Accept
            | Self::Reply(_) => "",
        }
    }

    pub(crate) fn input(&self) -> Option<&Json> {
        match self {
            Self::Execute(task) => Some(&task.input),
            Self::Spawn(child) => Some(&child.input),
            Self::Suspend(gate) => gate.view.as_ref(),
            Self::Emit(_, payload) => Some(payload),
            Self::Reply(reply) => reply.outcome.as_ref().ok(),
            Self::Register(..)
            | Self::Accept
            | Self::Sleep(_)
            | Self::Receive(_)
            | Self::Decide(..)
            | Self::Patched(_)
            | Self::Abandon(_) => None,
        }
    }

    /// The start of the input, which describes the request in a log.
    pub(crate) fn excerpt(&self) -> String {
        excerpt(self.input().map_or("", Json::text))
    }
}
