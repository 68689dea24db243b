//! Handing over and erasing a subject's data, checking logs, and keys.

use std::{collections::BTreeMap, sync::Arc};

use loom_engine::{Audit, Erasure, Recollection, Sight, Span, Stop};
use loom_journal::{Envelope, ExecutionId, PublicKey, Sequence, Status};
use loom_store::PAGE_BYTES;

use super::{Exported, List, Operation, Route, Until, answers, get, post, requests};
use crate::{Action, Api, Caller, ErrorCode, Result, views::Value};

/// How long an erasure waits for the cleanup of each execution that it has cancelled.
const CLEANUP: Span = Span(5000);

requests! {
    /// Gives a page of all that is stored under a subject, with nothing masked.
    ExportSubject {
        /// The subject.
        subject: String;
        /// Whose it is.
        tenant: String,
        /// The `next` of the page before.
        cursor: String
    }

    /// Says how far a subject's erasure has got, and begins none.
    SubjectStatus {
        /// The subject.
        subject: String;
        /// Whose it is.
        tenant: String
    }

    /// Destroys a subject's key, once its executions have ended.
    EraseSubject {
        /// The subject.
        subject: String,
        /// Cancel those that have not.
        #[serde(default)]
        cancel: bool,
        /// Cancel them with no cleanup.
        #[serde(default)]
        force: bool;
        /// Whose it is.
        tenant: String
    }

    /// Checks that a log is as it was written.
    Verify {
        /// The execution.
        id: String;
        /// Public keys in hex, with commas between. Each event must be signed by one.
        keys: String,
        /// The link that an earlier check gave. Some event must have it.
        link: String
    }

    /// Checks an export in the same way, and stores nothing.
    VerifyExport {
        /// The export.
        export: Exported;
        /// Public keys in hex, with commas between.
        keys: String,
        /// The link that an earlier check gave.
        link: String
    }

    /// Gives the public key that checks this node's signatures, in hex.
    SigningKey {}

    /// Wraps every subject's key by this node's first master key, and says how many were not.
    Rewrap {}

    /// Erases every subject whose key is missing, and says how many that is.
    AbandonKeys {}
}

answers! {
    /// Part of what is stored under a subject.
    SubjectData {
        /// Its executions, newest first.
        executions: Vec<SubjectLog>,
        /// On the first page: what they have put in `loom.state`, by key.
        #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
        state: BTreeMap<String, Value>,
        /// On the first page: their notes in `loom.memory`.
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        memory: Vec<Recollection>;
        /// The cursor of the next page, if there may be one.
        next: String
    }

    /// One of them.
    SubjectLog {
        /// The execution.
        execution_id: ExecutionId,
        /// Its flow.
        workflow_id: Arc<str>,
        /// Where it stands.
        status: Status,
        /// Every event.
        events: Vec<Envelope>,
        /// For the first of a chain: the topic and payload of each message that has not been read.
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        inbox: Vec<(String, Value)>
    }
}

impl Operation for ExportSubject {
    type Output = SubjectData;
    const ROUTE: Route = post("/v1/subjects/export", Action::Operate);

    async fn run(self, api: &Api, caller: &Caller) -> Result<SubjectData> {
        let _turn = api.turn_to_read(None, u64::MAX).await;
        let (tenant, name) = (self.tenant.as_deref(), &self.subject);
        let (state, memory) = match self.cursor {
            None => (api.engine.keyed_by(tenant, name).await?, api.engine.notes_of(tenant, name).await?),
            Some(_) => Default::default(),
        };
        let list =
            List { subject: Some(self.subject), tenant: self.tenant, cursor: self.cursor, ..List::default() };
        let ((rows, mut next), mut executions, mut bytes) = (list.rows(api, caller).await?, Vec::new(), 0);
        for row in rows {
            let mut events = Vec::new();
            while events.len() as u64 <= row.tip.0 {
                for record in
                    api.engine.history(&row, Sequence(events.len() as u64), u64::MAX, Sight::Revealed).await?
                {
                    bytes += record.payload.len();
                    events.push(record.envelope(&row.id, &row.flow)?);
                }
            }
            let inbox = if row.id == row.id.chain() { api.engine.inbox(&row).await? } else { Vec::new() };
            let (inbox, cursor) =
                (inbox.into_iter().map(|(topic, it)| (topic, it.raw())).collect(), List::cursor_after(&row));
            executions.push(SubjectLog {
                execution_id: row.id,
                workflow_id: row.flow,
                status: row.listing.status,
                events,
                inbox,
            });
            if bytes > PAGE_BYTES {
                next = Some(cursor);
                break;
            }
        }
        Ok(SubjectData {
            executions,
            state: state.into_iter().map(|(key, it)| (key, it.raw())).collect(),
            memory,
            next,
        })
    }
}

