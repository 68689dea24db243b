//! The source of metrics and traces. An [`Observer`] is told of each execution, step and attempt that ends, once
//! that end is on disk.
//!
//! Trace ids and span ids are derived from the execution's seed. So a span keeps its id across a crash or a long
//! wait, and the node that sees the span end can write all of it.

use std::{fmt, sync::Arc};

use loom_journal::{
    Body, Digest, Event, ExecutionId, FrameKind, Millis, State, Status, Usage, code, payload::Ending,
};

/// Receives the ends that this node commits.
pub trait Observer: Send + Sync + 'static {
    /// Called once the end is on disk. It must not block.
    fn observe(&self, ended: Ended);
}

/// The end of an execution, a step or an attempt.
#[derive(Clone, Debug)]
pub struct Ended {
    /// What has ended.
    pub kind: EndedKind,
    /// The execution that has ended, or that the step or the attempt belongs to.
    pub execution: ExecutionId,
    /// That execution's flow.
    pub flow: Arc<str>,
    /// The span ids are derived from this only when a trace asks for them.
    span_source: SpanSource,
    /// The start time.
    pub started_at: Millis,
    /// The end time.
    pub ended_at: Millis,
    /// The failure's code, if there was a failure.
    pub failure: Option<String>,
    /// What an execution or an attempt used. It is zero for a step.
    pub usage: Usage,
}

impl Ended {
    /// Returns a span and the id of its parent span. For a step, the span is the step's. Otherwise it is the
    /// execution's.
    pub fn spans(&self) -> (SpanId, Option<u64>) {
        let execution = self.span_source.derive("");
        match &self.kind {
            EndedKind::Step { id, .. } => (self.span_source.derive(id), Some(execution.span)),
            _ => (execution, self.span_source.parent.map(|parent| parent.span)),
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
    /// The trace's id.
    pub trace: u128,
    /// The span's id.
    pub span: u64,
}

impl SpanId {
    /// Parses a `traceparent`. Returns `None` if it is invalid.
    pub fn parse(text: &str) -> Option<Self> {
        let [_version, trace, span, _flags] = *text.split('-').collect::<Vec<_>>() else { return None };
        let id =
            Self { trace: u128::from_str_radix(trace, 16).ok()?, span: u64::from_str_radix(span, 16).ok()? };
        let is_valid = trace.len() == 32 && span.len() == 16 && id.trace != 0 && id.span != 0;
        is_valid.then_some(id)
    }

    /// The span of the step with the id `step`. An empty id gives the execution's own span.
    pub(crate) fn of(state: &State, step: &str) -> Self {
        SpanSource::of(state).derive(step)
    }
}

/// What all the span ids of one execution are derived from.
#[derive(Clone, Copy, Debug)]
struct SpanSource {
    seed: Digest,
    /// The parent of the execution's own span.
    parent: Option<SpanId>,
}

impl SpanSource {
    fn of(state: &State) -> Self {
        Self { seed: state.start.seed, parent: state.start.traceparent.as_deref().and_then(SpanId::parse) }
    }

    fn derive(self, step: &str) -> SpanId {
        let trace = match self.parent {
            Some(parent) => parent.trace,
            None => self.seed.derive("trace", "").0,
        };
        SpanId { trace, span: self.seed.derive("span", step).0 as u64 }
    }
}

impl fmt::Display for SpanId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "00-{:032x}-{:016x}-01", self.trace, self.span)
    }
}

/// Lists what `event` has ended. `state` must include the event, and no later one.
pub(crate) fn ended_by(state: &State, event: &Event) -> Vec<Ended> {
    let ended = |kind, started_at, failure, usage| Ended {
        kind,
        execution: state.id.clone(),
        flow: state.flow.clone(),
        span_source: SpanSource::of(state),
        started_at,
        ended_at: event.timestamp,
        failure,
        usage,
    };
    let mut all = Vec::new();
    if let Some(no) = event.meta.frame
        && state[no].kind == FrameKind::Step
    {
        let frame = &state[no];
        // Only the event that ends an attempt records usage.
        if let Some(usage) = event.meta.usage {
            let kind = EndedKind::Attempt { tool: frame.target.clone() };
            let started_at = event.timestamp.saturating_sub(usage.ms);
            all.push(ended(kind, started_at, attempt_failure(&event.body), usage));
        }
        if let Some(settled) = &frame.settled
            && settled.sequence == event.sequence
        {
            let attempts = frame.step().map_or(0, |step| step.attempts);
            let kind = EndedKind::Step { id: frame.id.clone(), tool: frame.target.clone(), attempts };
            let failure = settled.outcome.as_ref().err().map(|failure| failure.code.clone());
            all.push(ended(kind, frame.issued_at, failure, Usage::default()));
        }
    } else if state.status.is_terminal() {
        let kind = EndedKind::Execution(state.status);
        all.push(ended(kind, state.started_at, execution_failure(state), state.usage));
    }
    all
}

/// The failure code of the attempt that ended with the event `body`.
fn attempt_failure(body: &Body) -> Option<String> {
    match body.failure() {
        Some(failure) => Some(failure.code.clone()),
        None if matches!(body, Body::StepInterrupted(_)) => Some(code::CANCELLED.into()),
        None => None,
    }
}

/// The failure code of an execution that has ended.
fn execution_failure(state: &State) -> Option<String> {
    match (state.status, &state.ending) {
        (Status::Cancelled, _) => Some(code::CANCELLED.into()),
        (_, Some(Ending::Failed(failure))) => Some(failure.code.clone()),
        _ => None,
    }
}
