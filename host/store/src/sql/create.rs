//! Inserts the row of a new execution, and chooses its key.

use std::sync::Arc;

use loom_journal::{Record, Status, payload::SuspendReason};

use super::{
    attributes, chunks,
    db::{Db, prefix_end},
    events,
    locks::{BatchWrite, Lock},
    mail::{self, Sender},
    nodes::TimeSource,
    projections::marks,
    queues::{self, Holder, OpenQueues},
    rows::{KEY_BY_ID, chain_head},
    subjects,
    values::params,
};
use crate::traits::{
    DELAYED, EndedRun, Fault, Fence, FirstWait, MailNo, NewExecution, NodeId, QUEUED, QueueChange, READY,
    Result, TicketAction, TicketFor,
};

/// Execution keys stay below this limit, because an event's key holds its execution's key in its upper 32
/// bits.
const KEY_LIMIT: i64 = i32::MAX as i64;
/// How many random keys to try once the sequential keys have run out.
const RANDOM_KEY_TRIES: usize = 1000;

/// The chain that a new execution continues.
pub(super) struct ExistingChain {
    /// The key of the chain's first execution.
    pub(super) key: i64,
    /// The number of the chain's latest mail.
    pub(super) mail: MailNo,
}

pub(super) fn is_id_taken(db: &dyn Db, new: &NewExecution) -> Result<bool> {
    db.exists(KEY_BY_ID, params![new.id])
}

/// Returns true if `new` has no subject, or if its subject is open.
pub(super) fn is_subject_open(db: &dyn Db, new: &NewExecution) -> Result<bool> {
    subjects::is_open(db, new.wrapped_key.as_ref().map(|key| &*key.subject))
}

/// Returns the owner that `new` starts with, when a commit of `creator` creates it.
pub(super) fn first_owner(new: &NewExecution, creator: Option<NodeId>) -> Option<NodeId> {
    if new.is_unowned { None } else { creator }
}

/// Returns the locks that starting a chain with `new` needs.
pub(super) fn locks(new: &NewExecution) -> impl Iterator<Item = Lock> {
    let subject = new.wrapped_key.as_ref().map(|key| Lock::subject(&key.subject));
    [Lock::family(&new.id)].into_iter().chain(subject).chain(locks_in_family(new))
}

/// Returns the locks that inserting `new` needs, if the writer holds the lock on its family.
pub(super) fn locks_in_family(new: &NewExecution) -> impl Iterator<Item = Lock> {
    let queue = match &new.first_wait {
        FirstWait::Queue(ticket) => Some(queues::lock(&ticket.rules.queue)),
        FirstWait::Node(_) | FirstWait::Delay(_) => None,
    };
    chunks::lock_for(&new.chunks).into_iter().chain(queue)
}

/// Starts a chain that has no owner yet. See [`EventLog::create`](crate::EventLog::create).
#[derive(Clone)]
pub(crate) struct Create {
    pub(crate) new: Arc<NewExecution>,
    pub(crate) time: TimeSource,
}

impl BatchWrite for Create {
    type Output = bool;

    fn locks(&self) -> Vec<Lock> {
        locks(&self.new).collect()
    }

    fn write_batch(db: &dyn Db, batch: &[Self]) -> Result<Vec<bool>> {
        let ids = Vec::from_iter(batch.iter().map(|create| &*create.new.id.0));
        let existing_rows = db.one_per_id(KEY_BY_ID, &ids, |_| Ok(()))?;
        let mut created = Vec::with_capacity(batch.len());
        for (create, existing) in batch.iter().zip(existing_rows) {
            let is_created = existing.is_none() && may_take_free_id(db, &create.new)?;
            if is_created {
                let mut queues = OpenQueues::new(db, create.time);
                start_chain(db, &create.new, &mut queues)?;
                queues.close()?;
            }
            created.push(is_created);
        }
        Ok(created)
    }
}

/// True if the subject of `new` is open, and the execution that `new` follows is the ended head of its chain.
pub(super) fn may_take_free_id(db: &dyn Db, new: &NewExecution) -> Result<bool> {
    if !is_subject_open(db, new)? {
        return Ok(false);
    }
    let Some(ended) = &new.follows else { return Ok(true) };
    let Some(head) = chain_head(db, &ended.head)? else { return Ok(false) };
    // An execution that has just been retried is still listed as failed, but it is due.
    let sql = "SELECT 1 FROM executions WHERE key = ?1 AND wake_at IS NULL AND shredded = 0";
    Ok(head.id == ended.head && head.status.is_terminal() && db.exists(sql, params![head.key])?)
}

/// Stores `new` with no owner. Its id must be free, and [`may_take_free_id`] must hold.
pub(super) fn start_chain(db: &dyn Db, new: &NewExecution, queues: &mut OpenQueues<'_>) -> Result<()> {
    let key = match &new.follows {
        None => insert(db, new, None, None, &new.first)?,
        Some(ended) => insert_as_head(db, new, None, reopen_chain(db, ended)?)?,
    };
    if let Some(first_mail) = &new.first_mail {
        mail::send(db, first_mail, Sender::External)?;
    }
    join_first_queue(queues, new, key)
}

