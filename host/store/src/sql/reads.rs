//! Queries.

use loom_journal::{Digest, ExecutionId, Proof, Record, Sequence, Status, Usage};

use super::{
    Cells, Db, end_of, params,
    rows::{ROW, row},
};
use crate::*;

const QUESTION: &str =
    "frame, kind, questions.id, name, deadline, schema, digest, alias, questions.step, questions.code";
/// The key of the execution whose id is `?1`.
pub(super) const KEY: &str = "(SELECT key FROM executions WHERE id = ?1)";
const HEAD: &str =
    "(SELECT coalesce(head, key) FROM executions WHERE key = (SELECT chain FROM executions WHERE id = ?1))";

/// The latest execution of a chain.
pub(super) struct Head {
    pub(super) id: ExecutionId,
    pub(super) key: i64,
    pub(super) chain: i64,
    pub(super) status: Status,
    pub(super) mail: MailNo,
    pub(super) is_imported: bool,
    pub(super) subject: Option<String>,
}

pub(super) fn find(db: &dyn Db, id: &ExecutionId) -> Result<Option<Row>> {
    db.one(&format!("SELECT {ROW} FROM executions WHERE id = ?1"), params![id], row)
}

pub(super) fn find_head(db: &dyn Db, id: &ExecutionId) -> Result<Option<Row>> {
    db.one(&format!("SELECT {ROW} FROM executions WHERE key = {HEAD}"), params![id], row)
}

pub(super) fn head(db: &dyn Db, id: &ExecutionId) -> Result<Option<Head>> {
    let sql =
        format!("SELECT id, key, chain, status, mail, imported, subject FROM executions WHERE key = {HEAD}");
    db.one(&sql, params![id], |row| {
        Ok(Head {
            id: row.get(0)?,
            key: row.get(1)?,
            chain: row.get(2)?,
            status: row.get(3)?,
            mail: row.get(4)?,
            is_imported: row.get(5)?,
            subject: row.get(6)?,
        })
    })
}

/// A query for `columns` of the first `limit` of `rows` in the order of `key`. PostgreSQL would send them
/// all, however few are read, so there the query ends the page, by the lengths of `body`.
fn paged(columns: &str, rows: &str, key: &str, body: &str, limit: &str) -> String {
    format!(
        "SELECT {columns} {rows} /*pg AND {key} <= (
            SELECT max({key}) FROM (
                SELECT {key}, sum(size) OVER (ORDER BY {key}) - size AS before
                FROM (SELECT {key}, octet_length({body}) AS size {rows} ORDER BY {key} LIMIT {limit}) AS next
            ) AS summed WHERE before <= {PAGE_BYTES}
        ) */ ORDER BY {key} LIMIT {limit}"
    )
}

pub(super) fn events(db: &dyn Db, id: &ExecutionId, from: Sequence, limit: usize) -> Result<Vec<Record>> {
    let rows = format!("FROM events WHERE key >= ({KEY} << 32) + ?2 AND key < (({KEY} + 1) << 32)");
    let sql =
        paged("key & 4294967295, timestamp, type, metadata, payload, proof", &rows, "key", "payload", "?3");
    // A cell that no writer could have left makes a damaged event, and not a fault to try again.
    let record = |row: &dyn Cells| {
        Ok(Record {
            sequence: row.get(0)?,
            timestamp: row.get(1).unwrap_or_default(),
            event_type: row.get::<String>(2).unwrap_or_default().into(),
            metadata: row.get(3).unwrap_or_default(),
            payload: row.get(4).unwrap_or_default(),
            proof: Proof(row.get(5)?),
        })
    };
    db.page(&sql, params![id, from, limit], record, |record| record.payload.len())
}

pub(super) fn mail(db: &dyn Db, id: &ExecutionId, notices: MailNo, messages: MailNo) -> Result<Mail> {
    let Some(head) = head(db, id)? else {
        // An owner that took this for an empty mailbox would find its execution due for ever.
        return match find(db, id)? {
            Some(_) => Err(Fault::permanent("a row's `chain` or `head` is damaged")),
            None => Ok(Mail::default()),
        };
    };
    let notice = |row: &dyn Cells| {
        Ok(Notice { no: row.get(0)?, at: row.get(1)?, body: row.document(2)?.unwrap_or_default() })
    };
    let notices_sql = "SELECT no, at, body FROM mail INDEXED BY mail_by_topic
        WHERE chain = ?1 AND topic IS NULL AND no > ?2 ORDER BY no";
    // The concatenation keeps a planner off the topic index, where it would walk the whole backlog.
    let topics_sql =
        "SELECT DISTINCT topic || '' FROM mail WHERE chain = ?1 AND no > ?2 AND topic || '' IS NOT NULL";
    Ok(Mail {
        latest: head.mail,
        notices: db.all(notices_sql, params![head.chain, notices], notice)?,
        topics: db.all(topics_sql, params![head.chain, messages], |row| row.get(0))?,
    })
}

