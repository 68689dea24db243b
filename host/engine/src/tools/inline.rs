//! Inline tools, which run inside the driver and need no attempt, because they reach nothing but Loom's own store.
//!
//! An inline tool may read the store. It returns its output, and any write, as values. The driver commits both
//! together, on the condition that what the tool read has not changed. So the write happens exactly once.

use std::{collections::BTreeSet, sync::Arc};

use async_trait::async_trait;
use loom_journal::{Digest, ExecutionId, Json, Key, Millis, State};
use loom_manifest::{Limits, view::Target};
use loom_store::{Change, Condition, Row, WrappedKey};

use super::{Denial, Provider, Runtime};
use crate::{
    catalog::{Catalog, Remaining},
    error::Error,
    guest::Modules,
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
    /// The logs, for reading.
    pub history: &'a History,
    /// The stored modules.
    pub modules: &'a Modules,
}

impl InlineStep<'_> {
    /// The time, which is never earlier than the log's last event.
    pub fn now(&self) -> Millis {
        self.storage.clock().now().max(self.state.updated_at)
    }

    /// Refuses a view's button or form that calls a handler which the deployed flow is known to lack.
    pub fn check_target(&self, target: &Target) -> Result<(), String> {
        let name = &*self.state.flow;
        self.catalog.flows.get(name).map_or(Ok(()), |flow| flow.interface.check_target(name, target))
    }
}

/// What an inline tool returns.
pub enum InlineOutcome {
    /// The step has its output.
    Done {
        /// The step's output.
        output: Json,
        /// The write that shares the output's commit.
        change: Option<Box<Change>>,
        /// What must still hold at that commit. If it does not, nothing is written and the tool runs again.
        condition: Option<Condition>,
    },
    /// The step has its output, and the driver must record a domain event before it.
    Emit {
        /// The event's type.
        event_type: Arc<str>,
        /// The event's payload.
        payload: Json,
        /// The step's output.
        output: Json,
    },
    /// The driver must send this request. Its reply is the step's outcome.
    Call(OutgoingRequest),
    /// The driver must start the flows that subscribe to this event.
    Publish(PublishedEvent),
}

impl InlineOutcome {
    /// The outcome of a step that writes nothing.
    pub fn output_only(output: Json) -> Self {
        Self::Done { output, change: None, condition: None }
    }

    /// The outcome of a step that writes `change`.
    pub fn write(output: Json, change: Change, condition: Option<Condition>) -> Self {
        Self::Done { output, change: Some(Box::new(change)), condition }
    }
}

/// Who handles a request.
#[derive(Clone, Debug)]
pub enum Callee {
    /// The chain that this execution belongs to.
    Execution(ExecutionId),
    /// An entity. The first request creates it.
    Entity(EntityRef),
}

/// Names an entity, which need not exist.
#[derive(Clone, Debug)]
pub struct EntityRef {
    /// The tenant that the entity belongs to.
    pub tenant: Option<String>,
    /// The entity's flow.
    pub flow: String,
    /// The entity's key.
    pub key: String,
}

/// A request that somebody makes.
#[derive(Clone, Debug)]
pub struct OutgoingRequest {
    /// Who handles it.
    pub callee: Callee,
    /// The name of its handler.
    pub name: Arc<str>,
    /// The handler's input.
    pub payload: Json,
}

/// An event that starts every flow which lists its type under `on`.
#[derive(Clone, Debug)]
pub struct PublishedEvent {
    /// The event's type.
    pub event_type: String,
    /// An event starts each flow once for each id.
    pub id: String,
    /// The input of the flows.
    pub payload: Json,
    /// The tenant that the flows run for.
    pub tenant: Option<String>,
    /// The person whose data the event holds.
    pub subject: Option<String>,
}
