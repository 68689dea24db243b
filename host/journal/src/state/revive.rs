//! The fold of `EXECUTION_RETRIED`.
//!
//! To *revive* an execution is to let it run again after it has failed or stalled, as `loom retry` does.
//!
//! Replaying a failed flow would only make it fail again. So a revival undoes the failures that ended the
//! flow, which are those that the flow received after its last call. The flow did nothing visible in response
//! to them, apart from abandoning handles.

use super::{Interaction, State, frame::Work, status::Status, step::Phase};
use crate::{
    event::{FrameKind, payload::Ending},
    values::{Failure, FailureKind, FrameNo},
};

impl State {
    /// Returns true if `loom retry` has anything to do.
    pub fn can_be_revived(&self) -> bool {
        self.status == Status::Failed
            || self.blocked.is_some()
            || self.open.iter().any(|no| self[*no].is_exhausted() && self.wants_work(*no))
    }

    /// Unblocks the execution, undoes its failure, and queues the steps that have run out of attempts.
    pub fn revive(&mut self) {
        self.blocked = None;
        self.crashes = 0;
        if let Some(Ending::Failed(_)) = self.ending {
            self.ending = None;
            self.revived_at = Some(self.sequence);
            self.undo_final_failures();
        }
        for no in &self.open {
            if let Work::Step(step) = &mut self.frames[no.0 as usize].work
                && let Phase::Exhausted(_) = step.phase
            {
                step.reset(Phase::Queued);
            }
        }
    }

    /// Returns the steps that a revival would run again, although they may have taken effect before they
    /// failed.
    ///
    /// Format 1 did not record [`Meta::took_effect`](crate::Meta::took_effect). So in an execution that began
    /// in format 1, it is assumed of every step with effects that failed permanently. Such an execution has
    /// no project.
    pub fn format_1_failures_in_doubt(&self) -> Vec<(FrameNo, Failure)> {
        if self.start.project.is_some() {
            return Vec::new();
        }
        let mut revived = self.clone();
        revived.revive();
        let mut failures = Vec::new();
        for &no in &revived.open {
            let Some(settled) = &self[no].settled else { continue };
            let Err(failure) = &settled.outcome else { continue };
            let had_effects = self[no].step().is_some_and(|step| step.first_effect_at.is_some());
            let is_queued = revived[no].step().is_some_and(|step| step.phase == Phase::Queued);
            let would_run = is_queued && revived[no].settled.is_none();
            if had_effects && would_run && failure.kind == FailureKind::Permanent {
                failures.push((no, failure.clone()));
            }
        }
        failures
    }

    fn undo_final_failures(&mut self) {
        let Some(first_undone) = self.first_interaction_to_undo() else { return };
        self.truncate_origins(first_undone);
        for interaction in self.interactions.split_off(first_undone).into_iter().rev() {
            match interaction {
                Interaction::HandOver(no) => self.undo_hand_over(no),
                Interaction::Issue(no) => self.undo_issue(no),
            }
        }
    }

    /// Finds the first failure that the flow received after its last call. An `abandon` is not counted as a
    /// call.
    fn first_interaction_to_undo(&self) -> Option<usize> {
        let last_call = self.interactions.iter().rposition(|interaction| match *interaction {
            Interaction::Issue(no) => self[no].kind != FrameKind::Abandon,
            Interaction::HandOver(_) => false,
        })?;
        for index in last_call + 1..self.interactions.len() {
            if let Interaction::HandOver(no) = self.interactions[index]
                && self[no].has_failed()
            {
                // A refused call or a gate that timed out has no work to redo, so the call itself is undone
                // too. The flow then makes the call again.
                let follows_its_call = self.interactions[index - 1] == Interaction::Issue(no);
                let has_no_work = matches!(self[no].work, Work::None | Work::Gate(_));
                return Some(if follows_its_call && has_no_work { index - 1 } else { index });
            }
        }
        None
    }

    /// Removes the frame `no`, which is the last frame.
    fn undo_issue(&mut self, no: FrameNo) {
        self.open.remove(&no);
        if let Some(Work::Abandon(handle)) = self.frames.pop().map(|frame| frame.work) {
            self.frames[handle.0 as usize].abandoned = false;
            self.index_frame(handle);
        }
    }

    /// Reopens the frame `no`. A step or a child that failed also loses its outcome.
    fn undo_hand_over(&mut self, no: FrameNo) {
        let frame = &mut self.frames[no.0 as usize];
        frame.handed_over_at = None;
        if frame.has_failed() && matches!(frame.work, Work::Step(_) | Work::Child(_)) {
            let failure = frame.settled.take().and_then(|settled| settled.outcome.err());
            if let Work::Step(step) = &mut frame.work {
                // A step that may have taken effect does not run again until an operator asks for that.
                let took_effect = step.took_effect;
                match failure {
                    Some(failure) if took_effect || failure.kind == FailureKind::Unknown => {
                        step.reset(Phase::InDoubt(failure.into()));
                    }
                    _ => step.reset(Phase::Queued),
                }
                step.took_effect = took_effect;
            }
        }
        self.index_frame(no);
    }
}
