//! What the next commit will hold.

use std::sync::Arc;

use loom_journal::{Chunk, Event, Millis, Record};
use loom_store::{Change, NewExecution};

use crate::{
    execution::{FreshExecution, WriteContext},
    notify::Ended,
};

const MAX_BYTES: usize = 8 << 20;

#[derive(Default)]
pub(super) struct Batch {
    /// The execution's own row, if this commit creates the execution.
    pub(super) own_row: Option<Arc<NewExecution>>,
    /// The events in their stored form, apart from `last`.
    pub(super) events: Vec<Record>,
    /// The latest event. It is not encoded yet, so that a hand-over can still be flagged on it.
    pub(super) last: Option<Event>,
    /// The chunks of the events' large values.
    pub(super) chunks: Vec<Chunk>,
    /// The size of the encoded events, and of the children's first events.
    bytes: usize,
    pub(super) changes: Vec<Change>,
    /// The children and the successor that this node will drive.
    pub(super) children: Vec<FreshExecution>,
    /// True if this commit creates an execution that any node may claim.
    pub(super) has_unowned_child: bool,

    /// What the observer is told once this commit is on disk.
    pub(super) ended: Vec<Ended>,
    /// When the batch must be committed. It is `None` if there is nothing to commit.
    pub(super) due_at: Option<Millis>,
    /// True if this commit lets go of the execution.
    pub(super) release: bool,
}

impl Batch {
    /// Makes the batch due at `time`, unless it is due sooner.
    pub(super) fn commit_by(&mut self, time: Millis) {
        self.due_at = Some(self.due_at.map_or(time, |due_at| due_at.min(time)));
    }

    /// Moves `last` into `events`.
    pub(super) fn encode_last(&mut self, writer: &mut WriteContext) {
        if let Some(event) = self.last.take() {
            let earlier_chunks = self.chunks.len();
            let record = writer.encoder.encode_next(&event, &mut self.chunks);
            self.bytes += stored_size(&record, &self.chunks[earlier_chunks..]);
            self.events.push(record);
        }
    }

    /// Notes that this commit inserts `row`, which is the row of `child`.
    pub(super) fn note_child(&mut self, row: &NewExecution, child: FreshExecution) {
        self.bytes += stored_size(&row.first, &row.chunks);
        if row.is_unowned {
            self.has_unowned_child = true;
        } else {
            self.children.push(child);
        }
    }

    pub(super) fn is_full(&self, max_events: usize) -> bool {
        let events =
            usize::from(self.own_row.is_some()) + self.events.len() + usize::from(self.last.is_some());
        events >= max_events || self.bytes >= MAX_BYTES
    }
}

fn stored_size(record: &Record, chunks: &[Chunk]) -> usize {
    record.payload.len() + chunks.iter().map(|chunk| chunk.bytes.len()).sum::<usize>()
}
