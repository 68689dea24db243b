//! Webhook mail that arrives before its gate opens or its execution starts.
//!
//! Some senders never send an event twice, so refusing an early request would lose it. Loom stores the
//! mail, and a serving node delivers it when the recipient appears. The mail's message id makes a second
//! delivery harmless.

use std::sync::Arc;

use loom_engine::storage::correlation_hash;
use loom_journal::{Digest, ExecutionId, Json};
use loom_manifest::Span;
use loom_store::{DueEarlyMail, EarlyMail, Recipient};
use serde::{Deserialize, Serialize};

use crate::{
    access::{Caller, Grant},
    context::Context,
    error::{ErrorCode, Result},
    operations::{self, AnswerByKey, SendMessage},
};

/// How long mail is kept if its webhook does not set `keep-early`.
const DEFAULT_KEEP_FOR: Span = Span(24 * 3_600_000);

/// A delivery that a webhook's tool asks for.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Mail {
    /// A message for an execution's inbox.
    Send(SendMessage),
    /// An answer to a gate.
    Answer(AnswerByKey),
}

/// Mail as it is stored. It is delivered with the grant that its sender had when it arrived.
#[derive(Serialize, Deserialize)]
struct StoredMail {
    sender: Arc<str>,
    grant: Grant,
    mail: Mail,
}

/// What to do with stored mail after an attempt to deliver it.
enum Disposition {
    Drop,
    Keep,
}

/// Delivers `mail`, or stores it for `keep_for` if its recipient does not exist yet.
pub(crate) async fn deliver_or_keep(
    context: &Context,
    caller: &Caller,
    mail: Mail,
    keep_for: Option<Span>,
) -> Result<()> {
    let keep_for = keep_for.unwrap_or(DEFAULT_KEEP_FOR);
    // New mail must not overtake mail that arrived earlier.
    deliver_ripe(context).await?;
    match deliver(context, caller, mail.clone()).await {
        Err(error) if error.code == ErrorCode::NotFound && keep_for.0 > 0 => {
            keep(context, caller, mail, keep_for).await
        }
        result => result,
    }
}

async fn deliver(context: &Context, caller: &Caller, mail: Mail) -> Result<()> {
    match mail {
        Mail::Send(send) => operations::call(context, caller, send).await?,
        Mail::Answer(answer) => operations::call(context, caller, answer).await?,
    };
    Ok(())
}

async fn keep(context: &Context, caller: &Caller, mail: Mail, keep_for: Span) -> Result<()> {
    // A repeated request has the same identity, so the store keeps it only once.
    let identity;
    let recipient = match &mail {
        Mail::Send(send) => {
            let chain = ExecutionId::for_tenant(caller.tenant(), &send.id).chain();
            identity = Json::of(&("send", &caller.name, &chain, &send.message_id));
            Recipient::Execution(chain)
        }
        Mail::Answer(answer) => {
            let correlation_key = correlation_hash(&answer.correlation_key);
            identity = Json::of(&("answer", &caller.name, &correlation_key, &answer.message_id));
            Recipient::Gate { tenant: caller.grant.tenant.clone(), correlation_key }
        }
    };
    let stored = StoredMail { sender: caller.name.clone(), grant: caller.grant.clone(), mail };
    let now = context.engine.now();
    let early = EarlyMail {
        id: Digest::of(&[identity.text().as_bytes()]).to_string(),
        recipient,
        at: now,
        expires_at: now.saturating_add(keep_for.0).min(i64::MAX as u64),
        body: context.engine.keys().seal_with_master(Json::of(&stored).text().into()),
    };
    if context.store().keep_early_mail(early.into()).await? {
        return Ok(());
    }
    // If this answer were kept, it could answer a later gate that its sender has not seen.
    Err(ErrorCode::Conflict.with("too late: the gate with that correlation key has closed"))
}

/// Delivers the stored mail whose recipient has appeared, and drops the stored mail that has expired.
pub(super) async fn deliver_ripe(context: &Context) -> Result<()> {
    let mut still_kept = 0;
    loop {
        let page = context.store().due_early_mail(context.engine.now(), still_kept).await?;
        if page.is_empty() {
            return Ok(());
        }
        for DueEarlyMail { id, body } in page {
            match deliver_stored(context, body).await? {
                Disposition::Drop => context.store().drop_early_mail(&id).await?,
                Disposition::Keep => still_kept += 1,
            }
        }
    }
}

/// `body` is `None` if the mail has expired, or if a gate with its key has closed.
async fn deliver_stored(context: &Context, body: Option<String>) -> Result<Disposition> {
    let Some(body) = body else {
        context
            .engine
            .storage()
            .warn_of(&"a webhook's answer or message found no recipient in time", "it is dropped");
        return Ok(Disposition::Drop);
    };
    let stored =
        context.engine.keys().open_with_master(&body).and_then(|text| serde_json::from_str(&text).ok());
    let Some(StoredMail { sender, grant, mail }) = stored else {
        // Another node may have the master key that opens this mail.
        return Ok(Disposition::Keep);
    };
    let is_answer = matches!(mail, Mail::Answer(_));
    let message_id = match &mail {
        Mail::Send(send) => send.message_id.clone(),
        Mail::Answer(answer) => answer.message_id.clone(),
    };
    let caller = Caller::new(sender, grant);
    let Err(error) = deliver(context, &caller, mail).await else { return Ok(Disposition::Drop) };
    match error.code {
        ErrorCode::Unavailable => Err(error),
        ErrorCode::Damaged => Ok(Disposition::Keep),
        // The gate has just been answered, belongs to another flow, or shares its key with another gate.
        // The right gate may still open.
        ErrorCode::NotFound | ErrorCode::Conflict if is_answer => Ok(Disposition::Keep),
        code => {
            // The error's message may quote a value, and an erasure cannot reach a log file.
            tracing::warn!(
                sender = &*caller.name,
                message_id,
                "early webhook mail is dropped, because its recipient refused it ({code:?})"
            );
            Ok(Disposition::Drop)
        }
    }
}
