//! Sending an execution a message or a cancellation, and the steps that all commands share when they post mail.

use std::sync::Arc;

use loom_journal::Json;
use loom_manifest::Limits;
use loom_store::{MailKind, MailOutcome, NewMail, Row};

use crate::{
    engine::Engine,
    error::{Error, Result},
    execution::{By, Notice},
    storage::seal_text,
};

/// Puts a message in a chain's inbox. Returns false if the chain has already accepted this `message_id`.
pub async fn send(
    engine: &Engine,
    id: &str,
    topic: &str,
    payload: Json,
    message_id: Option<&str>,
) -> Result<bool> {
    let row = engine.history().locate(id).await?;
    let limits = limits_of(engine, &row).await?;
    limits.check_name("the topic", topic).map_err(Error::Invalid)?;
    if let Some(message_id) = message_id {
        limits.check_name("the message id", message_id).map_err(Error::Invalid)?;
    }
    limits.check_value("the message", &payload).map_err(Error::Invalid)?;
    check_not_imported(&row)?;

    let stored_id = message_id.map_or_else(|| engine.clock().entropy().to_string(), String::from);
    let kind = MailKind::Message { id: stored_id, topic: topic.into() };
    let mail = NewMail { to: row.id.clone(), at: engine.now(), kind, body: payload.text().into() };
    match post_mail(engine, &row, mail).await? {
        MailOutcome::Ended(status) => Err(Error::too_late(id, status)),
        // A generated id can be a duplicate only of this call's own write, whose acknowledgement was lost.
        MailOutcome::Duplicate(_) => Ok(message_id.is_none()),
        _ => Ok(true),
    }
}

/// Asks a chain to stop. With `force`, the chain runs no more guest code, so it does no cleanup.
pub async fn cancel(engine: &Engine, id: &str, reason: String, force: bool, by: By) -> Result<()> {
    engine.limits().check_bytes("the reason", reason.len() as u64).map_err(Error::Invalid)?;
    let row = engine.history().locate(id).await?;
    check_not_imported(&row)?;
    let mail = Notice::Cancel { reason, force, by }.post(row.id.clone(), engine.now(), MailKind::Notice);
    match post_mail(engine, &row, mail).await? {
        MailOutcome::Ended(status) => Err(Error::too_late(id, status)),
        _ => Ok(()),
    }
}

/// Stores `mail` for the chain of `row`, and tells the chain's owner. Mail for a sealed log is sealed too.
pub(super) async fn post_mail(engine: &Engine, row: &Row, mail: NewMail) -> Result<MailOutcome> {
    let key = engine.storage().retry_store_errors(|| engine.keys().key_of(row)).await?;
    let mail = Arc::new(NewMail { body: seal_text(key.as_deref(), mail.body), ..mail });
    let posted = engine.storage().retry_store(|| engine.store().send_mail(mail.clone())).await?;
    if let MailOutcome::Accepted(head) | MailOutcome::Duplicate(head) = &posted {
        engine.node().announce_mail(head);
    }
    Ok(posted)
}

/// The limits of the execution `row`, which are its project's. This reads the log only if projects differ.
pub(super) async fn limits_of(engine: &Engine, row: &Row) -> Result<Limits> {
    let catalog = engine.catalog();
    if catalog.has_uniform_limits() {
        return Ok(catalog.limits);
    }
    Ok(catalog.limits_of(&engine.history().outline(row).await?.start))
}

pub(super) fn check_not_imported(row: &Row) -> Result<()> {
    if row.is_imported {
        return Err(Error::Conflict(format!(
            "{} was imported, and never runs; `loom fork` makes a copy that does",
            row.id
        )));
    }
    Ok(())
}
