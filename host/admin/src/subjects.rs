//! Looking up a subject and its data. A subject is the person or party whose data an execution holds.

use std::sync::Arc;

use loom_engine::{
    Engine, Error, Result,
    storage::{open_text, subject_tag},
};
use loom_journal::Json;
use loom_store::{Filter, MailNo, Message, Row, Subject};

/// The most rows that one read asks the store for.
const PAGE: usize = 1000;

/// The unread messages of a chain. Each item is a topic and a message's payload.
pub type UnreadMessages = Vec<(String, Json)>;

/// The store's records of the subject `name`, with the erased records last. The list is never empty.
///
/// A subject that starts an execution after its erasure gets a new record, with a new id and a new key.
async fn subject_records(engine: &Engine, tenant: Option<&str>, name: &str) -> Result<Vec<Subject>> {
    let records = engine.store().subjects(Some(&subject_tag(tenant, name))).await?;
    if records.is_empty() {
        return Err(Error::NotFound(
            "no execution has had that subject; check its spelling and its tenant".into(),
        ));
    }
    Ok(records)
}

/// The record of the subject `name` that has not been erased. If every record has been erased, returns one of them.
pub(crate) async fn current_subject(engine: &Engine, tenant: Option<&str>, name: &str) -> Result<Subject> {
    Ok(subject_records(engine, tenant, name).await?.remove(0))
}

/// Every id that the subject `name` has had, with the erased ids last. A [`Filter`] finds its executions by these.
pub async fn subject_ids(engine: &Engine, tenant: Option<&str>, name: &str) -> Result<Vec<Arc<str>>> {
    Ok(subject_records(engine, tenant, name).await?.into_iter().map(|subject| subject.id).collect())
}

/// The rows of all the executions of `subject`. They are read in pages, and so not at a single instant.
pub(crate) async fn executions_of(engine: &Engine, subject: &Subject) -> Result<Vec<Row>> {
    let mut filter = Filter { subjects: vec![subject.id.clone()], limit: PAGE, ..Filter::default() };
    let mut rows = Vec::new();
    loop {
        let page = engine.store().list(&filter).await?;
        let Some(last) = page.last() else { return Ok(rows) };
        filter.before = Some((last.started_at, last.id.clone()));
        rows.extend(page);
    }
}

/// The unread messages of the chain whose first execution is `row`, grouped by topic.
pub async fn inbox(engine: &Engine, row: &Row) -> Result<UnreadMessages> {
    let mut inbox = Vec::new();
    for topic in engine.store().read_mailbox(&row.id, MailNo(0), MailNo(0)).await?.topics {
        for payload in unread_payloads(engine, row, &topic).await? {
            inbox.push((topic.clone(), payload));
        }
    }
    Ok(inbox)
}

async fn unread_payloads(engine: &Engine, row: &Row, topic: &str) -> Result<Vec<Json>> {
    let key = engine.keys().key_of(row).await?;
    let damaged = || Error::Conflict(format!("a message of the topic `{topic}` for {} is damaged", row.id));
    let mut payloads = Vec::new();
    let mut after = MailNo(0);
    loop {
        let page = engine.store().messages(&row.id, topic, after).await?;
        let Some(last) = page.last() else { return Ok(payloads) };
        after = last.no;
        for Message { payload, .. } in page {
            let text = open_text(key.as_deref(), payload).ok_or_else(damaged)?;
            payloads.push(Json::parse(&text).map_err(|_| damaged())?);
        }
    }
}
