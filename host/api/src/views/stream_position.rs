//! The text form of a position in a chain.

use std::fmt;

use loom_journal::{ExecutionId, Sequence};

/// An event of a chain, written `GENERATION:SEQUENCE`. Event streams use it as an event's id, and
/// transcripts use it as a cursor. Unlike an execution's id, it is always valid in an HTTP header.
#[derive(Clone, Copy, Debug)]
pub struct StreamPosition {
    /// The execution's place in its chain, from 0.
    pub generation: u64,
    /// The event in that execution's log.
    pub sequence: Sequence,
}

impl StreamPosition {
    /// Returns the position of an event of `execution`.
    pub fn of(execution: &ExecutionId, sequence: Sequence) -> Self {
        let (_, generation) = execution.split_generation();
        Self { generation: generation.unwrap_or(0), sequence }
    }

    /// Returns `None` if `text` is not a position.
    pub fn parse(text: &str) -> Option<Self> {
        let (generation, sequence) = text.split_once(':')?;
        let generation = generation.parse().ok()?;
        let sequence: u32 = sequence.parse().ok()?;
        Some(Self { generation, sequence: Sequence(sequence.into()) })
    }

    /// Returns the exact id of the execution at this position, in the chain that `member` belongs to.
    pub fn execution_in(self, member: &ExecutionId) -> String {
        format!("{}~{}", member.chain(), self.generation)
    }
}

impl fmt::Display for StreamPosition {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.generation, self.sequence)
    }
}
