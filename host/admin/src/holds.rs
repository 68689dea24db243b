//! Legal holds. A hold forbids compacting, deleting or erasing any execution of a family.
//!
//! The hold is stored in the row of the family's root.

use std::sync::Arc;

use loom_engine::{By, Engine, Error, Result};
use loom_journal::{ExecutionId, Json, Millis};
use loom_store::Row;

const HOW_TO_RELEASE: &str = "`loom hold --release` lifts it";

loom_journal::documents! {
    derive(serde::Deserialize, schemars::JsonSchema);

    /// A legal hold. Until it is lifted, no log of its family is compacted, deleted or erased.
    Hold {
        /// Why the hold was placed.
        reason: String,
        /// When the hold was placed.
        at: Millis;
        /// Who placed the hold.
        by: Arc<str>
    }
}

/// The hold on the family of `id`, if there is one.
pub async fn hold(engine: &Engine, id: &ExecutionId) -> Result<Option<Hold>> {
    let root = engine.store().find(&id.root()).await?;
    let Some(text) = root.and_then(|root| root.legal_hold) else { return Ok(None) };
    // A hold that cannot be parsed still applies.
    Ok(Some(serde_json::from_str(&text).unwrap_or(Hold { reason: text, at: 0, by: None })))
}

/// Places a hold on the family of `id`, or lifts the hold if `reason` is `None`. Returns the family's root.
///
/// A hold with a different reason is not replaced. It must be lifted first.
pub async fn set_hold(engine: &Engine, id: &str, reason: Option<String>, by: By) -> Result<ExecutionId> {
    if let Some(reason) = &reason {
        engine.limits().check_name("the reason", reason).map_err(Error::Invalid)?;
    }
    let root = engine.history().locate(id).await?.id.root();
    if let Some(existing) = hold(engine, &root).await?
        && reason.as_ref().is_some_and(|reason| *reason != existing.reason)
    {
        check_family_not_held(engine, &root).await?;
    }
    let by = by.map(|by| by.name);
    let new_hold = reason.map(|reason| Json::of(&Hold { reason, at: engine.now(), by }));
    let text = new_hold.as_ref().map(Json::text);
    if !engine.storage().retry_store(|| engine.store().set_legal_hold(&root, text)).await? {
        return Err(Error::no_execution(id));
    }
    Ok(root)
}

/// Fails if the family of `id` is under a hold. The error gives the hold's reason.
pub(crate) async fn check_family_not_held(engine: &Engine, id: &ExecutionId) -> Result<()> {
    match hold(engine, id).await? {
        Some(Hold { reason, .. }) => {
            Err(Error::Conflict(format!("{} is under a legal hold ({reason}); {HOW_TO_RELEASE}", id.root())))
        }
        None => Ok(()),
    }
}

/// Fails if any family of a subject is under a hold. `rows` must be all of the subject's executions, so that they
/// include the roots. The error does not give the hold's reason.
pub(crate) fn check_subject_not_held(rows: &[Row]) -> Result<()> {
    match rows.iter().find(|row| row.legal_hold.is_some()) {
        Some(Row { id, .. }) => Err(Error::Conflict(format!(
            "the subject's execution {id} is under a legal hold; {HOW_TO_RELEASE}"
        ))),
        None => Ok(()),
    }
}
