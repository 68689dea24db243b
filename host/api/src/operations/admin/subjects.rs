//! Exporting and erasing the data of a data subject.

use std::{collections::BTreeMap, sync::Arc};

use loom_admin::{Erasure, ErasureMode};
use loom_engine::history::Redaction;
use loom_journal::{Envelope, ExecutionId, Sequence, Status};
use loom_manifest::Span;
use loom_store::ScheduleFilter;
use loom_store::{PAGE_BYTES, Row};
use loom_tools::memory::Recollection;

use crate::{
    access::{Action, Caller},
    context::{
        Context,
        waiting::{Until, wait_for_chain},
    },
    error::Result,
    operations::{
        control::ScheduleDetails,
        operation::{Operation, Route, requests},
        read::List,
    },
    views::{Value, responses},
};

/// How long an erasure waits for each execution that it has cancelled to clean up.
const CLEANUP_WAIT: Span = Span(5000);

requests! {
    /// Returns a page of everything that is stored about a data subject. Nothing is masked.
    ExportSubject {
        /// The subject's name.
        subject: String;
        /// The tenant that the subject belongs to.
        tenant: String,
        /// The `next` of the previous page.
        cursor: String
    }

    /// Returns the progress of a subject's erasure. This never begins an erasure.
    SubjectStatus {
        /// The subject's name.
        subject: String;
        /// The tenant that the subject belongs to.
        tenant: String
    }

    /// Erases a subject by destroying its key. The key is destroyed once the subject's executions have ended.
    EraseSubject {
        /// The subject's name.
        subject: String,
        /// If true, cancel the subject's open executions.
        #[serde(default)]
        cancel: bool,
        /// If true, cancel the subject's open executions with no cleanup.
        #[serde(default)]
        force: bool;
        /// The tenant that the subject belongs to.
        tenant: String
    }
}

responses! {
    /// One page of what is stored about a subject.
    #[derive(Default)]
    SubjectData {
        /// The subject's executions, newest first.
        executions: Vec<SubjectLog>,
        /// On the first page only: what the subject's executions have stored in `loom.state`, by key.
        #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
        state: BTreeMap<String, Value>,
        /// On the first page only: the notes that the subject's executions have stored in `loom.memory`.
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        memory: Vec<Recollection>,
        /// The schedules that were made for the subject. Only the first page has them.
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        schedules: Vec<ScheduleDetails>;
        /// The `cursor` for the next page. It is absent if there are certainly no more.
        next: String
    }

    /// One of a subject's executions, with its whole log.
    SubjectLog {
        /// The execution's id.
        execution_id: ExecutionId,
        /// The name of the execution's flow.
        workflow_id: Arc<str>,
        /// The execution's status.
        status: Status,
        /// Every event of the execution.
        events: Vec<Envelope>,
        /// For the first execution of a chain: the topic and payload of each unread message in the chain's inbox.
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        inbox: Vec<(String, Value)>
    }
}

impl Operation for ExportSubject {
    type Output = SubjectData;
    const ROUTE: Route = Route::post("/v1/subjects/export", Action::Operate);

    async fn run(self, context: &Context, caller: &Caller) -> Result<SubjectData> {
        let _permit = context.long_read_permit(None).await;
        let mut data = SubjectData::default();
        if self.cursor.is_none() {
            let tenant = self.tenant.as_deref();
            let subject = &loom_admin::subject_ids(&context.engine, tenant, &self.subject).await?[0];
            let state = loom_tools::state::values_of(&context.engine, tenant, subject).await?;
            data.state = state.into_iter().map(|(key, value)| (key, value.raw())).collect();
            data.memory = loom_tools::memory::notes_of(&context.engine, subject).await?;
            let filter = ScheduleFilter {
                subject: Some(subject.clone()),
                limit: usize::MAX,
                ..ScheduleFilter::default()
            };
            let (schedules, _) = loom_admin::list_schedules(&context.engine, tenant, filter).await?;
            data.schedules =
                schedules.into_iter().map(|it| ScheduleDetails::new(context, caller, it)).collect();
        }

        let list =
            List { subject: Some(self.subject), tenant: self.tenant, cursor: self.cursor, ..List::default() };
        let page = list.rows(context, caller).await?;
        data.next = page.next;
        let mut payload_bytes = 0;
        for row in &page.rows {
            data.executions.push(read_log(context, row, &mut payload_bytes).await?);
            if payload_bytes > PAGE_BYTES {
                data.next = Some(List::cursor_after(row));
                break;
            }
        }
        Ok(data)
    }
}

/// Reads one execution, and adds the size of its events' payloads to `payload_bytes`.
async fn read_log(context: &Context, row: &Row, payload_bytes: &mut usize) -> Result<SubjectLog> {
    let mut events = Vec::new();
    while events.len() as u64 <= row.tip.0 {
        let from = Sequence(events.len() as u64);
        for record in context.engine.history().events(row, from, u64::MAX, Redaction::Revealed).await? {
            *payload_bytes += record.payload.len();
            events.push(record.envelope(&row.id, &row.flow)?);
        }
    }
    let mut inbox = Vec::new();
    if row.id == row.id.chain() {
        for (topic, payload) in loom_admin::inbox(&context.engine, row).await? {
            inbox.push((topic, payload.raw()));
        }
    }
    Ok(SubjectLog {
        execution_id: row.id.clone(),
        workflow_id: row.flow.clone(),
        status: row.listing.status,
        events,
        inbox,
    })
}

impl Operation for SubjectStatus {
    type Output = Erasure;
    const ROUTE: Route = Route::post("/v1/subjects/status", Action::Operate);

    async fn run(self, context: &Context, caller: &Caller) -> Result<Erasure> {
        Ok(loom_admin::erasure(&context.engine, self.tenant.as_deref(), &self.subject, caller.by()).await?)
    }
}

impl Operation for EraseSubject {
    type Output = Erasure;
    const ROUTE: Route = Route::post("/v1/subjects/erase", Action::Operate);

    async fn run(self, context: &Context, caller: &Caller) -> Result<Erasure> {
        let tenant = self.tenant.as_deref();
        let mode = if self.force {
            ErasureMode::Force
        } else if self.cancel {
            ErasureMode::Cancel
        } else {
            ErasureMode::Wait
        };
        let mut erasure =
            loom_admin::erase(&context.engine, tenant, &self.subject, mode, caller.by()).await?;
        // Wait for the cancelled executions to end, for as long as that makes progress.
        while mode != ErasureMode::Wait && !erasure.erased {
            let waited_for = erasure.waiting_for.clone();
            for id in &waited_for {
                wait_for_chain(context, id, None, Some(CLEANUP_WAIT), Until::Parked).await?;
            }
            erasure = match loom_admin::erasure(&context.engine, tenant, &self.subject, caller.by()).await? {
                // The erasure finished during the wait, and the subject has since been created again.
                Erasure { asked: false, .. } => Erasure { erased: true, waiting_for: Vec::new(), ..erasure },
                latest => latest,
            };
            if erasure.waiting_for == waited_for {
                break;
            }
        }
        Ok(erasure)
    }
}
