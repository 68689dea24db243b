//! Legal holds, which forbid compacting, deleting or erasing a family of executions.

use std::sync::Arc;

use loom_engine::{By, Engine, Error, Result};
use loom_journal::{ExecutionId, Json, Millis};

loom_journal::documents! {
    derive(serde::Deserialize, schemars::JsonSchema);

    /// While it stands, no log of a family is compacted or deleted.
    Hold {
        /// Why.
        reason: String,
        /// Since when.
        at: Millis;
        /// Who placed it.
        by: Arc<str>
    }
}

/// The hold on the family of `id`.
pub async fn hold(engine: &Engine, id: &ExecutionId) -> Result<Option<Hold>> {
    let text = engine.store().find(&id.root()).await?.and_then(|root| root.hold);
    // One that cannot be read still holds.
    Ok(text.map(|text| serde_json::from_str(&text).unwrap_or(Hold { reason: text, at: 0, by: None })))
}

/// Places a hold on the family of `id` or, with no `reason`, lifts it. Returns the family's root.
pub async fn set_hold(engine: &Engine, id: &str, reason: Option<String>, by: By) -> Result<ExecutionId> {
    reason.iter().try_for_each(|it| engine.limits().check_name("the reason", it)).map_err(Error::Invalid)?;
    let root = engine.history().locate(id).await?.id.root();
    if hold(engine, &root).await?.zip(reason.as_ref()).is_some_and(|(old, new)| old.reason != *new) {
        check_unheld(engine, &root).await?;
    }
    let hold = reason.map(|reason| Json::of(&Hold { reason, at: engine.now(), by }));
    let is_set = engine
        .storage()
        .retry_store(|| engine.store().set_hold(&root, hold.as_ref().map(Json::text)))
        .await?;
    is_set.then_some(root).ok_or_else(|| Error::no_execution(id))
}

pub(crate) async fn check_unheld(engine: &Engine, id: &ExecutionId) -> Result<()> {
    hold(engine, id).await?.map_or(Ok(()), |Hold { reason, .. }| {
        Err(Error::Conflict(format!(
            "{} is under a legal hold ({reason}); `loom hold --release` lifts it",
            id.root()
        )))
    })
}