pub(super) fn messages(db: &dyn Db, id: &ExecutionId, topic: &str, after: MailNo) -> Result<Vec<Message>> {
    let rows = "FROM mail INDEXED BY mail_by_topic
        WHERE chain = (SELECT chain FROM executions WHERE id = ?1) AND topic = ?2 AND no > ?3";
    let sql = paged("no, at, id, body", rows, "no", "body", "32");
    let message = |row: &dyn Cells| {
        Ok(Message { no: row.get(0)?, at: row.get(1)?, id: row.get(2)?, payload: row.get(3)? })
    };
    db.page(&sql, params![id, topic, after], message, |message| message.payload.len())
}

pub(super) fn question(db: &dyn Db, id: &ExecutionId, kind: Asks, name: &str) -> Result<Option<Question>> {
    let sql = format!(
        "SELECT {QUESTION} FROM questions WHERE execution = {KEY} AND kind = ?2
         AND ?3 IN (id, name) AND reply IS NULL ORDER BY id <> ?3, frame LIMIT 1"
    );
    db.one(&sql, params![id, kind as u8, name], read_question)
}

pub(super) fn correlated(
    db: &dyn Db,
    tenant: &str,
    key: &str,
    limit: usize,
) -> Result<Vec<(ExecutionId, Question)>> {
    let sql = format!(
        "SELECT {QUESTION}, executions.id FROM questions CROSS JOIN executions
         WHERE key = execution AND alias = ?1 AND tenant = ?2 AND reply IS NULL LIMIT ?3"
    );
    db.all(&sql, params![key, tenant, limit], |row| Ok((row.get(10)?, read_question(row)?)))
}

pub(super) fn answered(db: &dyn Db, once: Digest) -> Result<Option<ExecutionId>> {
    let sql = "SELECT id FROM executions WHERE key = (SELECT execution FROM answer_ids WHERE once = ?1)";
    db.one(sql, params![once.to_string()], |row| row.get(0))
}

fn read_question(row: &dyn Cells) -> Result<Question> {
    Ok(Question {
        frame: row.get(0)?,
        kind: if row.get::<i64>(1)? == Asks::Answer as i64 { Asks::Answer } else { Asks::Verdict },
        id: row.get(2)?,
        name: row.get(3)?,
        deadline: row.get(4)?,
        schema: row.get(5)?,
        digest: Digest(u128::from_str_radix(&row.get::<String>(6)?, 16).unwrap_or_default()),
        correlation_key: row.get(7)?,
        cause: row.get::<Option<_>>(8)?.zip(row.get(9)?),
    })
}

pub(super) fn deployment(db: &dyn Db, (from, to): (u64, u64)) -> Result<Option<Deployment>> {
    let sql = "SELECT version, catalog FROM deployments WHERE version BETWEEN ?1 AND ?2 ORDER BY version DESC LIMIT 1";
    db.one(sql, params![from, to], |row| {
        Ok(Deployment { version: row.get(0)?, catalog: row.document(1)?.unwrap_or_default() })
    })
}

pub(super) fn keys(db: &dyn Db, prefix: &str) -> Result<Vec<(String, Keyed)>> {
    let sql = "SELECT key, revision, value FROM keyed WHERE key >= ?1 AND key < ?2 AND value IS NOT NULL ORDER BY key";
    let entry = |row: &dyn Cells| Ok((row.get(0)?, Keyed { revision: row.get(1)?, value: row.document(2)? }));
    db.all_sound(sql, params![prefix, end_of(prefix)], entry)
}

pub(super) fn spent(db: &dyn Db, account: &str) -> Result<Usage> {
    let sql = "SELECT ms, bytes, tokens, cost FROM accounts WHERE name = ?1";
    let amounts =
        db.one(sql, params![account], |row| Ok([row.get(0)?, row.get(1)?, row.get(2)?, row.get(3)?]))?;
    Ok(Usage::from_amounts(amounts.unwrap_or_default()))
}

pub(super) fn keyed(db: &dyn Db, key: &str) -> Result<Keyed> {
    let sql = "SELECT revision, value FROM keyed WHERE key = ?1";
    Ok(db
        .one(sql, params![key], |row| Ok(Keyed { revision: row.get(0)?, value: row.document(1)? }))?
        .unwrap_or_default())
}
