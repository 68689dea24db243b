//! The parts of a frame's view that only the events hold, and the folded state does not.

use std::{collections::HashMap, ops::Range, sync::Arc};

use loom_journal::{Body, Event, FrameNo, Sequence, payload::Task};

use super::frame::{AttemptView, FrameView};

/// How many of a step's latest attempts are shown.
const MAX_ATTEMPTS: usize = 20;

/// Collects the history of a range of frames while a log is folded.
pub(crate) struct FrameHistories {
    range: Range<u32>,
    frames: HashMap<FrameNo, FrameHistory>,
}

struct FrameHistory {
    first_event: Sequence,
    attempts: Vec<AttemptView>,
    /// The last caller who acted on the frame.
    by: Option<Arc<str>>,
}

impl FrameHistories {
    pub(crate) fn new(range: Range<u32>) -> Self {
        Self { range, frames: HashMap::new() }
    }

    /// Call this with each event of the log, in order.
    pub(crate) fn record(&mut self, event: &Event) {
        let Some(no) = event.meta.frame.filter(|no| self.range.contains(&no.0)) else { return };
        let empty = FrameHistory { first_event: event.sequence, attempts: Vec::new(), by: None };
        let history = self.frames.entry(no).or_insert(empty);
        if let Some(by) = &event.meta.by {
            history.by = Some(by.clone());
        }
        if let Body::StepStarted(Task { attempt: Some(attempt), .. }) | Body::StepAttempted(attempt) =
            &event.body
        {
            if history.attempts.len() == MAX_ATTEMPTS {
                history.attempts.remove(0);
            }
            history.attempts.push(AttemptView {
                number: attempt.number,
                started_at: event.timestamp,
                ended_at: None,
                code: None,
            });
        } else if event.meta.usage.is_some()
            && let Some(attempt) = history.attempts.last_mut()
        {
            // The event that ends an attempt is the one that reports its usage.
            attempt.ended_at = Some(event.timestamp);
            attempt.code = event.body.failure().map(|failure| failure.code.clone());
        }
    }

    pub(crate) fn add_to(mut self, frames: &mut [FrameView]) {
        for frame in frames {
            if let Some(history) = self.frames.remove(&frame.no) {
                frame.sequence = Some(history.first_event);
                frame.history = history.attempts;
                frame.by = history.by;
            }
        }
    }
}
