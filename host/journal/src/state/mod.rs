//! The folded state of an execution.

mod fold;
mod frame;
mod lineage;
mod revive;

pub use frame::{Frame, Kind, Phase, Settled, Step, Work};
pub use lineage::Origin;

use std::{collections::BTreeSet, ops::Index, sync::Arc};

use serde::{Deserialize, Serialize};

use crate::{
    Digest, ExecutionId, Fingerprint, FrameNo, Millis, Sequence, Surfaces, Usage,
    payload::{Blocked, CancelRequest, EarlierGates, Ending, Start, Suspension},
};

/// Every successor's first event holds these names, so there is a limit to them.
const MAX_EARLIER_GATES: usize = 64;

/// Where an execution stands.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Status {
    /// Started, with nothing done yet.
    Pending,
    /// Under way, or abandoned by a host that died.
    Running,
    /// Waiting, with nothing running.
    Suspended,
    /// Ended with an output.
    Completed,
    /// Ended with a failure. It can be retried.
    Failed,
    /// Ended on request.
    Cancelled,
    /// Ended by starting its successor.
    Continued,
}

impl Status {
    /// Every status.
    pub const ALL: [Self; 7] = [
        Self::Pending,
        Self::Running,
        Self::Suspended,
        Self::Completed,
        Self::Failed,
        Self::Cancelled,
        Self::Continued,
    ];

    /// Its name.
    pub fn name(self) -> &'static str {
        match self {
            Self::Pending => "pending",
            Self::Running => "running",
            Self::Suspended => "suspended",
            Self::Completed => "completed",
            Self::Failed => "failed",
            Self::Cancelled => "cancelled",
            Self::Continued => "continued",
        }
    }

    /// The status called `name`.
    pub fn named(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|status| status.name() == name)
    }

    /// Whether the execution has ended.
    pub fn is_terminal(self) -> bool {
        !matches!(self, Self::Pending | Self::Running | Self::Suspended)
    }
}

impl std::fmt::Display for Status {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(self.name())
    }
}

/// One exchange between guest and host.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Turn {
    /// The guest made a call.
    Issue(FrameNo),
    /// The host handed over an outcome.
    HandOver(FrameNo),
}

/// A cancellation's progress.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Cancel {
    /// Who asked, and until when cleanup may run.
    pub request: CancelRequest,
    /// How many frames had been issued by then.
    pub frames: FrameNo,
    /// Whether the flow has been told.
    pub delivered: bool,
}

/// The fold of a log. A checkpoint stores it as serde writes it. Only [`State::apply`] and [`State::hand_over`] change it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct State {
    /// Whose log it is.
    pub id: ExecutionId,
    /// The flow's name.
    pub flow: Arc<str>,
    /// Sequence 0.
    pub start: Start,
    /// The module now pinned.
    pub module: Fingerprint,
    /// Where it stands.
    pub status: Status,
    /// The last event folded.
    pub sequence: Sequence,
    /// The time of sequence 0.
    pub started_at: Millis,
    /// The time of the last event.
    pub updated_at: Millis,
    /// Every syscall, in issue order.
    pub frames: Vec<Frame>,
    /// The script of a replay.
    pub turns: Vec<Turn>,
    /// The frames that are [open](Frame::is_open).
    pub open: BTreeSet<FrameNo>,
    /// The frames that are [owed](Frame::is_owed).
    pub owed: BTreeSet<FrameNo>,
    /// What it waits on, while suspended.
    pub suspension: Option<Suspension>,
    /// Why its guest cannot run.
    pub blocked: Option<Blocked>,
    /// Its cancellation.
    pub cancel: Option<Cancel>,
    /// What the flow returned.
    pub ending: Option<Ending>,
    /// How many probations have begun and not ended since it last got anywhere. A crash cut each but the last short.
    pub crashes: u32,
    /// What its own attempts have used.
    pub usage: Usage,
    /// What its chain has published.
    pub surfaces: Surfaces,
    /// Who made the start of its log, in order, if it was forked or imported.
    pub origins: Vec<Origin>,
    /// Whether it was imported, and so never runs.
    pub is_imported: bool,
    /// Whether any of its events has a sensitive field.
    pub is_sensitive: bool,
}

impl State {
    /// The number that the next frame will get.
    pub fn next_frame(&self) -> FrameNo {
        FrameNo(self.frames.len() as u32)
    }

    /// The frame `no`, if there is one.
    pub fn frame(&self, no: FrameNo) -> Option<&Frame> {
        self.frames.get(no.0 as usize)
    }

    /// Names one opening of a gate, or one attempt at a step. A reply that carries this fits no other.
    pub fn view_digest(&self, no: FrameNo) -> Digest {
        let frame = &self[no];
        let opening = frame.hash.derive(&self.id.0, &format!("{no} {}", frame.issued_at));
        match frame.step() {
            Some(step) => opening.derive("attempt", &step.attempts.to_string()),
            None => opening,
        }
    }

    /// Whether a reply that names the frame `no` by its id could be meant for something earlier: another
    /// attempt at the step, or a frame with the same id in an earlier execution of the chain.
    pub fn needs_digest(&self, no: FrameNo) -> bool {
        let frame = &self[no];
        let is_successor = self.id.split().1.is_some();
        match (frame.step(), &self.start.earlier_gates) {
            (Some(step), _) => is_successor || (step.forgiven > 0 && step.attempts > 1),
            (None, _) if !is_successor => false,
            (None, Some(earlier)) => earlier.has_more || earlier.names.contains(&frame.target),
            (None, None) => true,
        }
    }

    /// The gates that this execution and its predecessors have opened, for its successor to know of.
    pub fn gates_so_far(&self) -> EarlierGates {
        let mut gates = match (self.id.split().1, &self.start.earlier_gates) {
            (None, _) => EarlierGates::default(),
            (Some(_), Some(earlier)) => earlier.clone(),
            // Format 1 did not keep the names.
            (Some(_), None) => EarlierGates { has_more: true, ..EarlierGates::default() },
        };
        let own = self.frames.iter().filter(|frame| matches!(frame.work, Work::Gate(_)));
        gates.names.extend(own.map(|frame| frame.target.clone()));
        gates.has_more |= gates.names.len() > MAX_EARLIER_GATES;
        if gates.has_more {
            gates.names.clear();
        }
        gates
    }

    /// The cancellation that the flow has yet to be told of. No new work starts while there is one.
    pub fn pending_cancel(&self) -> Option<&Cancel> {
        self.cancel.as_ref().filter(|cancel| !cancel.delivered)
    }

    /// Whether the flow may yet be handed the outcome of the frame `no`.
    pub fn listens(&self, no: FrameNo) -> bool {
        self[no].is_open() && self.ending.is_none() && !self.status.is_terminal()
    }

    /// Whether the flow still wants work done on the frame `no`.
    pub fn wants(&self, no: FrameNo) -> bool {
        self.listens(no) && self.pending_cancel().is_none()
    }

    /// Whether `loom retry` has anything to do.
    pub fn can_be_revived(&self) -> bool {
        self.status == Status::Failed
            || self.blocked.is_some()
            || self.open.iter().any(|no| self[*no].is_exhausted() && self.wants(*no))
    }

    /// The frames that are open or owed, some perhaps twice.
    pub fn live(&self) -> impl Iterator<Item = FrameNo> {
        self.open.iter().chain(&self.owed).copied()
    }
}

impl Index<FrameNo> for State {
    type Output = Frame;

    fn index(&self, no: FrameNo) -> &Frame {
        &self.frames[no.0 as usize]
    }
}
