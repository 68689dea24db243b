//! Sending an execution a message or a cancellation, and the steps that all commands share when they post mail.

use std::sync::Arc;

use loom_journal::{ExecutionId, Json};
use loom_manifest::Limits;
use loom_store::{MailKind, MailOutcome, NewMail, Row};

use super::{Placement, StartRequest, start_and_watch};
use crate::{
    engine::Engine,
    error::{Error, Result},
    execution::{By, Notice},
    guest::Interface,
    notify::Watch,
    storage::seal_text,
};

/// A message for a chain's inbox.
#[derive(Clone)]
pub struct NewMessage {
    /// The message's topic.
    pub topic: String,
    /// The value that the flow receives.
    pub payload: Json,
    /// A chain accepts only one message with this id.
    pub id: Option<String>,
}

impl NewMessage {
    fn into_mail(
        self,
        engine: &Engine,
        to: ExecutionId,
        limits: &Limits,
        interface: &Interface,
    ) -> Result<NewMail> {
        let Self { topic, payload, id } = self;
        limits.check_name("the topic", &topic).map_err(Error::Invalid)?;
        if let Some(id) = &id {
            limits.check_name("the message id", id).map_err(Error::Invalid)?;
        }
        limits.check_value("the message", &payload).map_err(Error::Invalid)?;
        interface.check_message(&topic, &payload).map_err(Error::Invalid)?;
        let id = id.unwrap_or_else(|| engine.clock().entropy().to_string());
        Ok(NewMail {
            to,
            at: engine.now(),
            kind: MailKind::Message { id, topic },
            body: payload.text().into(),
        })
    }
}

/// Like [`start_and_watch`], but it stores `message` in the same write. If the start joins an execution, that
/// execution gets the message.
pub async fn start_and_send(
    engine: &Engine,
    request: StartRequest,
    message: NewMessage,
) -> Result<(ExecutionId, Option<Watch>)> {
    let catalog = engine.refresh_catalog().await?;
    let interface = &catalog.flow(&request.flow)?.interface;
    let mail = message.into_mail(engine, "".into(), &catalog.limits_of_flow(&request.flow), interface)?;
    let request = StartRequest { first_mail: Some(mail.clone()), ..request };
    let (id, watch) = start_and_watch(engine, &request, None, Placement::Here).await?;
    // The message keeps its id, because the start may have joined its own write, whose acknowledgement was lost.
    if let (None, MailKind::Message { id: message_id, topic }) = (&watch, &mail.kind) {
        let payload = Json::parse(&mail.body).expect("a message is JSON");
        send(engine, &id.chain().0, topic, payload, Some(message_id)).await?;
    }
    Ok((id, watch))
}

/// Puts a message in a chain's inbox. Returns false if the chain has already accepted this `message_id`.
pub async fn send(
    engine: &Engine,
    id: &str,
    topic: &str,
    payload: Json,
    message_id: Option<&str>,
) -> Result<bool> {
    let row = engine.history().locate(id).await?;
    check_not_imported(&row)?;
    let interface = engine.catalog().interface_of(engine.history(), engine.modules(), &row).await?;
    let message = NewMessage { topic: topic.into(), payload, id: message_id.map(Into::into) };
    let mail = message.into_mail(engine, row.id.clone(), &limits_of(engine, &row).await?, &interface)?;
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
