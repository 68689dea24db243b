//! What an attempt is given, and the record of what it has done.

use std::sync::Arc;

use loom_journal::{
    Digest, Dollars, ExecutionId, Failure, FailureKind, Json, Key, Millis, Usage, code, payload::EgressDenial,
};
use loom_manifest::{Guards, Limits, ToolSpec, check_event};
use parking_lot::{Mutex, MutexGuard};
use serde::Deserialize;
use tokio::sync::Notify;

use super::{
    Report,
    effects::{Evidence, Exchange},
};
use crate::{
    capacity::{AttemptMeter, Capacity, Signals, shortage::PAUSE},
    clock::{NodeClock, after},
    links::{scrub_failure, scrub_json, scrub_text, tool_tokens_in},
    notify::{Delta, Notifier, SpanId},
    storage::{Lease, open_text, seal_text},
};

/// The event type with which a tool reports tokens and cost. Such an event is metered, and not journaled.
const USAGE: &str = "loom.usage";
/// What a stored event costs beyond its text.
const EVENT_OVERHEAD: usize = 64;
const MAX_DENIALS: usize = 16;
/// An attempt that has waited this long for the host gives up what it holds, as others may be waiting for that.
const MAX_SHORTAGE_MS: u64 = 300_000;

/// How long an `interruptible` tool that watches for a cancellation may go on after one.
const CLEANUP_MS: u64 = 5000;

/// The parts of the node that a running attempt uses.
pub(crate) struct AttemptHost {
    pub(crate) clock: NodeClock,
    pub(crate) capacity: Arc<Capacity>,
    pub(crate) notifier: Arc<Notifier>,
}

/// Who makes a call. [`ToolCall`] describes the fields that it shares.
pub(crate) struct CallOrigin {
    pub(crate) execution: ExecutionId,
    pub(crate) step: Arc<str>,
    pub(crate) number: u32,
    pub(crate) idempotency_key: Digest,
    pub(crate) span: SpanId,
    pub(crate) tool: Arc<str>,
    pub(crate) limits: Limits,
    pub(crate) key: Option<Arc<Key>>,
    pub(crate) lease: Arc<Lease>,
    pub(crate) driver: Option<Arc<Signals>>,
}

/// One attempt at a tool.
pub struct ToolCall {
    /// The execution that calls the tool.
    pub execution: ExecutionId,
    /// The step's id.
    pub step: Arc<str>,
    /// The attempt's number, from 1.
    pub number: u32,
    /// Every attempt at one step has the same key.
    pub idempotency_key: Digest,
    /// The step's span, for the `traceparent` of its requests.
    pub span: SpanId,
    /// The tool's name in the manifest.
    pub tool: Arc<str>,
    /// The tool's settings.
    pub spec: Arc<ToolSpec>,
    /// The limits in force.
    pub limits: Limits,
    /// The step's input.
    pub input: Json,
    /// The execution's key, if the execution has a subject.
    key: Option<Arc<Key>>,
    guards: Arc<Guards>,
    lease: Arc<Lease>,
    /// The driver whose flow made the call. A webhook's call has none.
    driver: Option<Arc<Signals>>,
    record: Mutex<AttemptRecord>,
    /// Begins the moment that a cancelled attempt gets before it is cut off.
    cut_off: Notify,
    meter: Arc<AttemptMeter>,
    host: Arc<AttemptHost>,
}

/// What an attempt has done so far.
#[derive(Default)]
pub(crate) struct AttemptRecord {
    pub(crate) evidence: Evidence,
    pub(crate) events: Vec<(Arc<str>, Json)>,
    event_bytes: u64,
    pub(crate) denials: Vec<EgressDenial>,
    pub(crate) usage: Usage,
    /// How long the attempt has waited for shortages to pass.
    waited_ms: u64,
    /// True if the tool has returned, and only the host's own work remains.
    is_finishing: bool,
    /// The shortage that has cut the attempt short, if any.
    shortage: Option<String>,
    /// True if the execution is being cancelled.
    is_cancelled: bool,
    /// True if the tool has asked whether it is cancelled, and so may want to clean up.
    pub(crate) watches_cancellation: bool,
}

