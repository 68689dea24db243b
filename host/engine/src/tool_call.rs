//! One attempt at a tool, as the runtime sees it.

use std::sync::Arc;

use futures_util::future::BoxFuture;
use loom_journal::{Digest, Dollars, ExecutionId, Failure, Json, Key, Usage, code, payload::EgressDenial};
use parking_lot::Mutex;
use serde::Deserialize;

use crate::{
    Delta, Limits, SpanId,
    effects::{Evidence, Exchange},
    guards::Guard,
    hints::Hint,
    host::{Host, Signals},
    lease::Lease,
    manifest::ToolSpec,
    protection::{open_aside, seal_aside},
    shortage::Hindrance,
};

/// The event type with which a tool reports tokens and cost. It is metered, not journaled.
const USAGE: &str = "loom.usage";
const MAX_DENIALS: usize = 16;

/// A tool with all that it was granted, ready for one attempt. Dropping the future ends the attempt.
pub type Runner = Box<dyn FnOnce(Arc<ToolCall>) -> BoxFuture<'static, Report> + Send + Sync>;

/// What an attempt is given, and what it has done so far.
pub struct ToolCall {
    /// The caller.
    pub execution: ExecutionId,
    /// The step's id.
    pub step: Arc<str>,
    /// Counts from 1.
    pub number: u32,
    /// The same for every attempt at the step.
    pub idempotency_key: Digest,
    /// The step's span, for the `traceparent` of its requests.
    pub span: SpanId,
    /// The tool's name in the manifest.
    pub tool: Arc<str>,
    /// Its id inside its component.
    pub export: Arc<str>,
    /// Its entry.
    pub spec: Arc<ToolSpec>,
    /// The limits in force.
    pub limits: Limits,
    /// Its input.
    pub input: Json,
    /// Its execution's key, if that has a subject.
    pub(crate) key: Option<Arc<Key>>,
    pub(crate) guards: Arc<[Guard; 2]>,
    pub(crate) lease: Arc<Lease>,
    pub(crate) trail: Mutex<Trail>,
    pub(crate) host: Arc<Host>,
}

#[derive(Default)]
pub(crate) struct Trail {
    pub(crate) evidence: Evidence,
    pub(crate) events: Vec<(Arc<str>, Json)>,
    event_bytes: u64,
    pub(crate) denials: Vec<EgressDenial>,
    pub(crate) usage: Usage,
    pub(crate) hindrance: Hindrance,
}

impl Trail {
    /// The trail of an attempt that the driver with these `signals` makes.
    pub(crate) fn under(signals: Arc<Signals>) -> Self {
        Self { hindrance: Hindrance::under(signals), ..Self::default() }
    }

    /// Forgets what the tool has emitted, as it will emit that again. What it has sent still counts.
    pub(crate) fn start_again(&mut self) {
        self.events.clear();
        self.event_bytes = 0;
    }
}

impl ToolCall {
    /// Whether its execution has a subject, so that what it prints must not be logged.
    pub fn is_sealed(&self) -> bool {
        self.key.is_some()
    }

    /// Seals text that is to be kept outside the log, if its execution has a subject.
    pub fn seal(&self, text: String) -> String {
        seal_aside(self.key.as_deref(), text)
    }

    /// The inverse of that.
    pub fn open(&self, text: String) -> Option<String> {
        open_aside(self.key.as_deref(), text)
    }

    /// Whether the host would take this as the step's output.
    pub fn check_output(&self, output: &Json) -> Result<(), Failure> {
        let what = "the step's output";
        self.limits.check_value(what, output).map_err(|why| Failure::permanent(code::LIMIT, why))?;
        self.guards[1].check(what, output)
    }

    /// Must be awaited before each request. It waits while another node could have taken over.
    pub async fn cleared(&self) {
        self.lease.in_force().await;
    }

    /// Must be called before anything is sent. From then on, an attempt that breaks off has an
    /// unknown result.
    pub fn touch(&self) {
        self.trail.lock().evidence.is_touched = true;
    }

