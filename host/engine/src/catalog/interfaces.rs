//! Finding what a running execution's flow declares.

use std::sync::Arc;

use loom_store::Row;

use super::Catalog;
use crate::{
    error::Result,
    guest::{Interface, Modules, Role},
    history::History,
};

impl Catalog {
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