impl Operation for SubjectStatus {
    type Output = Erasure;
    const ROUTE: Route = post("/v1/subjects/status", Action::Operate);

    async fn run(self, api: &Api, caller: &Caller) -> Result<Erasure> {
        Ok(api.engine.erasure(self.tenant.as_deref(), &self.subject, caller.by()).await?)
    }
}

impl Operation for EraseSubject {
    type Output = Erasure;
    const ROUTE: Route = post("/v1/subjects/erase", Action::Operate);

    async fn run(self, api: &Api, caller: &Caller) -> Result<Erasure> {
        let (tenant, subject) = (self.tenant.as_deref(), &self.subject);
        let stop = if self.force {
            Stop::Force
        } else if self.cancel {
            Stop::Cancel
        } else {
            Stop::Wait
        };
        let mut erasure = api.engine.erase(tenant, subject, stop, caller.by()).await?;
        while stop != Stop::Wait && !erasure.erased {
            let before = erasure.waiting_for.clone();
            for id in &before {
                api.wait((id, None), Some(CLEANUP), Until::Parked).await?;
            }
            erasure = match api.engine.erasure(tenant, subject, caller.by()).await? {
                // It has been erased meanwhile, and has come back.
                Erasure { asked: false, .. } => Erasure { erased: true, waiting_for: Vec::new(), ..erasure },
                erasure => erasure,
            };
            if erasure.waiting_for == before {
                break;
            }
        }
        Ok(erasure)
    }
}

fn public_keys(text: Option<String>) -> Result<Vec<PublicKey>> {
    let read = |hex: &str| PublicKey::from_hex(hex.trim());
    let keys = text.map_or(Some(Vec::new()), |text| text.split(',').map(read).collect());
    keys.ok_or_else(|| {
        ErrorCode::Invalid.with("a public key is 64 hex digits, as `loom key public` prints it")
    })
}

impl Operation for Verify {
    type Output = Audit;
    const ROUTE: Route = get("/v1/executions/{id}/audit", Action::Read);

    async fn run(self, api: &Api, caller: &Caller) -> Result<Audit> {
        let row = api.locate(caller, &self.id).await?;
        let _turn = api.turn_to_read(caller.grant.tenant.as_deref(), row.tip.0).await;
        Ok(api.engine.audit(&row.id.exactly(), &public_keys(self.keys)?, self.link.as_deref()).await?)
    }
}

impl Operation for VerifyExport {
    type Output = Audit;
    const ROUTE: Route = post("/v1/audit", Action::Operate);
    const TAKES_CODE: bool = true;

    async fn run(self, _: &Api, _: &Caller) -> Result<Audit> {
        Ok(loom_engine::Export::from(self.export)
            .audit(&public_keys(self.keys)?, self.link.as_deref())
            .await?)
    }
}

impl Operation for SigningKey {
    /// None if it signs nothing.
    type Output = Option<String>;
    const ROUTE: Route = get("/v1/keys/public", Action::Operate);

    async fn run(self, api: &Api, _: &Caller) -> Result<Self::Output> {
        Ok(api.engine.public_key().map(|key| key.to_string()))
    }
}

impl Operation for Rewrap {
    type Output = u64;
    const ROUTE: Route = post("/v1/keys/rewrap", Action::Operate);

    async fn run(self, api: &Api, _: &Caller) -> Result<u64> {
        Ok(api.engine.rewrap().await?)
    }
}

impl Operation for AbandonKeys {
    type Output = u64;
    const ROUTE: Route = post("/v1/keys/abandon", Action::Operate);

    async fn run(self, api: &Api, _: &Caller) -> Result<u64> {
        Ok(api.engine.abandon_keys().await?)
    }
}
