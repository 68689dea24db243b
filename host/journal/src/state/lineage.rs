//! Logs that began as another execution's: the folds of `EXECUTION_FORKED` and `EXECUTION_IMPORTED`.

use serde::{Deserialize, Serialize};

use crate::{
    Digest, ExecutionId, Failure, Frame, Sequence, State, Usage, Work, code,
    payload::{Fork, Import},
    state::fold::Misfit,
};

/// A stretch at the start of a log, and who made it. A replay goes through it as that execution.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Origin {
    /// The id that the guest saw.
    pub id: ExecutionId,
    /// The seed that it drew on.
    pub seed: Digest,
    /// The stretch's last event.
    pub through: Sequence,
    /// How many turns the log had by then.
    pub turns: usize,
}

impl State {
    /// The id and the seed in force for a guest that has been through `turns` turns.
    pub fn identity(&self, turns: usize) -> (&ExecutionId, Digest) {
        let origin = self.origins.iter().find(|origin| turns < origin.turns);
        origin.map_or((&self.id, self.start.seed), |origin| (&origin.id, origin.seed))
    }

    /// The execution that wrote the event `at`, if that was not this one.
    pub fn author(&self, at: Sequence) -> Option<&ExecutionId> {
        self.origins.iter().find(|origin| at <= origin.through).map(|origin| &origin.id)
    }

    /// Why a fork cannot go on from here. It finishes the sentence "There, …".
    pub fn fork_obstacle(&self) -> Option<String> {
        let has_effects = |frame: &&Frame| {
            frame.is_owed()
                || (frame.settled.is_none() && frame.step().is_some_and(|it| it.first_effect_at.is_some()))
        };
        match self.live().map(|no| &self[no]).find(has_effects) {
            _ if self.ending.is_some() || self.status.is_terminal() => Some("the flow has ended".into()),
            _ if self.cancel.is_some() => Some("it is being cancelled".into()),
            Some(frame) if frame.step().is_some() => {
                Some(format!("the step `{}`, which has effects, is unsettled", frame.id))
            }
            frame => frame.map(|frame| format!("the attached child `{}` is unsettled", frame.id)),
        }
    }

    /// Ends every origin within `turns`.
    pub(crate) fn cut_origins(&mut self, turns: usize) {
        self.origins.iter_mut().for_each(|origin| origin.turns = origin.turns.min(turns));
    }

    fn add_origin(&mut self, id: &ExecutionId, turns: usize) {
        let through = Sequence(self.sequence.0 - 1);
        self.origins.push(Origin { id: id.clone(), seed: self.start.seed, through, turns });
    }

    pub(crate) fn import(&mut self, import: &Import) {
        self.add_origin(&import.from, usize::MAX);
        self.is_imported = true;
    }

    pub(crate) fn fork(&mut self, fork: &Fork) -> Result<(), Misfit> {
        self.add_origin(fork.written_by.as_ref().unwrap_or(&fork.from), usize::MAX);
        self.cut_origins(self.turns.len());
        let start = &mut self.start;
        (start.seed, start.deadline, start.owner) = (fork.seed, fork.deadline, fork.owner.clone());
        (start.parent, start.traceparent) = (None, None);
        (self.module, self.usage, self.is_imported) =
            (fork.code_fingerprint.clone(), Usage::default(), false);
        self.revive();
        for no in self.open.clone() {
            match &mut self.frames[no.0 as usize] {
                // An answer by that key is meant for the original.
                Frame { work: Work::Gate(gate), .. } => gate.correlation_key = None,
                Frame { work: Work::Child(child), settled: None, .. } => {
                    let message = format!(
                        "the child {} reports to the execution that this is a fork of",
                        child.execution_id
                    );
                    self.settle(
                        no,
                        Err(Failure::permanent(code::CANCELLED, message).relayed()),
                        self.updated_at,
                    )?;
                }
                _ => {}
            }
        }
        // Or a retry of the fork would revive them, or start them again.
        self.frames
            .iter_mut()
            .filter(|frame| matches!(frame.work, Work::Child(_)))
            .for_each(|it| it.work = Work::Inherited);
        Ok(())
    }
}
