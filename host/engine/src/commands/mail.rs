//! Sending an execution a message or a cancellation. It takes effect when the execution's owner reads its mail.

use std::sync::Arc;

use loom_journal::Json;
use loom_manifest::Limits;
use loom_store::{Post, PostKind, Posted, Row};

use crate::{
    engine::Engine,
    error::{Error, Result},
    execution::{By, Notice},
    storage::seal_text,
};

/// Puts a message in a chain's inbox. False if one with this `message_id` was accepted before.
pub async fn send(
    engine: &Engine,
    id: &str,
    topic: &str,
    payload: Json,
    message_id: Option<&str>,
) -> Result<bool> {
    let row = engine.history().locate(id).await?;
    let limits = limits_of(engine, &row).await?;
    (limits.check_name("the topic", topic))
        .and_then(|()| message_id.map_or(Ok(()), |id| limits.check_name("the message id", id)))
        .and_then(|()| limits.check_value("the message", &payload))
        .map_err(Error::Invalid)?;
    let to = check_runs(&row)?.id.clone();
    let chosen = message_id.map_or_else(|| engine.clock().entropy().to_string(), String::from);
    let kind = PostKind::Message { id: chosen, topic: topic.into() };
    match post(engine, &row, Post { to, at: engine.now(), kind, body: payload.text().into() }).await? {
        Posted::Ended(status) => Err(Error::too_late(id, status)),
        Posted::Duplicate(_) => Ok(message_id.is_none()),
        _ => Ok(true),
    }
}

/// Asks a chain to stop. With `force` it runs no more guest code, so no cleanup.
pub async fn cancel(engine: &Engine, id: &str, reason: String, force: bool, by: By) -> Result<()> {
    engine.limits().check_bytes("the reason", reason.len() as u64).map_err(Error::Invalid)?;
    let row = engine.history().locate(id).await?;
    let to = check_runs(&row)?.id.clone();
    let notice = Notice::Cancel { reason, force, by }.post(to, engine.now(), PostKind::Notice);
    match post(engine, &row, notice).await? {
        Posted::Ended(status) => Err(Error::too_late(id, status)),
        _ => Ok(()),
    }
}

/// Mails the chain of `row`.
pub(crate) async fn post(engine: &Engine, row: &Row, post: Post) -> Result<Posted> {
    let key = engine.storage().retry_store_errors(|| engine.keys().key_of(row)).await?;
    let post = Arc::new(Post { body: seal_text(key.as_deref(), post.body), ..post });
    let posted = engine.storage().retry_store(|| engine.store().post(post.clone())).await?;
    if let Posted::Accepted(head) | Posted::Duplicate(head) = &posted {
        engine.node().announce_mail(head);
    }
    Ok(posted)
}
/// The limits of the execution `row`, which are its project's.
pub(crate) async fn limits_of(engine: &Engine, row: &Row) -> Result<Limits> {
    let catalog = engine.catalog();
    if catalog.has_uniform_limits() {
        return Ok(catalog.limits);
    }
    Ok(catalog.limits_of(&engine.history().outline(row).await?.start))
}

pub(crate) fn check_runs(row: &Row) -> Result<&Row> {
    let refusal = || format!("{} was imported, and never runs; `loom fork` makes a copy that does", row.id);
    if row.is_imported { Err(Error::Conflict(refusal())) } else { Ok(row) }
}
