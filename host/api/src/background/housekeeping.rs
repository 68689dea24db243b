//! The loop that delivers early mail, finishes erasures and applies retention.

use std::time::Duration;

use loom_journal::Millis;
use loom_store::ActivityCursor;
use tokio::time::{sleep, timeout};

use super::early_mail;
use crate::{
    access::Caller,
    context::Context,
    operations::{Collect, Operation, RetentionReport},
};

/// The shortest time between two passes of the loop.
const MIN_INTERVAL: Duration = Duration::from_secs(1);
/// Retention first runs within this time, so that it also runs on a server that restarts often.
const FIRST_RETENTION_WITHIN: Millis = 60_000;

/// Makes a pass whenever the store has changed or retention is due. Never returns.
pub(crate) async fn run(context: &Context) {
    let engine = &context.engine;
    let mut last_retention = engine.now();
    let mut max_period = FIRST_RETENTION_WITHIN;
    let mut cursor = ActivityCursor::default();
    loop {
        let next_retention = || match loom_admin::retention_period(engine) {
            Some(period) => last_retention + period.0.min(max_period),
            None => Millis::MAX,
        };
        sleep(MIN_INTERVAL).await;
        let until_retention = Duration::from_millis(next_retention().saturating_sub(engine.now()));
        cursor = timeout(until_retention, context.store().wait_for_activity(cursor)).await.unwrap_or(cursor);

        if let Err(error) = early_mail::deliver_ripe(context).await {
            engine.storage().warn_of(&error, "early webhook mail could not be delivered");
        }
        if let Err(error) = loom_admin::finish_erasures(engine).await {
            engine.storage().warn_of(&error, "pending erasures could not continue");
        }
        if next_retention() <= engine.now() {
            apply_retention(context).await;
            last_retention = engine.now();
            max_period = Millis::MAX;
        }
    }
}

async fn apply_retention(context: &Context) {
    let collect = Collect { dry_run: false };
    match collect.run(context, &Caller::operator("retention")).await {
        Ok(RetentionReport { compacted: 0, deleted: 0, .. }) => {}
        Ok(RetentionReport { compacted, deleted, kept, freed_bytes, .. }) => {
            tracing::info!(compacted, deleted, kept, freed_bytes, "retention has been applied");
        }
        Err(error) => tracing::warn!("retention stopped before it finished: {error}"),
    }
}
