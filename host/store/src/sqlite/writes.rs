//! Changes. Each runs inside the writer's transaction, and checks before it writes.

use loom_journal::{ExecutionId, Millis, Record, Sequence, Status};
use rusqlite::{Connection, Params, params};

use super::{
    chunks,
    nodes::Nodes,
    reads::{ROW, find, head, keyed, one, row, spent},
    subjects::is_open,
};
use crate::*;

/// What an append needs of its execution's row.
pub(super) struct Owned {
    key: i64,
    chain: i64,
    owner: Option<NodeId>,
    tip: Sequence,
    mail: MailNo,
}

pub(super) fn run(db: &Connection, sql: &str, params: impl Params) -> Result<usize> {
    Ok(db.prepare_cached(sql)?.execute(params)?)
}

/// Like [`create`], for a chain that no execution has begun.
pub(super) fn start(db: &Connection, new: &NewExecution, owner: Option<NodeId>) -> Result<Option<i64>> {
    let is_open = is_open(db, new.seal.as_ref().map(|seal| &*seal.subject))?;
    if is_open { create(db, new, owner, None) } else { Ok(None) }
}

/// The new row's key, or `None` if the id is taken.
fn create(
    db: &Connection,
    new: &NewExecution,
    owner: Option<NodeId>,
    predecessor: Option<&Owned>,
) -> Result<Option<i64>> {
    let sql = "INSERT OR IGNORE INTO executions
        (key, id, flow, chain, status, wake_at, tip, started_at, updated_at, owner, fence, mail, mail_seen,
         tenant, module, root, link, subject, family_key)
        SELECT key, ?1, ?2, coalesce(?3, key), ?4, 0, 0, ?5, ?5, ?6, ?7, ?8, 0, ?9, ?10, ?11, ?12, ?13, ?14
        FROM (SELECT coalesce(max(key), 0) + 1 AS key FROM executions)";
    let params = params![
        new.id.0,
        new.flow,
        predecessor.map(|row| row.chain),
        Status::Pending.name(),
        new.first.timestamp,
        owner.map(|node| node.0),
        Fence::FIRST.0,
        predecessor.map_or(0, |row| row.mail.0),
        new.id.tenant().unwrap_or_default(),
        new.module.0,
        new.id.root().0,
        new.first.proof.link().0,
        new.seal.as_ref().map(|seal| &seal.subject),
        new.seal.as_ref().map(|seal| &seal.key),
    ];
    if run(db, sql, params)? == 0 {
        return Ok(None);
    }
    let key = db.last_insert_rowid();
    insert_events(db, key, std::slice::from_ref(&new.first))?;
    chunks::add(db, key, &new.chunks)?;
    Ok(Some(key))
}

pub(super) fn insert_events(db: &Connection, key: i64, records: &[Record]) -> Result<()> {
    let mut insert = db.prepare_cached("INSERT INTO events VALUES ((?1 << 32) + ?2, ?3, ?4, ?5, ?6, ?7)")?;
    for Record { sequence, timestamp, event_type, metadata, payload, proof } in records {
        insert.execute(params![key, sequence.0, timestamp, event_type, metadata, payload, proof.0])?;
    }
    Ok(())
}

pub(super) fn claim(
    db: &Connection,
    nodes: &Nodes,
    id: &ExecutionId,
    node: NodeId,
    now: Millis,
) -> Result<Option<Claim>> {
    let sql = format!("SELECT {ROW}, owner, fence, mail FROM executions WHERE id = ?1 AND wake_at <= ?2");
    let found = one(db, &sql, params![id.0, now], |it| {
        let other = it.get::<_, Option<i64>>("owner")?.map(NodeId).filter(|owner| *owner != node);
        let (fence, mail) = (Fence(it.get::<_, u64>("fence")? + 1), MailNo(it.get("mail")?));
        Ok((other, Claim { fence, row: row(it)?, mail, interrupted: other.is_some() }))
    })?;
    let Some((other, claim)) = found else { return Ok(None) };
    if other.map_or(Ok(false), |owner| nodes.is_alive(owner))? {
        return Ok(None);
    }
    run(
        db,
        "UPDATE executions SET owner = ?2, fence = ?3 WHERE id = ?1",
        params![id.0, node.0, claim.fence.0],
    )?;
    Ok(Some(claim))
}

