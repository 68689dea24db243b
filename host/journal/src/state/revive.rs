//! The fold of `EXECUTION_RETRIED`.
//!
//! A replay alone would fail again, so the failures that the flow died of are taken back. Those
//! are the ones handed over after its last call: it did nothing about them that the log or the
//! world could see, apart from dropping handles.

use crate::{Failure, FailureKind, FrameNo, Kind, Phase, State, Turn, Work, payload::Ending};

impl State {
    /// Clears what stopped the execution.
    pub fn revive(&mut self) {
        self.blocked = None;
        self.crashes = 0;
        if self.ending.take_if(|ending| matches!(ending, Ending::Failed(_))).is_some() {
            self.rewind();
        }
        for no in &self.open {
            if let Work::Step(step) = &mut self.frames[no.0 as usize].work
                && let Phase::Exhausted(_) = step.phase
            {
                step.renew(Phase::Queued);
            }
        }
    }

    /// The steps that a revival would run again, though they may have taken effect before they failed.
    /// Format 1 did not record that, so it is assumed of the executions that began then, which have no project.
    pub fn unmarked_failures(&self) -> Vec<(FrameNo, Failure)> {
        if self.start.project.is_some() {
            return Vec::new();
        }
        let mut revived = self.clone();
        revived.revive();
        let unmarked = |no: &FrameNo| {
            let failure = self[*no].settled.as_ref()?.outcome.as_ref().err()?;
            let had_effects = self[*no].step()?.first_effect_at.is_some();
            let would_run = revived[*no].settled.is_none() && revived[*no].step()?.phase == Phase::Queued;
            (had_effects && would_run && failure.kind == FailureKind::Permanent)
                .then(|| (*no, failure.clone()))
        };
        revived.open.iter().filter_map(unmarked).collect()
    }

    fn rewind(&mut self) {
        let is_call = |turn: &Turn| matches!(*turn, Turn::Issue(no) if self[no].kind != Kind::Abandon);
        let Some(last_call) = self.turns.iter().rposition(is_call) else { return };
        let is_failure = |at: &usize| matches!(self.turns[*at], Turn::HandOver(no) if self[no].has_failed());
        let Some(mut keep) = (last_call..self.turns.len()).find(is_failure) else { return };

        // A refused call or a gate that timed out has no work to redo, so it is made afresh.
        if let [Turn::Issue(issued), Turn::HandOver(failed)] = self.turns[keep - 1..=keep]
            && issued == failed
            && matches!(self[failed].work, Work::None | Work::Gate(_))
        {
            keep -= 1;
        }
        self.cut_origins(keep);
        for turn in self.turns.split_off(keep).into_iter().rev() {
            match turn {
                Turn::HandOver(no) => self.take_back(no),
                Turn::Issue(no) => {
                    self.open.remove(&no);
                    if let Some(Work::Abandon(handle)) = self.frames.pop().map(|frame| frame.work) {
                        self.frames[handle.0 as usize].abandoned = false;
                        self.index_frame(handle);
                    }
                }
            }
        }
    }

    fn take_back(&mut self, no: FrameNo) {
        let frame = &mut self.frames[no.0 as usize];
        frame.handed_over_at = None;
        if frame.has_failed() && matches!(frame.work, Work::Step(_) | Work::Child(_)) {
            let failure = frame.settled.take().and_then(|settled| settled.outcome.err());
            if let Work::Step(step) = &mut frame.work {
                // A step that failed after taking effect is not run again unasked.
                let took_effect = step.took_effect;
                match failure.filter(|failure| took_effect || failure.kind == FailureKind::Unknown) {
                    Some(failure) => step.renew(Phase::InDoubt(failure.into())),
                    None => step.renew(Phase::Queued),
                }
                step.took_effect = took_effect;
            }
        }
        self.index_frame(no);
    }
}
