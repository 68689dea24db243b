//! Matching a reply to the gate or the attempt that it is meant for.
//!
//! A reply is an answer to a gate or a verdict on a step. It may arrive late or twice, and must then not act
//! on a later gate or attempt that has the same id.

use super::{State, frame::Work};
use crate::{
    event::payload::EarlierGates,
    values::{Digest, FrameNo},
};

/// The first event of every successor holds these names, so their number is limited.
const MAX_EARLIER_GATES: usize = 64;

impl State {
    /// Returns a digest that identifies one opening of a gate, or one attempt at a step. A reply that carries
    /// the digest matches nothing else.
    pub fn view_digest(&self, no: FrameNo) -> Digest {
        self.view_digest_from(no, self[no].hash)
    }

    /// Returns true if some reader is shown `digest` as the [`view_digest`](Self::view_digest) of the frame `no`.
    ///
    /// Masking hides the request hash of a frame that has a sensitive field, so a masked reader sees another digest.
    pub fn has_view_digest(&self, no: FrameNo, digest: Digest) -> bool {
        [self[no].hash, Digest(0)].into_iter().any(|hash| self.view_digest_from(no, hash) == digest)
    }

    fn view_digest_from(&self, no: FrameNo, request_hash: Digest) -> Digest {
        let frame = &self[no];
        let opening = request_hash.derive(&self.id.0, &format!("{no} {}", frame.issued_at));
        match frame.step() {
            Some(step) => opening.derive("attempt", &step.attempts.to_string()),
            None => opening,
        }
    }

    /// Returns true if a reply that names the frame `no` only by its id could be meant for something earlier.
    /// That is either an earlier attempt at the step, or a frame with the same id in an earlier execution of
    /// the chain.
    pub fn needs_digest(&self, no: FrameNo) -> bool {
        let frame = &self[no];
        if let Some(step) = frame.step() {
            return self.is_successor() || (step.attempts_before_reset > 0 && step.attempts > 1);
        }
        if !self.is_successor() {
            return false;
        }
        match &self.start.earlier_gates {
            Some(earlier) => earlier.has_more || earlier.names.contains(&frame.target),
            // Format 1 did not record the names.
            None => true,
        }
    }

    /// Returns the gates that this execution and its predecessors have opened. Its successor starts with
    /// them.
    pub fn gates_so_far(&self) -> EarlierGates {
        let mut gates = match (self.is_successor(), &self.start.earlier_gates) {
            (false, _) => EarlierGates::default(),
            (true, Some(earlier)) => earlier.clone(),
            // Format 1 did not record the names.
            (true, None) => EarlierGates { has_more: true, ..EarlierGates::default() },
        };
        let own_gates = self.frames.iter().filter(|frame| matches!(frame.work, Work::Gate(_)));
        gates.names.extend(own_gates.map(|frame| frame.target.clone()));
        gates.has_more |= gates.names.len() > MAX_EARLIER_GATES;
        if gates.has_more {
            gates.names.clear();
        }
        gates
    }

    fn is_successor(&self) -> bool {
        let (_, generation) = self.id.split_generation();
        generation.is_some()
    }
}
