//! Making views from rows and states.

use std::{collections::HashMap, ops::Range, sync::Arc};

use loom_journal::{Body, Event, FrameNo, Sequence, payload::Task};

use super::frame::{AttemptView, FrameView};

const MAX_ATTEMPTS: usize = 20;

/// What the events say of some frames, and their state does not.
pub(crate) struct History {
    window: Range<u32>,
    frames: HashMap<FrameNo, Past>,
}

struct Past {
    sequence: Sequence,
    attempts: Vec<AttemptView>,
    by: Option<Arc<str>>,
}

impl History {
    pub(crate) fn new(window: Range<u32>) -> Self {
        Self { window, frames: HashMap::new() }
    }

    pub(crate) fn note(&mut self, Event { sequence, timestamp, meta, body }: &Event) {
        let Some(no) = meta.frame.filter(|no| self.window.contains(&no.0)) else { return };
        let past =
            self.frames.entry(no).or_insert(Past { sequence: *sequence, attempts: Vec::new(), by: None });
        past.by = meta.by.clone().or(past.by.take());
        if let Body::StepStarted(Task { attempt: Some(attempt), .. }) | Body::StepAttempted(attempt) = body {
            past.attempts.drain(..past.attempts.len().saturating_sub(MAX_ATTEMPTS - 1));
            past.attempts.push(AttemptView {
                number: attempt.number,
                started_at: *timestamp,
                ended_at: None,
                code: None,
            });
        } else if let Some(last) = past.attempts.last_mut().filter(|_| meta.usage.is_some()) {
            (last.ended_at, last.code) =
                (Some(*timestamp), body.failure().map(|failure| failure.code.clone()));
        }
    }

    pub(crate) fn add_to(mut self, frames: &mut [FrameView]) {
        for frame in frames {
            if let Some(past) = self.frames.remove(&frame.no) {
                (frame.sequence, frame.history, frame.by) = (Some(past.sequence), past.attempts, past.by);
            }
        }
    }
}
