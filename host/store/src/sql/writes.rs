//! Changes. Each checks before it writes, and says which locks make that safe.

use std::sync::Arc;

use loom_journal::{ExecutionId, Millis, Record, Sequence, Status};

use super::{
    Cells, Db, Lock,
    births::create,
    chunks, early, listed,
    nodes::Nodes,
    notes, params,
    reads::{head, keyed, spent},
    rows::{AFTER_ROW, ROW, row},
    subjects::is_open,
};
use crate::*;

/// What an append needs of its execution's row.
pub(super) struct Owned {
    key: i64,
    pub(super) chain: i64,
    owner: Option<NodeId>,
    tip: Sequence,
    pub(super) mail: MailNo,
    fence: Fence,
    link: Vec<u8>,
    /// Whether it was made just now, as the commit would leave it.
    is_final: bool,
}

/// A write of which a group, if no two name the same [`Lock`], takes hardly more statements than one.
pub(crate) trait Together: Clone + Send + 'static {
    type Output: Send + 'static;

    fn locks(&self) -> Vec<Lock>;

    fn write(db: &dyn Db, all: &[Self]) -> Result<Vec<Self::Output>>;
}

impl Together for Arc<Commit> {
    type Output = Appended;

    fn write(db: &dyn Db, all: &[Self]) -> Result<Vec<Appended>> {
        let sql = "SELECT key, chain, owner, tip, mail, fence, link FROM executions WHERE id = ?1 /*pg FOR UPDATE */";
        let owned = |row: &dyn Cells| {
            let (key, chain, owner, tip) = (row.get(0)?, row.get(1)?, row.get(2)?, row.get(3)?);
            Ok(Owned {
                key,
                chain,
                owner,
                tip,
                mail: row.get(4)?,
                fence: Fence(row.get(5)?),
                link: row.get(6)?,
                is_final: false,
            })
        };
        let mut rows = db.one_of_each(sql, &Vec::from_iter(all.iter().map(|commit| &*commit.id.0)), owned)?;
        // First, so that a row's insertion is gathered before its update.
        for (commit, row) in all.iter().zip(&mut rows).filter(|(_, row)| row.is_none()) {
            *row = commit.give_birth(db)?;
        }
        all.iter().zip(rows).map(|(commit, row)| append(db, commit, row)).collect()
    }

    fn locks(&self) -> Vec<Lock> {
        let named = |kind, name: &String| Some(Lock::Named(kind, name.as_str().into()));
        let condition = self.condition.as_ref().and_then(|condition| match condition {
            Condition::Revision(key, _) => named("key", key),
            Condition::Unended(id) => Some(Lock::family(id)),
        });
        let changes = self.changes.iter().map(|change| match change {
            Change::Spend(account, _) => named("account", account),
            Change::Put(key, _) => named("key", key),
            Change::Remember(Note { scope, .. }) | Change::Forget(scope) => named("scope", scope),
            Change::Post(post) => Some(Lock::family(&post.to)),
            Change::Spawn(new) | Change::Continue(new) => new.chunks.first().map(|_| Lock::table("chunks")),
            Change::Ask(_) | Change::Close(_) | Change::Consume(_) | Change::Pin(_) => None,
        });
        let own =
            [Some(Lock::family(&self.id)), condition, self.chunks.first().map(|_| Lock::table("chunks"))];
        own.into_iter()
            .chain(changes)
            .flatten()
            .chain(self.birth.iter().flat_map(|(new, _)| new.locks()))
            .collect()
    }
}

impl Commit {
    /// Creates its execution, if it is to and may.
    fn give_birth(&self, db: &dyn Db) -> Result<Option<Owned>> {
        let Some((new, owner)) = &self.birth else { return Ok(None) };
        if !new.is_welcome(db)? || (self.fence, self.after) != (Fence::FIRST, new.first.sequence) {
            return Ok(None);
        }
        let owner = Some(*owner).filter(|_| !new.is_unowned);
        let is_plain = self.listing.is_none() && self.condition.is_none() && self.mail_seen == MailNo(0);
        let is_final = is_plain && owner.is_some() && !self.release;
        let last = self.events.last().filter(|_| is_final).unwrap_or(&new.first);
        let key = create(db, new, owner, None, last)?;
        let (tip, link) = (self.after, new.first.proof.link().0.into());
        Ok(Some(Owned { key, chain: key, owner, tip, mail: MailNo(0), fence: self.fence, link, is_final }))
    }

