//! What a running execution's flow declares about its requests, and how long an entity keeps them.

use std::sync::Arc;

use loom_journal::{Millis, payload::Start};
use loom_manifest::Span;
use loom_store::Row;

use super::Catalog;
use crate::{
    clock::after,
    error::Result,
    guest::{Interface, Modules, Role},
    history::History,
};

/// How long an entity keeps a past execution, unless its entry sets `history`.
const DEFAULT_HISTORY: Span = Span(24 * 3_600_000);

impl Catalog {
    /// When an execution that gets its successor at `now` is deleted, if it is an entity's.
    pub(crate) fn prune_time(&self, start: &Start, now: Millis) -> Option<Millis> {
        start.entity.as_ref()?;
        Some(after(now, self.spec(start).and_then(|spec| spec.history).unwrap_or(DEFAULT_HISTORY).0))
    }

    /// The requests and the topics that the pinned module of `row` declares for its flow.
    pub async fn interface_of(
        &self,
        history: &History,
        modules: &Modules,
        row: &Row,
    ) -> Result<Arc<Interface>> {
        if let Some(flow) = self.flows.get(&*row.flow).filter(|flow| flow.module == row.module) {
            return Ok(flow.interface.clone());
        }
        let export = history.outline(row).await?.start.export;
        // An execution whose module cannot be loaded is blocked, and may still be sent messages.
        let Ok(module) = modules.load(&row.module).await else { return Ok(Arc::default()) };
        Ok(module.export(Role::Flow, &export).map(|export| export.interface.clone()).unwrap_or_default())
    }
}
