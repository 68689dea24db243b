//! What a serving node does by the clock, beside running executions.

use loom_engine::{Engine, commands};
use loom_journal::Millis;

use crate::{entity_history::prune_entities, schedules::advance_schedules};

/// Runs every execution, schedule and chore as it becomes due, for as long as the future is polled.
pub async fn serve(engine: &Engine) -> ! {
    let up_since = engine.now();
    engine.serve(|| do_chores(engine, up_since)).await
}

/// Returns the time at which to call this again, even if the store has no chore by then.
async fn do_chores(engine: &Engine, up_since: Millis) -> Option<Millis> {
    if let Err(error) = commands::expire_tasks(engine).await {
        engine.storage().warn_of(&error, "a lost task could not be ended yet");
    }
    if let Err(error) = prune_entities(engine).await {
        engine.storage().warn_of(&error, "an entity's history could not be pruned yet");
    }
    advance_schedules(engine, up_since).await
}