/// What a tool emits as `loom.usage`.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
struct ReportedUsage {
    tokens: u64,
    cost_usd: Dollars,
}

impl ToolCall {
    pub(crate) fn new(
        host: Arc<AttemptHost>,
        meter: Arc<AttemptMeter>,
        origin: CallOrigin,
        spec: Arc<ToolSpec>,
        guards: Arc<Guards>,
        input: Json,
    ) -> Self {
        meter.note_input(input.text().len() as u64);
        Self {
            execution: origin.execution,
            step: origin.step,
            number: origin.number,
            idempotency_key: origin.idempotency_key,
            span: origin.span,
            tool: origin.tool,
            spec,
            limits: origin.limits,
            input,
            key: origin.key,
            guards,
            lease: origin.lease,
            driver: origin.driver,
            record: Mutex::default(),
            cut_off: Notify::new(),
            meter,
            host,
        }
    }

    pub(crate) fn record(&self) -> MutexGuard<'_, AttemptRecord> {
        self.record.lock()
    }

    /// True if the execution has a subject. What the tool prints must then not be logged.
    pub fn is_sealed(&self) -> bool {
        self.key.is_some()
    }

    /// Seals text that the tool keeps outside the log, if the execution has a subject.
    pub fn seal(&self, text: String) -> String {
        seal_text(self.key.as_deref(), text)
    }

    /// Undoes [`seal`](Self::seal).
    pub fn open(&self, text: String) -> Option<String> {
        open_text(self.key.as_deref(), text)
    }

    /// The values of the input's sensitive fields, and the token of its approval link.
    pub fn sensitive_input(&self) -> Vec<String> {
        let mut values = self.input.masked_texts(&self.guards.input.sensitive);
        if self.spec.links {
            values.extend(tool_tokens_in(self.input.text()).map(String::from));
        }
        values
    }

    /// Masks the tool's approval link in `report`, and in all else of this attempt that the driver will journal.
    pub(crate) fn scrub_link(&self, report: &mut Report) {
        match report {
            Report::Output(output) => scrub_json(output),
            Report::Failed(failure) | Report::Unusable(failure) | Report::Interrupted(failure) => {
                scrub_failure(failure);
            }
        }
        let mut record = self.record();
        for (event_type, payload) in &mut record.events {
            let mut name = event_type.to_string();
            scrub_text(&mut name);
            *event_type = name.into();
            scrub_json(payload);
        }
        for denial in &mut record.denials {
            scrub_text(&mut denial.target);
            scrub_text(&mut denial.message);
        }
    }

    /// Pointers to the sensitive fields of the output.
    pub fn sensitive_output_pointers(&self) -> &[String] {
        &self.guards.output.sensitive
    }

    /// Checks that the host would accept `output` as the step's output.
    pub fn check_output(&self, output: &Json) -> Result<(), Failure> {
        let what = "the step's output";
        self.limits.check_value(what, output).map_err(|why| Failure::permanent(code::LIMIT, why))?;
        self.guards.output.check(what, output)
    }

    /// Waits until this node is sure that it still owns the execution. It must be awaited before each request.
    pub async fn wait_for_lease(&self) {
        self.lease.in_force().await;
    }

    /// Notes that the attempt may send something. From then on, an interrupted attempt has an unknown result.
    /// [`begin_request`](Self::begin_request) does this too, so only a provider that sends from another task needs it.
    pub fn note_sending(&self) {
        self.record().evidence.has_sent = true;
    }

    /// Must be called before the tool is handed a folder that it may write to.
    pub fn note_writable_folder(&self) {
        self.record().evidence.has_folder = true;
    }

    /// True if [`note_writable_folder`](Self::note_writable_folder) has been called.
    pub fn has_writable_folder(&self) -> bool {
        self.record().evidence.has_folder
    }

    /// Must be called before a request is sent, and again if its answer breaks off. Until the request
    /// [ends](Self::end_request), any failure is an unknown result, whatever the tool says.
    pub fn begin_request(&self) {
        let evidence = &mut self.record().evidence;
        evidence.has_sent = true;
        evidence.unanswered += 1;
        self.meter.note_open_requests(evidence.unanswered as u64);
    }

    /// Notes that one request has been answered.
    pub fn end_request(&self) {
        let evidence = &mut self.record().evidence;
        evidence.unanswered = evidence.unanswered.saturating_sub(1);
    }

    /// Notes that the requests so far have changed nothing, as when they were only a handshake.
    pub fn forget_requests(&self) {
        self.record().evidence = Evidence::default();
    }

    /// Notes how a request ended. `is_write` is true if the request's method may change something.
    pub fn note_exchange(&self, is_write: bool, exchange: Exchange) {
        self.record().evidence.note(is_write && !self.spec.kind.traits().only_reads, exchange);
    }

    /// Notes a request that the broker refused. The driver journals it when the attempt ends.
    pub fn note_denial(&self, denial: EgressDenial) {
        let denials = &mut self.record().denials;
        if denials.len() < MAX_DENIALS && !denials.contains(&denial) {
            denials.push(denial);
        }
    }

    /// Notes that the tool's instance has grown to `bytes`.
    pub fn note_instance_size(&self, bytes: u64) {
        self.meter.note_instance_size(bytes);
    }

    /// Must be called when the tool's instance yields because it has used up its time slice.
    pub fn note_end_of_slice(&self) {
        self.meter.note_end_of_slice();
    }

    /// Meters bytes that were sent or received.
    pub fn count_bytes(&self, bytes: usize) {
        self.record().usage += Usage { bytes: bytes as u64, ..Usage::default() };
    }

    /// True if the execution is being cancelled. A tool that asks this gets a moment to clean up.
    pub fn is_cancelled(&self) -> bool {
        let mut record = self.record();
        record.watches_cancellation = true;
        record.is_cancelled
    }

    /// Tells the tool of a cancellation. An `interruptible` tool is cut off a moment later.
    pub(crate) fn cancel(&self, is_interruptible: bool) {
        self.record().is_cancelled = true;
        if is_interruptible {
            self.cut_off.notify_one();
        }
    }

    /// Returns a report once a cancelled attempt has had its moment to clean up.
    pub(crate) async fn run_out_of_cleanup(&self) -> Option<Report> {
        self.cut_off.notified().await;
        self.host.clock.sleep_until(after(self.host.clock.now(), CLEANUP_MS)).await;
        Some(Report::Interrupted(Failure::new(
            FailureKind::Transient,
            code::CANCELLED,
            "the attempt was cut off",
        )))
    }

    /// Sends provisional text to whoever is watching the execution.
    pub fn progress(&self, text: &str) {
        let delta = Delta {
            execution_id: self.execution.clone(),
            step: self.step.clone(),
            attempt: self.number,
            delta: text.into(),
        };
        self.host.notifier.progressed(delta, self.is_sealed());
    }

    /// Holds a domain event, which the driver commits with the step's outcome.
    pub fn emit(&self, event_type: &str, payload: Json) -> Result<(), String> {
        let mut record = self.record();
        if event_type == USAGE {
            let ReportedUsage { tokens, cost_usd } = serde_json::from_str(payload.text())
                .map_err(|error| format!("`{USAGE}` takes {{\"tokens\", \"costUsd\"}}: {error}"))?;
            record.usage += Usage { tokens, cost_usd, ..Usage::default() };
            return Ok(());
        }
        check_event(event_type, &payload)?;
        self.limits.check_value("the event's payload", &payload)?;
        self.limits.check_bytes("what this attempt has emitted", record.event_bytes)?;
        record.event_bytes += (EVENT_OVERHEAD + event_type.len() + payload.text().len()) as u64;
        record.events.push((event_type.into(), payload));
        Ok(())
    }

    /// Waits a moment for a shortage to pass. That time does not count towards the attempt's timeout.
    pub async fn wait_out_shortage(&self, why: &str) {
        self.excuse(self.host.capacity.pause_for_shortage(why)).await;
    }

    /// Waits for work that the host must do before the tool can start. That time does not count towards the timeout.
    pub async fn wait_for_host<T>(&self, mut work: impl Future<Output = T> + Unpin) -> T {
        loop {
            if let Ok(result) = self.excuse(tokio::time::timeout(PAUSE, &mut work)).await {
                return result;
            }
        }
    }

    /// Adds the time that `pause` takes, which is about [`PAUSE`], to the attempt's timeout.
    async fn excuse<T>(&self, pause: impl Future<Output = T>) -> T {
        let began = self.host.clock.now();
        // The wait is counted in advance, so that the timeout cannot fall within it.
        let expected_ms = 2 * PAUSE.as_millis() as u64;
        self.record().waited_ms += expected_ms;
        let result = pause.await;
        let actual_ms = self.host.clock.now().saturating_sub(began);
        let mut record = self.record();
        record.waited_ms = (record.waited_ms + actual_ms).saturating_sub(expected_ms);
        result
    }

    /// Stops the attempt's timeout, because the tool has returned and only the host's work remains.
    pub fn stop_timeout(&self) {
        self.record().is_finishing = true;
    }

    /// The report of an attempt that a shortage has cut short.
    pub fn report_shortage(&self, why: &str) -> Report {
        self.record().shortage = Some(why.into());
        let message = format!("the host ran short of resources during the attempt: {why}");
        Report::Interrupted(Failure::new(FailureKind::Transient, code::INTERRUPTED, message))
    }

    /// Returns `None` at `deadline`, which is postponed by the attempt's waits for the host. If those waits
    /// have gone on too long, it returns a report instead.
    pub(crate) async fn run_out_of_time(&self, deadline: Millis) -> Option<Report> {
        let mut allowed_ms = 0;
        loop {
            self.host.clock.sleep_until(after(deadline, allowed_ms)).await;
            if self.record().is_finishing {
                return std::future::pending().await;
            }
            let waited_ms = self.record().waited_ms;
            if waited_ms > MAX_SHORTAGE_MS {
                return Some(self.report_shortage("it waited too long for a file descriptor"));
            } else if waited_ms <= allowed_ms {
                return None;
            }
            allowed_ms = waited_ms;
        }
    }

    /// Returns true if a shortage cut the attempt short before it had acted. In that case it first frees
    /// memory and waits a moment, and the caller then starts the attempt again.
    pub(crate) async fn prepare_restart(&self) -> bool {
        let Some(why) = self.record().take_harmless_shortage() else { return false };
        // The flow's own instance may hold the memory that its tool needs.
        if let Some(driver) = &self.driver {
            driver.raise(Signals::EVICT);
        }
        self.host.capacity.free_memory(&why).await;
        true
    }
}

impl AttemptRecord {
    /// If a shortage cut the attempt short before it had acted, resets the record and returns the shortage.
    fn take_harmless_shortage(&mut self) -> Option<String> {
        let why = self.shortage.take()?;
        // A repeat that a server would see is a retry, which the driver must count and space out.
        if self.evidence.has_sent || self.evidence.may_have_changed_something() {
            return None;
        }
        self.waited_ms = 0;
        self.is_finishing = false;
        // The tool will emit its events again. Its usage so far still counts.
        self.events.clear();
        self.event_bytes = 0;
        Some(why)
    }
}
