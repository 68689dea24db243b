//! Finding the execution whose code crashes the host, without blaming the executions that only wait.
//!
//! An execution that a crash has interrupted is a *suspect*. It records `PROBATION_BEGAN` before its code or any of
//! its attempts runs, and `PROBATION_ENDED` once it only waits again. So each probation that never ended is a crash
//! that the execution may have caused. Repeated suspects run one at a time, so that a crash is charged to only one
//! of them. After [`MAX_CRASHES`] crashes in a row, the execution is quarantined.

use loom_journal::{
    Body,
    payload::{Empty, Recovery},
};
use tokio::{
    sync::OwnedSemaphorePermit,
    task::JoinSet,
    time::{Duration, Instant, sleep_until},
};

use super::{Driver, DriverError, suspension::QUARANTINED};

/// An execution is quarantined once it has been running during this many crashes in a row.
const MAX_CRASHES: u32 = 5;
/// After this many crashes, an execution runs only while no other such suspect does.
const RUNS_ALONE_FROM: u32 = MAX_CRASHES - 1;
/// A suspect lets the next one run after this long, so that one slow attempt does not hold up the others.
const LONGEST_RUN_ALONE: Duration = Duration::from_secs(2);

#[derive(Default)]
pub(super) enum Probation {
    /// No crash has interrupted the execution since it last made progress.
    #[default]
    Cleared,
    /// The execution is a suspect, and nothing of it is running. A probation must begin before anything runs.
    Required,
    /// The execution's code or one of its attempts is running, and the log says so.
    Begun { _permit: Option<SuspectPermit> },
}

/// The right to be the only repeated suspect that runs. It passes to the next suspect when this value is dropped,
/// or after [`LONGEST_RUN_ALONE`].
pub(super) struct SuspectPermit {
    /// The task that holds the semaphore's permit. Dropping the set aborts the task.
    _holder: JoinSet<()>,
}

impl SuspectPermit {
    fn new(permit: OwnedSemaphorePermit) -> Self {
        let expires_at = Instant::now() + LONGEST_RUN_ALONE;
        let mut holder = JoinSet::new();
        holder.spawn(async move {
            sleep_until(expires_at).await;
            drop(permit);
        });
        Self { _holder: holder }
    }
}

impl Driver {
    /// Records that the last owner stopped without letting go, which makes the execution a suspect.
    /// It does nothing for an execution that has ended or is blocked.
    pub(super) fn record_recovery(&mut self) {
        if !self.state().status.is_terminal() && self.state().blocked.is_none() {
            self.record_lifecycle(Body::Recovered(Recovery { counts: false }));
            self.probation = Probation::Required;
        }
    }

    /// Begins a probation if one is required. The driver must await this before it runs guest code or an attempt.
    pub(super) async fn begin_probation(&mut self) -> Result<(), DriverError> {
        if !matches!(self.probation, Probation::Required) {
            return Ok(());
        }
        let mut permit = None;
        if self.crashes() >= RUNS_ALONE_FROM {
            let acquired = self.context.capacity.crash_suspects.clone().acquire_owned().await;
            permit = Some(SuspectPermit::new(acquired.expect("the semaphore is never closed")));
        }
        self.probation = Probation::Begun { _permit: permit };
        self.record_lifecycle(Body::ProbationBegan(Empty {}));
        // The event must be on disk before any work starts, or a crash loop would never be counted.
        self.flush().await
    }

    /// Ends the probation if the execution has made progress or only waits. Returns true if it recorded an event.
    pub(super) fn end_probation(&mut self) -> bool {
        if !matches!(self.probation, Probation::Begun { .. }) {
            return false;
        }
        // The fold resets the count when a frame gets its outcome or the execution is suspended.
        if self.state().crashes == 0 {
            self.probation = Probation::Cleared;
            return false;
        }
        let is_running = self.is_guest_computing() || self.steps.has_attempts();
        // An execution whose steps are idle is about to be suspended, which ends the probation by itself.
        if is_running || self.steps.is_idle() {
            return false;
        }
        self.probation = Probation::Required;
        self.record_lifecycle(Body::ProbationEnded(Empty {}));
        true
    }

    /// Blocks the execution if too many crashes count against it. Returns true if it did.
    pub(super) fn enforce_quarantine(&mut self) -> bool {
        if self.crashes() < MAX_CRASHES || self.state().blocked.is_some() {
            return false;
        }
        let message = format!("the execution was running during {MAX_CRASHES} crashes in a row");
        self.block(QUARANTINED, message, None);
        true
    }

    /// How many crashes in a row count against the execution. These are the crash that made it a suspect, and each
    /// crash that has cut a probation short.
    fn crashes(&self) -> u32 {
        // The state counts the current probation too, though no crash has cut it short.
        let is_on_probation = matches!(self.probation, Probation::Begun { .. });
        1 + self.state().crashes.saturating_sub(is_on_probation.into())
    }
}
