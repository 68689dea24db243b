//! What a scoped token reaches.

use std::sync::{Arc, Mutex};

use loom_engine::tools::EntityRef;
use loom_journal::{ExecutionId, Millis};
use serde::{Deserialize, Serialize};

/// One chain and its descendants.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Scope {
    /// The chain's whole id.
    pub(crate) chain: ExecutionId,
    pub(crate) binding: Binding,
    /// The only gates, handlers, queries and topics that the token may name. `None` allows every name.
    pub(crate) only: Option<Vec<String>>,
    /// The id and the start time of the head that was last found to belong to the run. A stream applies its scope at
    /// every poll, and this saves it a read of the log.
    #[serde(skip)]
    pub(crate) checked_head: Mutex<Option<(ExecutionId, Millis)>>,
}

impl Scope {
    /// True if this is the scope of `entity`.
    pub(crate) fn is_entity(&self, entity: &EntityRef) -> bool {
        matches!(&self.binding, Binding::Entity { flow } if **flow == entity.flow)
            && self.chain == entity.chain()
    }
}

/// Tells the chain that a token was made for from another that has the same id.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) enum Binding {
    /// The run whose first execution has this generation and started at this time.
    Run { generation: u64, started_at: Millis },
    /// The entity of this flow. Its key is its identity, so it need not exist yet.
    Entity { flow: Arc<str> },
}
