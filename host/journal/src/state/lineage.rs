//! The fold of `EXECUTION_FORKED` and `EXECUTION_IMPORTED`.
//!
//! The log of a fork or an import begins with events that another execution wrote. While a flow replays those
//! events, it must see the id and the seed of that other execution.

use serde::{Deserialize, Serialize};

use super::{
    AdmissionState, State,
    fold::FoldError,
    frame::{Frame, Work},
};
use crate::{
    event::payload::{Fork, Import},
    values::{Digest, ExecutionId, Failure, Sequence, Usage, code},
};

/// A range of copied events at the start of a log, and the execution that wrote them.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct LogOrigin {
    /// The id of the execution that wrote the events.
    pub id: ExecutionId,
    /// The seed of that execution.
    pub seed: Digest,
    /// The last event of the range.
    pub through: Sequence,
    /// How many interactions the log has up to the end of the range. An import sets no limit.
    #[serde(rename = "turns")]
    pub interactions: usize,
}

impl State {
    /// Returns the id and the seed that a flow sees after it has replayed `replayed` interactions.
    pub fn identity(&self, replayed: usize) -> (&ExecutionId, Digest) {
        match self.origins.iter().find(|origin| replayed < origin.interactions) {
            Some(origin) => (&origin.id, origin.seed),
            None => (&self.id, self.start.seed),
        }
    }

    /// Returns the execution that wrote the event `at`, or `None` if this execution wrote it.
    pub fn author(&self, at: Sequence) -> Option<&ExecutionId> {
        self.origins.iter().find(|origin| at <= origin.through).map(|origin| &origin.id)
    }

    /// Returns true if the last event is the one that made this execution a fork.
    pub fn has_just_been_forked(&self) -> bool {
        !self.is_imported && self.origins.last().is_some_and(|origin| origin.through.next() == self.sequence)
    }

    /// Returns the reason why a fork cannot start from this state, if there is one. The text follows "cannot
    /// be forked at event N, where ".
    pub fn fork_obstacle(&self) -> Option<String> {
        if self.ending.is_some() || self.status.is_terminal() {
            return Some("the flow has ended".into());
        }
        if self.cancel.is_some() {
            return Some("it is being cancelled".into());
        }
        let frame = self.live_frames().map(|no| &self[no]).find(|frame| has_unsettled_effects(frame))?;
        Some(match frame.step() {
            Some(_) => format!("the step `{}`, which has effects, is unsettled", frame.id),
            None => format!("the attached child `{}` is unsettled", frame.id),
        })
    }

    /// Limits every origin to the first `count` interactions.
    pub(super) fn truncate_origins(&mut self, count: usize) {
        for origin in &mut self.origins {
            origin.interactions = origin.interactions.min(count);
        }
    }

    /// Records that `id` wrote the copied events, which end just before the event that is being applied.
    fn add_origin(&mut self, id: &ExecutionId) {
        self.origins.push(LogOrigin {
            id: id.clone(),
            seed: self.start.seed,
            through: Sequence(self.sequence.0 - 1),
            interactions: usize::MAX,
        });
    }

    pub(super) fn apply_import(&mut self, import: &Import) {
        self.add_origin(&import.from);
        self.is_imported = true;
    }

    pub(super) fn apply_fork(&mut self, fork: &Fork) -> Result<(), FoldError> {
        self.add_origin(fork.written_by.as_ref().unwrap_or(&fork.from));
        self.truncate_origins(self.interactions.len());
        self.start.seed = fork.seed;
        self.start.deadline = fork.deadline;
        self.start.owner = fork.owner.clone();
        self.start.owner_identity = fork.owner_identity.clone();
        self.start.parent = None;
        self.start.traceparent = None;
        self.start.not_before = None;
        self.start.places = None;
        self.start.run = None;
        self.start.works_for = None;
        // The callers wait for the original execution's replies.
        self.requests.values_mut().for_each(|request| request.caller = None);
        self.admission = AdmissionState::NotAsked;
        self.module = fork.code_fingerprint.clone();
        self.usage = Usage::default();
        self.is_imported = false;
        self.revive();
        for no in self.open.clone() {
            match &mut self.frames[no.0 as usize] {
                // An answer that uses the correlation key is meant for the original execution.
                Frame { work: Work::Gate(gate), .. } => gate.correlation_key = None,
                Frame { work: Work::Child(child), settled: None, .. } => {
                    // Checkpoints store this text and replays receive it, so it must not change.
                    let message = format!(
                        "the child {} reports to the execution that this is a fork of",
                        child.execution_id
                    );
                    let failure = Failure::permanent(code::CANCELLED, message).relayed();
                    self.settle(no, Err(failure), self.updated_at)?;
                }
                _ => {}
            }
        }
        // Without this, a retry of the fork would revive the original's children or start them again.
        for frame in &mut self.frames {
            if let Work::Child(_) = frame.work {
                frame.work = Work::Inherited;
            }
        }
        Ok(())
    }
}

fn has_unsettled_effects(frame: &Frame) -> bool {
    let has_begun_effects = frame.step().is_some_and(|step| step.first_effect_at.is_some());
    frame.must_settle() || (frame.settled.is_none() && has_begun_effects)
}