    /// Whether `row` has the log that this commit is for. One that it was to create may be a rival's,
    /// but no other log has the hash of its first event or of its last.
    fn is_for(&self, row: &Owned) -> bool {
        let is_tip = |record: &Record| record.proof.link().0[..] == row.link;
        row.fence == self.fence
            && self
                .birth
                .as_ref()
                .is_none_or(|(new, _)| is_tip(&new.first) || self.events.last().is_some_and(is_tip))
    }
}

impl Post {
    pub(super) fn locks(&self) -> Vec<Lock> {
        vec![match self.kind {
            // It must not cross the closing of a subject that it does not know.
            PostKind::Revival => Lock::Everything,
            _ => Lock::family(&self.to),
        }]
    }
}

pub(super) fn insert_events(db: &dyn Db, key: i64, records: &[Record]) -> Result<()> {
    records.iter().try_for_each(|Record { sequence, timestamp, event_type, metadata, payload, proof }| {
        let sql = "INSERT INTO events VALUES ((?1 << 32) + ?2, ?3, ?4, ?5, ?6, ?7)";
        db.gather(sql, params![key, sequence, timestamp, event_type, metadata, payload, proof.0])
    })
}

/// It needs no [`Lock`]: it takes the row's own, and passes over a row that anyone is changing.
pub(super) fn claim(
    db: &dyn Db,
    nodes: &Nodes,
    id: &ExecutionId,
    node: &Claimant,
    now: Millis,
) -> Result<Option<Claim>> {
    let sql = format!(
        "SELECT {ROW}, owner, fence, mail FROM executions WHERE id = ?1 AND wake_at + 0 <= ?2
         AND (label IS NULL OR ?3 IS NULL OR ?3 LIKE '%,' || label || ',%') /*pg FOR UPDATE SKIP LOCKED */"
    );
    let found = db.one(&sql, params![id, now, node.labels.as_deref().map(listed)], |it| {
        let other = it.get::<Option<NodeId>>(AFTER_ROW)?.filter(|owner| *owner != node.id);
        let (fence, mail) = (Fence(it.get::<u64>(AFTER_ROW + 1)? + 1), it.get(AFTER_ROW + 2)?);
        Ok((other, Claim { fence, row: row(it)?, mail, interrupted: other.is_some() }))
    })?;
    let Some((other, claim)) = found else { return Ok(None) };
    if other.map_or(Ok(false), |owner| nodes.is_alive(db, owner))? {
        return Ok(None);
    }
    db.run(
        "UPDATE executions SET owner = ?2, fence = ?3, fault = NULL WHERE id = ?1",
        params![id, node.id, claim.fence],
    )?;
    Ok(Some(claim))
}

