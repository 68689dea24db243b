//! Handing over and erasing a subject's data, checking logs, and keys.

use std::{collections::BTreeMap, sync::Arc};

use loom_admin::{Erasure, ErasureMode};
use loom_engine::history::Redaction;
use loom_journal::{Envelope, ExecutionId, Sequence, Status};
use loom_manifest::Span;
use loom_store::PAGE_BYTES;
use loom_tools::memory::Recollection;

use crate::{
    access::{Action, Caller},
    context::{Api, waiting::Until},
    error::Result,
    operations::{
        operation::{Operation, Route, post, requests},
        read::List,
    },
    views::{Value, answers},
};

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
            None => {
                let subject = &loom_admin::subject_ids(&api.engine, tenant, name).await?[0];
                let state = loom_tools::state::values_of(&api.engine, tenant, subject).await?;
                (state, loom_tools::memory::notes_of(&api.engine, subject).await?)
            }
            Some(_) => Default::default(),
        };
        let list =
            List { subject: Some(self.subject), tenant: self.tenant, cursor: self.cursor, ..List::default() };
        let ((rows, mut next), mut executions, mut bytes) = (list.rows(api, caller).await?, Vec::new(), 0);
        for row in rows {
            let mut events = Vec::new();
            while events.len() as u64 <= row.tip.0 {
                for record in api
                    .engine
                    .history()
                    .events(&row, Sequence(events.len() as u64), u64::MAX, Redaction::Revealed)
                    .await?
                {
                    bytes += record.payload.len();
                    events.push(record.envelope(&row.id, &row.flow)?);
                }
            }
            let inbox = if row.id == row.id.chain() {
                loom_admin::inbox(&api.engine, &row).await?
            } else {
                Vec::new()
            };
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
        Ok(loom_admin::erasure(&api.engine, self.tenant.as_deref(), &self.subject, caller.by()).await?)
    }
}

impl Operation for EraseSubject {
    type Output = Erasure;
    const ROUTE: Route = post("/v1/subjects/erase", Action::Operate);

    async fn run(self, api: &Api, caller: &Caller) -> Result<Erasure> {
        let (tenant, subject) = (self.tenant.as_deref(), &self.subject);
        let stop = if self.force {
            ErasureMode::Force
        } else if self.cancel {
            ErasureMode::Cancel
        } else {
            ErasureMode::Wait
        };
        let mut erasure = loom_admin::erase(&api.engine, tenant, subject, stop, caller.by()).await?;
        while stop != ErasureMode::Wait && !erasure.erased {
            let before = erasure.waiting_for.clone();
            for id in &before {
                api.wait((id, None), Some(CLEANUP), Until::Parked).await?;
            }
            erasure = match loom_admin::erasure(&api.engine, tenant, subject, caller.by()).await? {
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
