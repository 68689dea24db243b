//! What metrics and traces are made from: the things that end, once that is on disk.
//!
//! Trace and span ids derive from an execution's seed. So a span that a crash or a month's wait
//! cuts in two is still one span, written whole by whichever node sees it end.

use std::{fmt, sync::Arc};

use loom_journal::{
    Body, Digest, Event, ExecutionId, Kind, Millis, State, Status, Usage, code, payload::Ending,
};

/// Is told of what this node commits. It must not block.
pub trait Observer: Send + Sync + 'static {
    /// Something has ended.
    fn observe(&self, ended: Ended);
}

/// The end of an execution, a step or an attempt.
#[derive(Clone, Debug)]
pub struct Ended {
    /// Which of them.
    pub kind: EndedKind,
    /// The execution.
    pub execution: ExecutionId,
    /// Its flow.
    pub flow: Arc<str>,
    /// What its span derives from, which is worked out only for a trace.
    origin: (Digest, Option<SpanId>),
    /// When it began.
    pub started_at: Millis,
    /// When it ended.
    pub ended_at: Millis,
    /// Its failure's code.
    pub failure: Option<String>,
    /// What an execution or an attempt used.
    pub usage: Usage,
}

impl Ended {
    /// The execution's span or the step's, and the one around that.
    pub fn spans(&self) -> (SpanId, Option<u64>) {
        let whole = SpanId::derive(self.origin, "");
        match &self.kind {
            EndedKind::Step { id, .. } => (SpanId::derive(self.origin, id), Some(whole.span)),
            _ => (whole, self.origin.1.map(|around| around.span)),
        }
    }
}

/// What has ended.
#[derive(Clone, Debug)]
#[expect(missing_docs, reason = "the fields' names say it all")]
pub enum EndedKind {
    /// An execution, in this status.
    Execution(Status),
    /// A step.
    Step { id: Arc<str>, tool: Arc<str>, attempts: u32 },
    /// An attempt.
    Attempt { tool: Arc<str> },
}

/// A span and its trace. It is written as a W3C `traceparent`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct SpanId {
    /// The trace.
    pub trace: u128,
    /// The span.
    pub span: u64,
}

impl SpanId {
    /// Reads a `traceparent`.
    pub fn parse(text: &str) -> Option<Self> {
        let [_, trace, span, _] = *text.split('-').collect::<Vec<_>>() else { return None };
        let id =
            Self { trace: u128::from_str_radix(trace, 16).ok()?, span: u64::from_str_radix(span, 16).ok()? };
        (trace.len() == 32 && span.len() == 16 && id.trace != 0 && id.span != 0).then_some(id)
    }

    /// An execution's seed, and the span around its own.
    fn origin(state: &State) -> (Digest, Option<Self>) {
        (state.start.seed, state.start.traceparent.as_deref().and_then(Self::parse))
    }

    /// That of a step, or with "" that of the execution.
    pub(crate) fn of(state: &State, step: &str) -> Self {
        Self::derive(Self::origin(state), step)
    }

    fn derive((seed, around): (Digest, Option<Self>), step: &str) -> Self {
        let trace = around.map_or_else(|| seed.derive("trace", "").0, |around| around.trace);
        Self { trace, span: seed.derive("span", step).0 as u64 }
    }
}

impl fmt::Display for SpanId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "00-{:032x}-{:016x}-01", self.trace, self.span)
    }
}

/// What `event` ended. `state` has just folded it in.
pub(crate) fn ended_by(state: &State, event: &Event) -> Vec<Ended> {
    let ended = |kind, started_at, failure, usage| Ended {
        kind,
        execution: state.id.clone(),
        flow: state.flow.clone(),
        origin: SpanId::origin(state),
        started_at,
        ended_at: event.timestamp,
        failure,
        usage,
    };
    let mut all = Vec::new();
    if let Some(frame) = event.meta.frame.map(|no| &state[no]).filter(|frame| frame.kind == Kind::Step) {
        let (id, tool) = (frame.id.clone(), frame.target.clone());
        if let Some(usage) = event.meta.usage {
            let failure = event.body.failure().map(|it| it.code.clone());
            let failure =
                failure.or(matches!(event.body, Body::StepInterrupted(_)).then(|| code::CANCELLED.into()));
            let began = event.timestamp.saturating_sub(usage.ms);
            all.push(ended(EndedKind::Attempt { tool: tool.clone() }, began, failure, usage));
        }
        if let Some(settled) = frame.settled.as_ref().filter(|settled| settled.sequence == event.sequence) {
            let step = EndedKind::Step { id, tool, attempts: frame.step().map_or(0, |step| step.attempts) };
            let failure = settled.outcome.as_ref().err().map(|failure| failure.code.clone());
            all.push(ended(step, frame.issued_at, failure, Usage::default()));
        }
    } else if state.status.is_terminal() {
        let failure = match (state.status, &state.ending) {
            (Status::Cancelled, _) => Some(code::CANCELLED.into()),
            (_, Some(Ending::Failed(failure))) => Some(failure.code.clone()),
            _ => None,
        };
        all.push(ended(EndedKind::Execution(state.status), state.started_at, failure, state.usage));
    }
    all
}