fn append(db: &dyn Db, commit: &Commit, row: Option<Owned>) -> Result<Appended> {
    let Some(row) = row.filter(|row| commit.is_for(row)) else { return Ok(Appended::Fenced) };
    let last = commit.events.last();
    let tip = last.map_or(commit.after, |record| record.sequence);
    if row.tip == commit.after && row.owner.is_some() {
        if !commit.condition.as_ref().map_or(Ok(true), |condition| holds(db, condition))? {
            return Ok(Appended::Unmet);
        }
        insert_events(db, row.key, &commit.events)?;
        chunks::add(db, row.key, &commit.chunks)?;
        commit.changes.iter().try_for_each(|change| apply(db, &commit.id, &row, change))?;
        if !row.is_final {
            update_row(db, commit, &row, tip)?;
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

fn update_row(db: &dyn Db, commit: &Commit, row: &Owned, tip: Sequence) -> Result<()> {
    let (time, link) = commit.events.last().map(|record| (record.timestamp, record.proof.link().0)).unzip();
    let owner = row.owner.filter(|_| !commit.release);
    let always = params![row.key, tip, time, commit.mail_seen, owner, link];
    // Without the listing, a step touches no index.
    let Some(Listing { status, waiting_on, wake_at, reason, code, step }) = &commit.listing else {
        let sql = "UPDATE executions SET tip = ?2, updated_at = coalesce(?3, updated_at), mail_seen = ?4,
            owner = ?5, link = coalesce(?6, link) WHERE key = ?1";
        return db.gather(sql, always);
    };
    let is_superseded = |version| db.exists("SELECT 1 FROM deployments WHERE version > ?1", params![version]);
    let has_missed_news = (row.mail > commit.mail_seen && *status != Status::Continued)
        || commit.held_by.map_or(Ok(false), is_superseded)?;
    let (wake_at, held) = (has_missed_news.then_some(READY).or(*wake_at), commit.held_by.map(|_| true));
    let sql = "UPDATE executions SET tip = ?2, updated_at = coalesce(?3, updated_at), mail_seen = ?4,
        owner = ?5, link = coalesce(?6, link), status = ?7, waiting_on = ?8, wake_at = ?9, held = ?10,
        reason = ?11, code = ?12, step = ?13 WHERE key = ?1";
    let (status, reason) = (status.name(), reason.map(|it| it.name()));
    db.gather(sql, &[&always[..], params![status, waiting_on, wake_at, held, reason, code, step]].concat())
}

fn holds(db: &dyn Db, condition: &Condition) -> Result<bool> {
    Ok(match condition {
        Condition::Revision(key, revision) => keyed(db, key)?.revision == *revision,
        Condition::Unended(id) => {
            head(db, id)?.is_some_and(|head| !head.status.is_terminal() && !head.is_imported)
        }
    })
}

fn apply(db: &dyn Db, id: &ExecutionId, row: &Owned, change: &Change) -> Result<()> {
    match change {
        Change::Ask(question) => ask(db, row.key, question),
        Change::Close(frame) => {
            early::note_closed_key(db, row.key, *frame)?;
            db.run("DELETE FROM questions WHERE execution = ?1 AND frame = ?2", params![row.key, frame])
        }
        Change::Consume(no) => {
            db.run("DELETE FROM mail WHERE chain = ?1 AND no = ?2", params![row.chain, no])
        }
        Change::Spend(account, more) => {
            let mut total = spent(db, account)?;
            total += *more;
            let [ms, bytes, tokens, cost] = total.amounts();
            let sql = "INSERT INTO accounts VALUES (?1, ?2, ?3, ?4, ?5)
                ON CONFLICT (name) DO UPDATE SET ms = ?2, bytes = ?3, tokens = ?4, cost = ?5";
            db.run(sql, params![account, ms, bytes, tokens, cost])
        }
        Change::Put(key, keyed) => put(db, key, keyed),
        Change::Remember(note) => notes::add(db, note),
        Change::Forget(scope) => notes::forget(db, scope),
        Change::Pin(module) => {
            db.run("UPDATE executions SET module = ?2 WHERE key = ?1", params![row.key, module])
        }
        Change::Post(mail) => match post(db, mail, false)? {
            // No parent is deleted without its children, so its id is damaged. It must not miss this mail.
            Posted::Missing if id.0.starts_with(&format!("{}/", mail.to)) => {
                Err(Fault::permanent(format!("the row of its parent {} is missing or damaged", mail.to)))
            }
            _ => Ok(()),
        },
        Change::Spawn(new) | Change::Continue(new) if new.is_taken(db)? => Ok(()),
        Change::Spawn(child) => create(db, child, row.owner, None, &child.first).map(drop),
        Change::Continue(successor) => {
            let head = create(db, successor, row.owner, Some(row), &successor.first)?;
            db.run("UPDATE executions SET head = ?2 WHERE key = ?1", params![row.chain, head])
        }
    }
}

pub(super) fn ask(db: &dyn Db, key: i64, question: &Question) -> Result<()> {
    let Question { frame, kind, id, name, deadline, schema, digest, correlation_key: alias, cause } =
        question;
    db.run("DELETE FROM questions WHERE execution = ?1 AND frame = ?2", params![key, frame])?;
    let sql = "INSERT INTO questions
        SELECT key, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9, ?10, ?11, NULL, started_at FROM executions WHERE key = ?1";
    let (step, code) = cause.clone().unzip();
    db.run(
        sql,
        params![key, frame, *kind as u8, id, name, deadline, schema, digest.to_string(), alias, step, code],
    )
}

fn put(db: &dyn Db, key: &str, Keyed { revision, value }: &Keyed) -> Result<()> {
    let sql =
        "INSERT INTO keyed VALUES (?1, ?2, ?3) ON CONFLICT (key) DO UPDATE SET revision = ?2, value = ?3";
    db.run(sql, params![key, revision, value])
}

pub(super) fn swap(db: &dyn Db, key: &str, new: &Keyed) -> Result<bool> {
    let old = keyed(db, key)?;
    if old.revision + 1 == new.revision { put(db, key, new).map(|()| true) } else { Ok(old == *new) }
}

/// Mail is from outside if no execution has sent it.
pub(super) fn post(db: &dyn Db, post: &Post, is_from_outside: bool) -> Result<Posted> {
    let Some(head) = head(db, &post.to)? else { return Ok(Posted::Missing) };
    let ended = head.status.is_terminal().then_some(Posted::Ended(head.status));
    let mut message = None;
    match (&post.kind, ended) {
        _ if head.is_imported => return Ok(Posted::Ended(head.status)),
        (PostKind::Message { id, topic }, ended) => {
            if db.exists("SELECT 1 FROM message_ids WHERE chain = ?1 AND id = ?2", params![head.chain, id])? {
                return Ok(Posted::Duplicate(head.id));
            } else if let Some(ended) = ended {
                return Ok(ended);
            }
            db.run("INSERT INTO message_ids VALUES (?1, ?2)", params![head.chain, id])?;
            message = Some((topic, id));
        }
        (PostKind::Reply { id, frame, digest, once }, _) => {
            let sql = "SELECT reply FROM questions
                WHERE execution = ?1 AND frame = ?2 AND (deadline IS NULL OR deadline > ?3) AND digest = ?4";
            let reply = db.one(sql, params![head.key, frame, post.at, digest.to_string()], |row| {
                row.get::<Option<String>>(0)
            })?;
            match reply.filter(|_| head.id == post.to) {
                Some(None) => {}
                Some(Some(earlier)) if earlier == *id => return Ok(Posted::Duplicate(head.id)),
                _ => return Ok(Posted::Closed),
            }
            let sql = "INSERT INTO answer_ids VALUES (?1, ?2) ON CONFLICT DO NOTHING";
            if once.map_or(Ok(1), |once| db.count(sql, params![once.to_string(), head.key]))? == 0 {
                return Ok(Posted::Closed);
            }
            db.run(
                "UPDATE questions SET reply = ?3 WHERE execution = ?1 AND frame = ?2",
                params![head.key, frame, id],
            )?;
        }
        (PostKind::Notice | PostKind::Final, Some(ended)) => return Ok(ended),
        (PostKind::Final, None) => {
            db.run("UPDATE executions SET label = NULL WHERE key = ?1", params![head.key])?
        }
        (PostKind::Revival, Some(ended)) if is_from_outside && !is_open(db, head.subject.as_deref())? => {
            return Ok(ended);
        }
        (PostKind::Notice | PostKind::Revival, _) => {}
    }
    let (no, (topic, id)) = (head.mail.0 + 1, message.unzip());
    db.run(
        "INSERT INTO mail VALUES (?1, ?2, ?3, ?4, ?5, ?6)",
        params![head.chain, no, topic, id, post.at, post.body],
    )?;
    db.run("UPDATE executions SET mail = ?2, wake_at = 0 WHERE key = ?1", params![head.key, no])?;
    Ok(Posted::Accepted(head.id))
}

pub(super) fn deploy(db: &dyn Db, Deployment { version, catalog }: &Deployment) -> Result<bool> {
    db.run("UPDATE executions SET wake_at = 0 WHERE held IS NOT NULL", &[])?;
    Ok(db
        .count("INSERT INTO deployments VALUES (?1, ?2) ON CONFLICT DO NOTHING", params![version, catalog])?
        == 1)
}
