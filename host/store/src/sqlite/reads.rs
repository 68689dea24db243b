//! Queries.

use loom_journal::{
    Digest, ExecutionId, Fingerprint, FrameNo, Link, Proof, Record, Sequence, Status, Usage, payload::Reason,
};
use rusqlite::{Connection, OptionalExtension, Params, Row as SqlRow, params};

use crate::*;

/// A page ends with the row that takes it past this.
const PAGE_BYTES: usize = 4 << 20;

pub(super) const ROW: &str =
    "id, flow, status, waiting_on, wake_at, tip, started_at, updated_at, module, reason, code, step,
    compacted, forked_from, forked_at, imported, legal_hold, link, subject, family_key, shredded, kept_types";
const QUESTION: &str =
    "frame, kind, questions.id, name, deadline, schema, digest, alias, questions.step, questions.code";

/// The latest execution of a chain.
pub(super) struct Head {
    pub(super) id: ExecutionId,
    pub(super) key: i64,
    pub(super) chain: i64,
    pub(super) status: Status,
    pub(super) mail: MailNo,
    pub(super) is_imported: bool,
}

pub(super) fn one<T>(
    db: &Connection,
    sql: &str,
    params: impl Params,
    read: impl FnOnce(&SqlRow<'_>) -> rusqlite::Result<T>,
) -> Result<Option<T>> {
    Ok(db.prepare_cached(sql)?.query_row(params, read).optional()?)
}

pub(super) fn all<T>(
    db: &Connection,
    sql: &str,
    params: impl Params,
    read: impl FnMut(&SqlRow<'_>) -> rusqlite::Result<T>,
) -> Result<Vec<T>> {
    page(db, sql, params, read, |_| 0)
}

fn page<T>(
    db: &Connection,
    sql: &str,
    params: impl Params,
    read: impl FnMut(&SqlRow<'_>) -> rusqlite::Result<T>,
    size: impl Fn(&T) -> usize,
) -> Result<Vec<T>> {
    let (mut items, mut bytes) = (Vec::new(), 0);
    for item in db.prepare_cached(sql)?.query_map(params, read)? {
        let item = item?;
        bytes += size(&item);
        items.push(item);
        if bytes > PAGE_BYTES {
            break;
        }
    }
    Ok(items)
}

fn status(row: &SqlRow<'_>, column: usize) -> rusqlite::Result<Status> {
    let name = row.get_ref(column)?.as_str()?;
    Status::named(name).ok_or_else(|| rusqlite::types::FromSqlError::InvalidType.into())
}

pub(super) fn row(row: &SqlRow<'_>) -> rusqlite::Result<Row> {
    Ok(Row {
        id: ExecutionId(row.get(0)?),
        flow: row.get(1)?,
        module: Fingerprint(row.get(8)?),
        listing: Listing {
            status: status(row, 2)?,
            waiting_on: row.get(3)?,
            wake_at: row.get(4)?,
            reason: row.get_ref(9)?.as_str_or_null()?.and_then(Reason::named),
            code: row.get(10)?,
            step: row.get(11)?,
        },
        tip: Sequence(row.get(5)?),
        started_at: row.get(6)?,
        updated_at: row.get(7)?,
        compacted: Sequence(row.get(12)?),
        forked_from: row
            .get::<_, Option<_>>(13)?
            .map(ExecutionId)
            .zip(row.get::<_, Option<_>>(14)?.map(Sequence)),
        is_imported: row.get(15)?,
        hold: row.get(16)?,
        link: Link(row.get(17).unwrap_or_default()),
        seal: row.get::<_, Option<_>>(18)?.zip(row.get(19)?).map(|(subject, key)| Seal { subject, key }),
        is_shredded: row.get(20)?,
        kept_types: row.get_ref(21)?.as_str_or_null()?.unwrap_or_default().lines().map(Into::into).collect(),
    })
}

pub(super) fn find(db: &Connection, id: &ExecutionId) -> Result<Option<Row>> {
    one(db, &format!("SELECT {ROW} FROM executions WHERE id = ?1"), [&id.0], row)
}

pub(super) fn head(db: &Connection, id: &ExecutionId) -> Result<Option<Head>> {
    let sql =
        "SELECT head.id, head.key, head.chain, head.status, head.mail, head.imported FROM executions named
        JOIN executions first ON first.key = named.chain
        JOIN executions head ON head.key = coalesce(first.head, first.key) WHERE named.id = ?1";
    one(db, sql, [&id.0], |row| {
        let (id, mail) = (ExecutionId(row.get(0)?), MailNo(row.get(4)?));
        Ok(Head {
            id,
            key: row.get(1)?,
            chain: row.get(2)?,
            status: status(row, 3)?,
            mail,
            is_imported: row.get(5)?,
        })
    })
}

pub(super) fn events(db: &Connection, id: &ExecutionId, from: Sequence, limit: usize) -> Result<Vec<Record>> {
    let sql = "SELECT event.key & 0xffffffff, timestamp, type, metadata, payload, proof FROM executions owner
        JOIN events event ON event.key >= (owner.key << 32) + ?2 AND event.key < (owner.key + 1) << 32
        WHERE owner.id = ?1 ORDER BY event.key LIMIT ?3";
    let record = |row: &SqlRow<'_>| {
        Ok(Record {
            sequence: Sequence(row.get(0)?),
            timestamp: row.get(1)?,
            event_type: row.get::<_, String>(2)?.into(),
            metadata: row.get(3)?,
            payload: row.get(4)?,
            proof: Proof(row.get(5)?),
        })
    };
    page(db, sql, params![id.0, from.0, limit], record, |record| record.payload.len())
}

pub(super) fn mail(db: &Connection, id: &ExecutionId, notices: MailNo, messages: MailNo) -> Result<Mail> {
    let Some(head) = head(db, id)? else { return Ok(Mail::default()) };
    let notice =
        |row: &SqlRow<'_>| Ok(Notice { no: MailNo(row.get(0)?), at: row.get(1)?, body: row.get(2)? });
    let notices_sql = "SELECT no, at, body FROM mail INDEXED BY mail_by_topic
        WHERE chain = ?1 AND topic IS NULL AND no > ?2 ORDER BY no";
    // The unary plus keeps the planner off the topic index, where it would walk the whole backlog.
    let topics_sql = "SELECT DISTINCT +topic FROM mail WHERE chain = ?1 AND no > ?2 AND +topic IS NOT NULL";
    Ok(Mail {
        latest: head.mail,
        notices: all(db, notices_sql, params![head.chain, notices.0], notice)?,
        topics: all(db, topics_sql, params![head.chain, messages.0], |row| row.get(0))?,
    })
}

pub(super) fn messages(
    db: &Connection,
    id: &ExecutionId,
    topic: &str,
    after: MailNo,
) -> Result<Vec<Message>> {
    let sql = "SELECT no, at, id, body FROM mail INDEXED BY mail_by_topic
        WHERE chain = (SELECT chain FROM executions WHERE id = ?1) AND topic = ?2 AND no > ?3
        ORDER BY no LIMIT 32";
    let message = |row: &SqlRow<'_>| {
        Ok(Message { no: MailNo(row.get(0)?), at: row.get(1)?, id: row.get(2)?, payload: row.get(3)? })
    };
    page(db, sql, params![id.0, topic, after.0], message, |message| message.payload.len())
}

pub(super) fn question(
    db: &Connection,
    id: &ExecutionId,
    kind: Asks,
    name: &str,
) -> Result<Option<Question>> {
    let sql = format!(
        "SELECT {QUESTION} FROM questions
         WHERE execution = (SELECT key FROM executions WHERE id = ?1) AND kind = ?2
         AND ?3 IN (id, name) AND reply IS NULL ORDER BY id <> ?3, frame LIMIT 1"
    );
    one(db, &sql, params![id.0, kind as u8, name], read_question)
}

pub(super) fn correlated(
    db: &Connection,
    tenant: &str,
    key: &str,
    limit: usize,
) -> Result<Vec<(ExecutionId, Question)>> {
    let sql = format!(
        "SELECT {QUESTION}, executions.id FROM questions CROSS JOIN executions ON key = execution
         WHERE alias = ?1 AND tenant = ?2 AND reply IS NULL LIMIT ?3"
    );
    all(db, &sql, params![key, tenant, limit], |row| Ok((ExecutionId(row.get(10)?), read_question(row)?)))
}

pub(super) fn answered(db: &Connection, once: Digest) -> Result<Option<ExecutionId>> {
    let sql = "SELECT id FROM answer_ids CROSS JOIN executions ON key = execution WHERE once = ?1";
    one(db, sql, [once.to_string()], |row| row.get(0).map(ExecutionId))
}

fn read_question(row: &SqlRow<'_>) -> rusqlite::Result<Question> {
    Ok(Question {
        frame: FrameNo(row.get(0)?),
        kind: if row.get::<_, u8>(1)? == Asks::Answer as u8 { Asks::Answer } else { Asks::Verdict },
        id: row.get(2)?,
        name: row.get(3)?,
        deadline: row.get(4)?,
        schema: row.get(5)?,
        digest: Digest(u128::from_str_radix(row.get_ref(6)?.as_str()?, 16).unwrap_or_default()),
        correlation_key: row.get(7)?,
        cause: row.get::<_, Option<_>>(8)?.zip(row.get(9)?),
    })
}

pub(super) fn deployment(db: &Connection, versions: [u64; 2]) -> Result<Option<Deployment>> {
    let sql = "SELECT version, catalog FROM deployments WHERE version BETWEEN ?1 AND ?2
        ORDER BY version DESC LIMIT 1";
    let versions = versions.map(|version| version.min(i64::MAX as u64));
    one(db, sql, versions, |row| Ok(Deployment { version: row.get(0)?, catalog: row.get(1)? }))
}

pub(super) fn keys(db: &Connection, prefix: &str) -> Result<Vec<(String, Keyed)>> {
    let sql = "SELECT key, revision, value FROM keyed
        WHERE key >= ?1 AND key < ?1 || char(0x10ffff) AND value IS NOT NULL ORDER BY key";
    all(db, sql, [prefix], |row| Ok((row.get(0)?, Keyed { revision: row.get(1)?, value: row.get(2)? })))
}

pub(super) fn spent(db: &Connection, account: &str) -> Result<Usage> {
    let sql = "SELECT ms, bytes, tokens, cost FROM accounts WHERE name = ?1";
    let amounts = one(db, sql, [account], |row| Ok([row.get(0)?, row.get(1)?, row.get(2)?, row.get(3)?]))?;
    Ok(Usage::from_amounts(amounts.unwrap_or_default()))
}

pub(super) fn keyed(db: &Connection, key: &str) -> Result<Keyed> {
    let sql = "SELECT revision, value FROM keyed WHERE key = ?1";
    Ok(one(db, sql, [key], |row| Ok(Keyed { revision: row.get(0)?, value: row.get(1)? }))?
        .unwrap_or_default())
}
