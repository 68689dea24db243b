//! The loop that keeps projections up to date, so that a query finds little left to fold.

use std::time::Duration;

use loom_store::ActivityCursor;
use tokio::time::sleep;

use crate::context::Context;

/// The pause between two passes. It lets a pass fold many commits with one instance and one sync.
const PAUSE: Duration = Duration::from_millis(250);

/// Makes a pass whenever the store has changed. Never returns.
pub(crate) async fn run(context: &Context) {
    let engine = &context.engine;
    let mut cursor = ActivityCursor::default();
    // The deployment, once it is known to need no pass: it has no projection, and the store has no rows left.
    let mut idle_version = None;
    loop {
        let catalog = engine.catalog();
        if idle_version != Some(catalog.version) {
            match context.projector.keep_up(engine).await {
                Ok(true) => continue,
                Ok(false) => idle_version = catalog.projections.is_empty().then_some(catalog.version),
                Err(error) => engine.storage().warn_of(&error, "the projections are behind"),
            }
        }
        cursor = context.store().wait_for_activity(cursor).await;
        sleep(PAUSE).await;
    }
}
