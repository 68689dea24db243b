//! The state of an execution, and the fold that computes it from the log.
//!
//! The state depends only on the events. The same log must fold to the same state in every version of Loom,
//! because an audit compares each checkpoint with a fresh fold. This folder reads no clock, and knows nothing
//! of how events are stored.
//!
//! A [`Frame`] goes through up to three stages. It is *issued* when the flow makes a call. It is *settled*
//! when its outcome is known. It is *handed over* when the flow receives that outcome.

mod fold;
mod frame;
mod lineage;
mod replies;
mod requests;
mod revive;
mod status;
mod step;

use std::{
    collections::{BTreeMap, BTreeSet},
    ops::Index,
    sync::Arc,
};

pub use frame::{Frame, Settled, Work};
pub use lineage::LogOrigin;
pub use requests::{RunningRequest, entity_input, state_in_entity_input};
use serde::{Deserialize, Serialize};
pub use status::Status;
pub use step::{Phase, Step};

use crate::{
    event::payload::{Blocked, CancelRequest, Ending, Start, Suspension},
    values::{
        Attributes, ExecutionId, Fingerprint, FrameNo, Json, Millis, Sequence, Surfaces, Usage, present,
    },
};

/// One exchange between the flow and the host. A replay must repeat these in the same order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Interaction {
    /// The flow made a call.
    Issue(FrameNo),
    /// The host gave the flow the outcome of a call.
    HandOver(FrameNo),
}

/// The progress of a cancellation.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct CancelState {
    /// Why and when the cancellation was requested, and until when cleanup may run.
    pub request: CancelRequest,
    /// How many frames had been issued when the cancellation was requested.
    pub frames: FrameNo,
    /// True once the flow has been told of the cancellation.
    pub delivered: bool,
}

/// Whether an execution's flow may run, as far as its delay and its flow's queue are concerned.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum AdmissionState {
    /// The execution has never had to wait.
    #[default]
    NotAsked,
    /// The execution waits for `EXECUTION_ADMITTED`.
    Awaited,
    /// The execution has been retried or forked, and waits for `EXECUTION_ADMITTED` once more.
    AwaitedAgain,
    /// The execution has been admitted.
    Granted,
}

impl AdmissionState {
    fn is_not_asked(&self) -> bool {
        *self == Self::NotAsked
    }
}

/// The result of folding a log. A checkpoint stores its serde form.
///
/// Only [`State::apply`] and [`State::hand_over`] may change the state of a running execution.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct State {
    /// The execution's id.
    pub id: ExecutionId,
    /// The flow's name.
    pub flow: Arc<str>,
    /// The payload of the first event. A revival or a fork replaces some of its fields.
    pub start: Start,
    /// The module that the execution is currently pinned to.
    pub module: Fingerprint,
    /// The execution's status.
    pub status: Status,
    /// The sequence of the last event that was applied.
    pub sequence: Sequence,
    /// The timestamp of the first event.
    pub started_at: Millis,
    /// The timestamp of the last event.
    pub updated_at: Millis,
    /// A frame for every syscall, in the order of the calls.
    pub frames: Vec<Frame>,
    /// Every call and every hand-over, in order. A replay is checked against this list.
    #[serde(rename = "turns")]
    pub interactions: Vec<Interaction>,
    /// The frames for which [`Frame::is_open`] is true.
    pub open: BTreeSet<FrameNo>,
    /// The frames for which [`Frame::must_settle`] is true.
    #[serde(rename = "owed")]
    pub frames_to_settle: BTreeSet<FrameNo>,
    /// What the execution waits for, if it is suspended.
    pub suspension: Option<Suspension>,
    /// Why the flow cannot run, if it is blocked.
    pub blocked: Option<Blocked>,
    /// The execution's cancellation, if one was requested.
    pub cancel: Option<CancelState>,
    /// What the flow returned, if it has returned.
    pub ending: Option<Ending>,
    /// How many probations have begun and not ended since the execution last made progress.
    ///
    /// A probation is a period after a recovery during which a crash of the host counts against the
    /// execution. A crash interrupted each of these probations except the last.
    pub crashes: u32,
    /// What the execution's own attempts have used.
    pub usage: Usage,
    /// The surfaces that the execution's chain has published.
    pub surfaces: Surfaces,
    /// If the log was forked or imported, the executions that wrote its copied events, in order.
    pub origins: Vec<LogOrigin>,
    /// True if the execution was imported. An imported execution never runs.
    pub is_imported: bool,
    /// True if any event has a sensitive field.
    pub is_sensitive: bool,
    /// Whether the execution waits to be admitted.
    #[serde(default, skip_serializing_if = "AdmissionState::is_not_asked")]
    pub admission: AdmissionState,
    /// The values by which a list finds the execution.
    #[serde(default, skip_serializing_if = "Attributes::is_empty")]
    pub attributes: Attributes,
    /// The requests that the flow has registered a handler for, each with the schema that it gave.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub handlers: BTreeMap<Arc<str>, Option<Json>>,
    /// The requests that are being handled, by the frame that took each.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub requests: BTreeMap<FrameNo, RunningRequest>,
    /// An entity's state, if a handler of this execution has changed it.
    #[serde(default, deserialize_with = "present", skip_serializing_if = "Option::is_none")]
    pub entity_state: Option<Json>,
    /// The latest event that has undone the flow's failure. Every gate that was left open has opened anew then.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub revived_at: Option<Sequence>,
}

impl State {
    /// Returns true if this state, which was read from a checkpoint, agrees with a fresh fold of the same events.
    pub fn is_checkpoint_of(&self, folded: &Self) -> bool {
        match (self.revived_at, folded.revived_at) {
            // Format 1 did not store this field, and a later checkpoint is folded from the one before it.
            (None, Some(_)) => *self == Self { revived_at: None, ..folded.clone() },
            _ => self == folded,
        }
    }

    /// Returns the execution that began this run of the id. It is the chain's first, unless the id has run anew.
    pub fn first_of_run(&self) -> ExecutionId {
        let chain = self.id.chain();
        // The first event of a fork is a copy, which may name a run of the origin.
        self.start.run.clone().filter(|run| run.chain() == chain).unwrap_or(chain)
    }

    /// Returns the number that the next frame will get.
    pub fn next_frame(&self) -> FrameNo {
        FrameNo(self.frames.len() as u32)
    }

    /// Returns the frame `no`, if it has been issued.
    pub fn frame(&self, no: FrameNo) -> Option<&Frame> {
        self.frames.get(no.0 as usize)
    }

    /// Returns the cancellation if the flow has not been told of it yet. No new work starts during that time.
    pub fn pending_cancel(&self) -> Option<&CancelState> {
        self.cancel.as_ref().filter(|cancel| !cancel.delivered)
    }

    /// Returns true if the flow can still receive the outcome of the frame `no`.
    pub fn is_awaited(&self, no: FrameNo) -> bool {
        self[no].is_open() && self.ending.is_none() && !self.status.is_terminal()
    }

    /// Returns true if the frame `no` is awaited and no cancellation is pending, so its work should go on.
    pub fn wants_work(&self, no: FrameNo) -> bool {
        self.is_awaited(no) && self.pending_cancel().is_none()
    }

    /// Returns the frames that are open or must settle. A frame that is in both sets appears twice.
    pub fn live_frames(&self) -> impl Iterator<Item = FrameNo> {
        self.open.iter().chain(&self.frames_to_settle).copied()
    }
}

impl Index<FrameNo> for State {
    type Output = Frame;

    fn index(&self, no: FrameNo) -> &Frame {
        &self.frames[no.0 as usize]
    }
}