pub(super) fn append(db: &Connection, commit: &Commit) -> Result<Appended> {
    let sql = "SELECT key, chain, owner, tip, mail FROM executions WHERE id = ?1 AND fence = ?2";
    let row = one(db, sql, params![commit.id.0, commit.fence.0], |row| {
        let (owner, tip) = (row.get::<_, Option<i64>>(2)?.map(NodeId), Sequence(row.get(3)?));
        Ok(Owned { key: row.get(0)?, chain: row.get(1)?, owner, tip, mail: MailNo(row.get(4)?) })
    })?;
    let Some(row) = row else { return Ok(Appended::Fenced) };
    let last = commit.events.last();
    let tip = last.map_or(commit.after, |record| record.sequence);
    if row.tip == commit.after && row.owner.is_some() {
        if !commit.condition.as_ref().map_or(Ok(true), |condition| holds(db, condition))? {
            return Ok(Appended::Unmet);
        }
        insert_events(db, row.key, &commit.events)?;
        chunks::add(db, row.key, &commit.chunks)?;
        for change in &commit.changes {
            apply(db, &row, change)?;
        }
        // Apart from the listing, so that a step does not touch the index of due executions.
        let sql = "UPDATE executions SET tip = ?2, updated_at = coalesce(?3, updated_at), mail_seen = ?4,
            owner = iif(?5, NULL, owner), link = coalesce(?6, link) WHERE key = ?1";
        let (time, link) = last.map(|record| (record.timestamp, record.proof.link().0)).unzip();
        run(db, sql, params![row.key, tip.0, time, commit.mail_seen.0, commit.release, link])?;
        if let Some(Listing { status, waiting_on, wake_at, reason, code, step }) = &commit.listing {
            let is_superseded =
                |version| one(db, "SELECT 1 FROM deployments WHERE version > ?1", [version], |_| Ok(()));
            let has_missed_news = (row.mail > commit.mail_seen && *status != Status::Continued)
                || commit.held_by.map_or(Ok(None), is_superseded)?.is_some();
            let (wake_at, held) = (has_missed_news.then_some(READY).or(*wake_at), commit.held_by.map(|_| 1));
            let sql = "UPDATE executions SET status = ?2, waiting_on = ?3, wake_at = ?4, held = ?5,
                reason = ?6, code = ?7, step = ?8 WHERE key = ?1";
            let reason = reason.map(|it| it.name());
            run(db, sql, params![row.key, status.name(), waiting_on, wake_at, held, reason, code, step])?;
        }
    } else if row.tip != tip {
        // Otherwise this very commit was written before, and its acknowledgement lost.
        return Ok(Appended::Fenced);
    }
    let mut posted_to = Vec::new();
    for change in &commit.changes {
        if let Change::Post(post) = change {
            posted_to.extend(head(db, &post.to)?.map(|head| head.id));
        }
    }
    Ok(Appended::Written(Receipt { mail: row.mail, posted_to }))
}

fn holds(db: &Connection, condition: &Condition) -> Result<bool> {
    Ok(match condition {
        Condition::Revision(key, revision) => keyed(db, key)?.revision == *revision,
        Condition::Unended(id) => {
            head(db, id)?.is_some_and(|head| !head.status.is_terminal() && !head.is_imported)
        }
    })
}

fn apply(db: &Connection, row: &Owned, change: &Change) -> Result<()> {
    match change {
        Change::Ask(question) => ask(db, row.key, question)?,
        Change::Close(frame) => {
            run(db, "DELETE FROM questions WHERE execution = ?1 AND frame = ?2", params![row.key, frame.0])?;
        }
        Change::Consume(no) => {
            run(db, "DELETE FROM mail WHERE chain = ?1 AND no = ?2", params![row.chain, no.0])?;
        }
        Change::Spend(account, more) => {
            let mut total = spent(db, account)?;
            total += *more;
            let [ms, bytes, tokens, cost] = total.amounts();
            let sql = "INSERT OR REPLACE INTO accounts VALUES (?1, ?2, ?3, ?4, ?5)";
            run(db, sql, params![account, ms, bytes, tokens, cost])?;
        }
        Change::Put(key, keyed) => put(db, key, keyed)?,
        Change::Pin(module) => {
            run(db, "UPDATE executions SET module = ?2 WHERE key = ?1", params![row.key, module.0])?;
        }
        Change::Post(mail) => drop(post(db, mail)?),
        Change::Spawn(child) => drop(create(db, child, row.owner, None)?),
        Change::Continue(successor) => {
            let head = create(db, successor, row.owner, Some(row))?;
            run(db, "UPDATE executions SET head = ?2 WHERE key = ?1", params![row.chain, head])?;
        }
    }
    Ok(())
}

