//! Inline tools, which run inside the driver and need no attempt, because they reach nothing but Loom's own store.
//!
//! An inline tool may read the store. It returns its output, and any write, as values. The driver commits both
//! together, on the condition that what the tool read has not changed. So the write happens exactly once.

use std::collections::BTreeSet;

use async_trait::async_trait;
use loom_journal::{Digest, Json, Key, Millis, State};
use loom_manifest::Limits;
use loom_store::{Change, Condition, Row, WrappedKey};

use super::{Denial, Provider, Runtime};
use crate::{
    catalog::{Catalog, Remaining},
    error::Error,
    history::History,
    storage::{Keys, Storage},
};

/// Runs a kind of tool inline.
#[async_trait]
pub trait InlineProvider: Provider {
    /// What the driver must do before it calls [`run`](Self::run).
    fn prerequisite(&self) -> Prerequisite {
        Prerequisite::None
    }

    /// Works out a step's outcome. It must write nothing itself, as it runs again if its condition fails.
    async fn run(&self, step: InlineStep<'_>) -> Result<InlineOutcome, Denial>;

    /// The `loom.memory` scopes that belong to the execution `row` alone. Deleting the execution deletes them too.
    async fn private_scopes(
        &self,
        _history: &History,
        _keys: &Keys,
        _row: &Row,
    ) -> Result<BTreeSet<String>, Error> {
        Ok(BTreeSet::new())
    }
}

/// What an inline tool needs from its driver.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Prerequisite {
    /// The tool needs nothing.
    None,
    /// All that the execution has recorded must be in the store.
    Committed,
    /// The driver must fill in [`InlineStep::remaining`].
    Budget,
}

/// What an inline tool is given.
pub struct InlineStep<'a> {
    /// The step's input.
    pub input: &'a Json,
    /// The same key for every run of this step.
    pub idempotency_key: Digest,
    /// The calling execution.
    pub state: &'a State,
    /// The limits of the execution's project.
    pub limits: Limits,
    /// If the execution holds a person's data, this names that person and has the execution's key in encrypted form.
    pub wrapped_key: Option<&'a WrappedKey>,
    /// That key, decrypted.
    pub key: Option<&'a Key>,
    /// What is left of the execution's budgets, if the tool has asked for it.
    pub remaining: Option<Remaining>,
    /// The store, for reading.
    pub storage: &'a Storage,
    /// The subjects' keys.
    pub keys: &'a Keys,
    /// The deployment in force.
    pub catalog: &'a Catalog,
    /// The registered providers.
    pub runtime: &'a Runtime,
}

impl InlineStep<'_> {
    /// The time, which is never earlier than the log's last event.
    pub fn now(&self) -> Millis {
        self.storage.clock().now().max(self.state.updated_at)
    }
}

/// What an inline tool returns.
pub struct InlineOutcome {
    /// The step's output.
    pub output: Json,
    /// The write that shares the output's commit.
    pub change: Option<Change>,
    /// What must still hold at that commit. If it does not, nothing is written and the tool runs again.
    pub condition: Option<Condition>,
}

impl InlineOutcome {
    /// The outcome of a step that writes nothing.
    pub fn output_only(output: Json) -> Self {
        Self { output, change: None, condition: None }
    }

    /// The outcome of a step that writes `change`.
    pub fn write(output: Json, change: Change, condition: Option<Condition>) -> Self {
        Self { output, change: Some(change), condition }
    }
}