    /// Must be called before the tool is handed a folder that it may write to.
    pub fn opens_folder(&self) {
        self.trail.lock().evidence.has_folder = true;
    }

    /// Whether [`opens_folder`](Self::opens_folder) has been called.
    pub fn has_opened_folder(&self) -> bool {
        self.trail.lock().evidence.has_folder
    }

    /// Must be called before a request is sent, and again if its answer breaks off. Until it is
    /// [`answered`](Self::answered), any failure is an unknown result, whatever the tool says.
    pub fn asking(&self) {
        let evidence = &mut self.trail.lock().evidence;
        evidence.is_touched = true;
        evidence.unanswered += 1;
    }

    /// Undoes one [`asking`](Self::asking).
    pub fn answered(&self) {
        let evidence = &mut self.trail.lock().evidence;
        evidence.unanswered = evidence.unanswered.saturating_sub(1);
    }

    /// Notes that the requests so far were only to agree on how to talk, and changed nothing.
    pub fn has_only_greeted(&self) {
        self.trail.lock().evidence = Evidence::default();
    }

    /// Notes how a request ended. `is_write` is true if its method may change something.
    pub fn exchanged(&self, is_write: bool, exchange: Exchange) {
        // A model is asked with a POST, but asking changes nothing.
        let is_write = is_write && self.spec.model.is_none();
        self.trail.lock().evidence.note(is_write, exchange);
    }

    /// Sends provisional text to whoever is watching.
    pub fn progress(&self, delta: &str) {
        let (execution_id, step) = (self.execution.clone(), self.step.clone());
        let delta = Delta { execution_id, step, attempt: self.number, delta: delta.into() };
        // A database may log what passes through it.
        if !self.is_sealed() {
            self.host.hint(|| Hint::Progress(delta.clone()));
        }
        self.host.watchers.progressed(delta);
    }

    /// Meters bytes sent or received.
    pub fn count_bytes(&self, bytes: usize) {
        self.trail.lock().usage += Usage { bytes: bytes as u64, ..Usage::default() };
    }

    /// Notes a request that the broker refused, to be journaled when the attempt ends.
    pub fn deny(&self, denial: EgressDenial) {
        let denials = &mut self.trail.lock().denials;
        if denials.len() < MAX_DENIALS && !denials.contains(&denial) {
            denials.push(denial);
        }
    }

    /// Holds a domain event, to be committed with the step's outcome.
    pub fn emit(&self, event_type: &str, payload: Json) -> Result<(), String> {
        /// What a stored event costs beyond its text.
        const OVERHEAD: usize = 64;

        #[derive(Default, Deserialize)]
        #[serde(default, deny_unknown_fields, rename_all = "camelCase")]
        struct Reported {
            tokens: u64,
            cost_usd: Dollars,
        }

        let mut trail = self.trail.lock();
        if event_type == USAGE {
            let Reported { tokens, cost_usd } = serde_json::from_str(payload.text())
                .map_err(|error| format!("`{USAGE}` takes {{\"tokens\", \"costUsd\"}}: {error}"))?;
            trail.usage += Usage { tokens, cost_usd, ..Usage::default() };
            return Ok(());
        }
        crate::check_event(event_type, &payload)?;
        self.limits.check_value("the event's payload", &payload)?;
        self.limits.check_bytes("what this attempt has emitted", trail.event_bytes)?;
        trail.event_bytes += (OVERHEAD + event_type.len() + payload.text().len()) as u64;
        trail.events.push((event_type.into(), payload));
        Ok(())
    }
}

/// How an attempt ended.
#[derive(Debug)]
pub enum Report {
    /// With an output.
    Output(Json),
    /// With the tool's own word on what went wrong.
    Failed(Failure),
    /// The tool has finished, but what it returned cannot be used. The step is in doubt if the tool may
    /// have changed something, and otherwise fails.
    Unusable(Failure),
    /// It was cut off. The failure's kind holds only if nothing was [touched](ToolCall::touch).
    BrokeOff(Failure),
}
