//! The chores of a node that serves.

use std::{sync::Arc, time::Duration};

use loom_store::Mark;
use tokio::time::{sleep, timeout};

use crate::{
    access::Caller,
    context::Api,
    operations::{
        Operation,
        admin::{Collect, Collection},
    },
};

impl Api {
    /// Delivers mail that came early, finishes erasures, and applies retention.
    pub(crate) async fn keep_house(self: Arc<Self>) {
        // The first pass comes within a minute, so that a server that is often restarted has one.
        let (mut last, mut longest, mut mark) = (self.engine.now(), 60_000, Mark::default());
        loop {
            let next_pass =
                || loom_admin::retention_period(&self.engine).map_or(u64::MAX, |it| last + it.0.min(longest));
            sleep(Duration::from_secs(1)).await;
            let left = Duration::from_millis(next_pass().saturating_sub(self.engine.now()));
            mark = timeout(left, self.store().changed(mark)).await.unwrap_or(mark);
            if let Err(error) = self.deliver_early_mail().await {
                self.engine.storage().warn_of(&error, "mail that came early could not be delivered");
            }
            if let Err(error) = loom_admin::finish_erasures(&self.engine).await {
                self.engine.storage().warn_of(&error, "erasures could not go on");
            }
            if next_pass() <= self.engine.now() {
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