pub(super) fn ask(db: &Connection, key: i64, question: &Question) -> Result<()> {
    let Question { frame, kind, id, name, deadline, schema, digest, correlation_key: alias, cause } =
        question;
    let sql = "INSERT OR REPLACE INTO questions
        SELECT key, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9, ?10, ?11, NULL, started_at FROM executions WHERE key = ?1";
    let (kind, digest, (step, code)) = (*kind as u8, digest.to_string(), cause.clone().unzip());
    run(db, sql, params![key, frame.0, kind, id, name, deadline, schema, digest, alias, step, code]).map(drop)
}

fn put(db: &Connection, key: &str, Keyed { revision, value }: &Keyed) -> Result<()> {
    run(db, "INSERT OR REPLACE INTO keyed VALUES (?1, ?2, ?3)", params![key, revision, value]).map(drop)
}

pub(super) fn swap(db: &Connection, key: &str, new: &Keyed) -> Result<bool> {
    let old = keyed(db, key)?;
    if old.revision + 1 == new.revision { put(db, key, new).map(|()| true) } else { Ok(old == *new) }
}

/// Like [`post`], for mail that no execution has sent.
pub(super) fn post_from_outside(db: &Connection, mail: &Post) -> Result<Posted> {
    if let PostKind::Revival = mail.kind
        && let Some(head) = head(db, &mail.to)?.filter(|head| head.status.is_terminal())
        && let Some(Row { seal: Some(seal), .. }) = find(db, &head.id)?
        && !is_open(db, Some(&seal.subject))?
    {
        return Ok(Posted::Ended(head.status));
    }
    post(db, mail)
}

fn post(db: &Connection, post: &Post) -> Result<Posted> {
    let Some(head) = head(db, &post.to)? else { return Ok(Posted::Missing) };
    let ended = head.status.is_terminal().then_some(Posted::Ended(head.status));
    let mut message = None;
    match (&post.kind, ended) {
        _ if head.is_imported => return Ok(Posted::Ended(head.status)),
        (PostKind::Message { id, topic }, ended) => {
            let sql = "SELECT 1 FROM message_ids WHERE chain = ?1 AND id = ?2";
            if one(db, sql, params![head.chain, id], |_| Ok(()))?.is_some() {
                return Ok(Posted::Duplicate(head.id));
            } else if let Some(ended) = ended {
                return Ok(ended);
            }
            run(db, "INSERT INTO message_ids VALUES (?1, ?2)", params![head.chain, id])?;
            message = Some((topic, id));
        }
        (PostKind::Reply { id, frame, once }, _) => {
            let sql = "SELECT reply FROM questions
                WHERE execution = ?1 AND frame = ?2 AND (deadline IS NULL OR deadline > ?3)";
            let reply =
                one(db, sql, params![head.key, frame.0, post.at], |row| row.get::<_, Option<String>>(0))?;
            match reply.filter(|_| head.id == post.to) {
                Some(None) => {}
                Some(Some(earlier)) if earlier == *id => return Ok(Posted::Duplicate(head.id)),
                _ => return Ok(Posted::Closed),
            }
            let sql = "INSERT OR IGNORE INTO answer_ids VALUES (?1, ?2)";
            if once.map_or(Ok(1), |once| run(db, sql, params![once.to_string(), head.key]))? == 0 {
                return Ok(Posted::Closed);
            }
            let sql = "UPDATE questions SET reply = ?3 WHERE execution = ?1 AND frame = ?2";
            run(db, sql, params![head.key, frame.0, id])?;
        }
        (PostKind::Notice, Some(ended)) => return Ok(ended),
        (PostKind::Notice | PostKind::Revival, _) => {}
    }
    let (no, (topic, id)) = (head.mail.0 + 1, message.unzip());
    let sql = "INSERT INTO mail VALUES (?1, ?2, ?3, ?4, ?5, ?6)";
    run(db, sql, params![head.chain, no, topic, id, post.at, post.body])?;
    run(db, "UPDATE executions SET mail = ?2, wake_at = 0 WHERE key = ?1", params![head.key, no])?;
    Ok(Posted::Accepted(head.id))
}

pub(super) fn deploy(db: &Connection, Deployment { version, catalog }: &Deployment) -> Result<bool> {
    run(db, "UPDATE executions SET wake_at = 0 WHERE held IS NOT NULL", [])?;
    Ok(run(db, "INSERT OR IGNORE INTO deployments VALUES (?1, ?2)", params![version, catalog])? == 1)
}