/// Deletes what an ended run would otherwise pass on to the next run: its mail and its budgets.
fn reopen_chain(db: &dyn Db, ended: &EndedRun) -> Result<ExistingChain> {
    let head = chain_head(db, &ended.head)?.ok_or_else(|| Fault::permanent("a row's `chain` is damaged"))?;
    // A message that no run has received may be sent again.
    let sql = "DELETE FROM message_ids WHERE chain = ?1 AND id IN (SELECT id FROM mail WHERE chain = ?1)";
    db.run(sql, params![head.chain])?;
    db.run("DELETE FROM mail WHERE chain = ?1", params![head.chain])?;
    let sql = "DELETE FROM accounts WHERE name >= ?1 AND name < ?2";
    db.run(sql, params![ended.accounts, prefix_end(&ended.accounts)])?;
    db.run("UPDATE executions SET prune_at = ?2 WHERE key = ?1", params![head.key, ended.prune_at])?;
    Ok(ExistingChain { key: head.chain, mail: head.mail })
}

/// Gives the new execution that has this `key` its ticket, if it begins in a queue.
pub(super) fn join_first_queue(queues: &mut OpenQueues<'_>, new: &NewExecution, key: i64) -> Result<()> {
    let FirstWait::Queue(ticket) = &new.first_wait else { return Ok(()) };
    let change = QueueChange {
        queue: ticket.rules.queue.clone(),
        ticket: TicketFor::Start,
        now: new.first.timestamp,
        action: TicketAction::Join(ticket.clone()),
    };
    queues.apply(Holder { id: &new.id, key, owner: None }, &change)
}

/// Like [`insert`], for an execution that becomes the head of `chain`.
pub(super) fn insert_as_head(
    db: &dyn Db,
    new: &NewExecution,
    owner: Option<NodeId>,
    chain: ExistingChain,
) -> Result<i64> {
    let first = chain.key;
    let key = insert(db, new, owner, Some(chain), &new.first)?;
    db.run("UPDATE executions SET head = ?2 WHERE key = ?1", params![first, key])?;
    Ok(key)
}

/// Stores the row, the first event and the chunks of `new`, and returns its key. Its id must be free.
///
/// The row records `last` as the tip of the log, so the caller must store any events after the first.
pub(super) fn insert(
    db: &dyn Db,
    new: &NewExecution,
    owner: Option<NodeId>,
    chain: Option<ExistingChain>,
    last: &Record,
) -> Result<i64> {
    let sql = "INSERT INTO executions
        (key, id, flow, chain, status, wake_at, tip, started_at, updated_at, owner, fence, mail, mail_seen,
         tenant, module, root, link, subject, family_key, label, reason, waiting_on)
        VALUES (?1, ?2, ?3, ?4, ?5, ?19, ?6, ?7, ?8, ?9, ?10, ?11, 0, ?12, ?13, ?14, ?15, ?16, ?17, ?18, ?20, ?21)";
    let (wake_at, reason, waiting_on) = match new.first_wait {
        _ if owner.is_some() => (Some(READY), None, None),
        FirstWait::Node(since) => (Some(since), None, None),
        FirstWait::Delay(until) => (Some(until), Some(SuspendReason::Delayed), Some(DELAYED)),
        FirstWait::Queue(_) => (None, Some(SuspendReason::Queued), Some(QUEUED)),
    };
    let key = choose_key(db)?;
    let chain = chain.unwrap_or(ExistingChain { key, mail: MailNo(0) });
    let subject = new.wrapped_key.as_ref().map(|wrapped| &wrapped.subject);
    let family_key = new.wrapped_key.as_ref().map(|wrapped| &wrapped.key);
    // An owned execution starts as running, so that its first step changes no index.
    let status = if owner.is_some() { Status::Running } else { Status::Pending };
    db.run_batched(
        sql,
        params![
            key,
            new.id,
            new.flow,
            chain.key,
            status.name(),
            last.sequence,
            new.first.timestamp,
            last.timestamp,
            owner,
            Fence::FIRST,
            chain.mail,
            new.id.tenant().unwrap_or_default(),
            new.module,
            new.id.root(),
            last.proof.link().0,
            subject,
            family_key,
            new.label,
            wake_at,
            reason.map(SuspendReason::name),
            waiting_on,
        ],
    )?;
    events::insert(db, key, std::slice::from_ref(&new.first))?;
    marks::mark_start(db, chain.key, &new.id, &new.flow)?;
    chunks::add(db, key, &new.chunks)?;
    attributes::add(db, key, &new.attribute_terms)?;
    Ok(key)
}

/// Returns the next sequential key, or a random free key once the sequential keys have run out.
///
/// If two nodes choose the same random key, the table refuses the second insert, and that write is retried.
fn choose_key(db: &dyn Db) -> Result<i64> {
    let key = db.next_key()?;
    if key < KEY_LIMIT {
        return Ok(key);
    }
    for _ in 0..RANDOM_KEY_TRIES {
        let key = rand::random_range(1..KEY_LIMIT);
        if !db.exists("SELECT 1 FROM executions WHERE key = ?1", params![key])? {
            return Ok(key);
        }
    }
    Err(Fault::permanent("the database is close to its limit of 2^31 executions; delete some executions"))
}
