//! Finding the execution whose code crashes the host, without blaming those that only wait.
//!
//! After a crash, an execution journals `PROBATION_BEGAN` before any of its code or attempts run, and
//! `PROBATION_ENDED` once it only waits again. So the probations that never ended are the crashes that it
//! may have caused. Repeated suspects take turns, so that a crash is charged to one of them alone.

use loom_journal::{Body, payload::Empty};
use tokio::{
    sync::OwnedSemaphorePermit,
    time::{Duration, Instant},
};

use super::{Driver, Guest, log::Lost};

/// An execution is quarantined once it was running during this many crashes in a row.
pub(super) const MAX_CRASHES: u32 = 5;
/// From this many crashes on, an execution runs only while no other such suspect does.
const RUNS_ALONE_FROM: u32 = MAX_CRASHES - 1;
/// A suspect lets the next one run after this long, so that one slow attempt holds up nobody.
const LONGEST_TURN: Duration = Duration::from_secs(2);

#[derive(Default)]
pub(super) enum Probation {
    /// No crash has interrupted the execution since it last got anywhere.
    #[default]
    Cleared,
    /// A crash has, and nothing of the execution is running now.
    Due,
    /// Something of it is running, and the log says so.
    Begun { _turn: Option<SuspectPermit> },
}

/// The right to be the one repeated suspect that runs. Dropping it passes that on.
pub(super) struct SuspectPermit {
    _holder: tokio::task::JoinSet<()>,
}

impl SuspectPermit {
    fn new(permit: OwnedSemaphorePermit) -> Self {
        let end = Instant::now() + LONGEST_TURN;
        let mut holder = tokio::task::JoinSet::new();
        holder.spawn(async move {
            tokio::time::sleep_until(end).await;
            drop(permit);
        });
        Self { _holder: holder }
    }
}

impl Driver {
    /// Must be awaited before guest code or an attempt runs.
    pub(super) async fn begin_probation(&mut self) -> Result<(), Lost> {
        if !matches!(self.probation, Probation::Due) {
            return Ok(());
        }
        let mut turn = None;
        if self.crashes() >= RUNS_ALONE_FROM {
            let permit = self.context.capacity.crash_suspects.clone().acquire_owned().await;
            turn = Some(SuspectPermit::new(permit.expect("it is never closed")));
        }
        self.probation = Probation::Begun { _turn: turn };
        self.record_lifecycle(Body::ProbationBegan(Empty {}));
        // The event is on disk before any work, or a crash loop would never be counted.
        self.flush().await
    }

    /// Ends the probation if the execution has got somewhere or only waits. Returns true if it wrote an event.
    pub(super) fn end_probation(&mut self) -> bool {
        if !matches!(self.probation, Probation::Begun { .. }) {
            return false;
        }
        if self.state().crashes == 0 {
            self.probation = Probation::Cleared;
            return false;
        }
        let is_computing = matches!(self.guest, Guest::Live(_)) && self.awaiting.is_none();
        // One that is idle is about to be suspended, which ends the probation by itself.
        if is_computing || self.steps.has_attempts() || self.steps.is_idle() {
            return false;
        }
        self.probation = Probation::Due;
        self.record_lifecycle(Body::ProbationEnded(Empty {}));
        true
    }

    /// How many crashes in a row count against the execution: the one that made it a suspect, and each
    /// that has cut a probation short.
    pub(super) fn crashes(&self) -> u32 {
        let is_on_probation = matches!(self.probation, Probation::Begun { .. });
        1 + self.state().crashes.saturating_sub(is_on_probation.into())
    }
}
