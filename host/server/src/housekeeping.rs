//! The chores of a node that serves.

use std::{sync::Arc, time::Duration};

use tokio::time::sleep;

use crate::{
    Api, Caller, Operation,
    operations::{Collect, Collection},
};

impl Api {
    /// Finishes erasures, and applies retention.
    pub(crate) async fn keep_house(self: Arc<Self>) {
        // The first pass comes within a minute, so that a server that is often restarted has one.
        let (mut last, mut longest) = (self.engine.now(), 60_000);
        loop {
            sleep(Duration::from_secs(1)).await;
            if let Err(error) = self.engine.finish_erasures().await {
                tracing::warn!("erasures could not go on: {error}");
            }
            if self
                .engine
                .retention_period()
                .is_some_and(|period| last + period.0.min(longest) <= self.engine.now())
            {
                match (Collect { dry_run: false }).run(&self, &Caller::operator("retention")).await {
                    Ok(Collection { compacted: 0, deleted: 0, .. }) => {}
                    Ok(Collection { compacted, deleted, kept, freed_bytes, .. }) => {
                        tracing::info!(compacted, deleted, kept, freed_bytes, "retention has been applied");
                    }
                    Err(error) => tracing::warn!("retention was cut short: {error}"),
                }
                (last, longest) = (self.engine.now(), u64::MAX);
            }
        }
    }
}
