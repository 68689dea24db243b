//! Keeping what a webhook is given before its gate opens or its execution starts.
//!
//! Some senders never send an event twice, so to refuse such a request would lose it. It is stored, and a
//! server delivers it when the recipient appears. Its message id makes a second delivery harmless.

use std::sync::Arc;

use loom_engine::storage::correlation_hash;
use loom_journal::{Digest, ExecutionId, Json};
use loom_manifest::Span;
use loom_store::{EarlyMail, Recipient, RipeMail};
use serde::{Deserialize, Serialize};

use crate::{
    access::{Caller, Grant},
    context::Api,
    error::{ErrorCode, Result},
    operations::control::{AnswerByKey, SendMessage},
};

/// How long mail is kept, unless its webhook's entry says otherwise.
const KEEP: Span = Span(24 * 3_600_000);

/// What a webhook's tool asks for.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Mail {
    Send(SendMessage),
    Answer(AnswerByKey),
}

/// Mail as it is stored, with the authority that it came with.
#[derive(Serialize, Deserialize)]
struct Kept {
    sender: Arc<str>,
    grant: Grant,
    mail: Mail,
}

impl Api {
    async fn deliver(&self, caller: &Caller, mail: Mail) -> Result<()> {
        match mail {
            Mail::Send(send) => self.call(caller, send).await.map(drop),
            Mail::Answer(answer) => self.call(caller, answer).await.map(drop),
        }
    }

    /// Delivers `mail`, or keeps it for `keep` if it has no recipient yet.
    pub async fn deliver_or_keep(&self, caller: &Caller, mail: Mail, keep: Option<Span>) -> Result<()> {
        let keep = keep.unwrap_or(KEEP);
        // What came earlier must not be overtaken.
        self.deliver_early_mail().await?;
        match self.deliver(caller, mail.clone()).await {
            Err(error) if error.code == ErrorCode::NotFound && keep.0 > 0 => {}
            delivered => return delivered,
        }
        let tenant = caller.grant.tenant.clone();
        let (recipient, identity) = match &mail {
            Mail::Send(send) => {
                let chain = ExecutionId::within(tenant.as_deref(), &send.id).chain();
                let identity = Json::of(&("send", &caller.name, &chain, &send.message_id));
                (Recipient::Execution(chain), identity)
            }
            Mail::Answer(answer) => {
                let correlation_key = correlation_hash(&answer.correlation_key);
                let identity = Json::of(&("answer", &caller.name, &correlation_key, &answer.message_id));
                (Recipient::Gate { tenant, correlation_key }, identity)
            }
        };
        let kept = Kept { sender: caller.name.clone(), grant: caller.grant.clone(), mail };
        let at = self.engine.now();
        let early = EarlyMail {
            id: Digest::of(&[identity.text().as_bytes()]).to_string(),
            recipient,
            at,
            expires_at: at.saturating_add(keep.0).min(i64::MAX as u64),
            body: self.engine.keys().seal_with_master(Json::of(&kept).text().into()),
        };
        match self.store().keep_early(early.into()).await? {
            true => Ok(()),
            // To keep it would let it answer a later gate, which its sender has not seen.
            false => Err(ErrorCode::Conflict.with("too late: the gate with that correlation key has closed")),
        }
    }

    /// Delivers the kept mail whose recipient has appeared, and drops that whose time has run out.
    pub(crate) async fn deliver_early_mail(&self) -> Result<()> {
        let mut still_kept = 0;
        loop {
            let page = self.store().ripe_early(self.engine.now(), still_kept).await?;
            if page.is_empty() {
                return Ok(());
            }
            for RipeMail { id, body } in page {
                match self.settle_early(body).await? {
                    true => self.store().drop_early(&id).await?,
                    false => still_kept += 1,
                }
            }
        }
    }

    /// Returns true if there is nothing more to do with this mail.
    async fn settle_early(&self, body: Option<String>) -> Result<bool> {
        let Some(body) = body else {
            self.engine
                .storage()
                .warn_of(&"a webhook's answer or message found no recipient in time", "it is dropped");
            return Ok(true);
        };
        let kept =
            self.engine.keys().open_with_master(&body).and_then(|text| serde_json::from_str(&text).ok());
        // Another node may have the master key.
        let Some(Kept { sender, grant, mail }) = kept else { return Ok(false) };
        let (is_answer, message_id) = match &mail {
            Mail::Send(send) => (false, send.message_id.clone()),
            Mail::Answer(answer) => (true, answer.message_id.clone()),
        };
        let caller = Caller { name: sender, grant, span: None };
        let Err(error) = self.deliver(&caller, mail).await else { return Ok(true) };
        match error.code {
            ErrorCode::Unavailable => Err(error),
            ErrorCode::Damaged => Ok(false),
            // The gate has just been answered, is another flow's, or has a rival. The right one may yet open.
            ErrorCode::NotFound | ErrorCode::Conflict if is_answer => Ok(false),
            // The reason may quote a value, which a log file would keep past an erasure.
            code => {
                tracing::warn!(
                    sender = &*caller.name,
                    message_id,
                    "kept mail is dropped, as its recipient refused it ({code:?})"
                );
                Ok(true)
            }
        }
    }
}
