//! Inserts the row of a new execution, and chooses its key.

use std::sync::Arc;

use loom_journal::{Record, Status};

use super::{
    chunks,
    db::Db,
    events,
    locks::{BatchWrite, Lock},
    rows::KEY_BY_ID,
    subjects,
    values::params,
};
use crate::traits::{Fault, Fence, MailNo, NewExecution, NodeId, Result};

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
    [Some(Lock::family(&new.id)), subject, chunks::lock_for(&new.chunks)].into_iter().flatten()
}

/// Starts chains that have no owner yet. See [`EventLog::create`](crate::EventLog::create).
impl BatchWrite for Arc<NewExecution> {
    type Output = bool;

    fn locks(&self) -> Vec<Lock> {
        locks(self).collect()
    }

    fn write_batch(db: &dyn Db, batch: &[Self]) -> Result<Vec<bool>> {
        let ids = Vec::from_iter(batch.iter().map(|new| &*new.id.0));
        let existing_rows = db.one_per_id(KEY_BY_ID, &ids, |_| Ok(()))?;
        let mut created = Vec::with_capacity(batch.len());
        for (new, existing) in batch.iter().zip(existing_rows) {
            let may_create = existing.is_none() && is_subject_open(db, new)?;
            if may_create {
                insert(db, new, None, None, &new.first)?;
            }
            created.push(may_create);
        }
        Ok(created)
    }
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
         tenant, module, root, link, subject, family_key, label)
        VALUES (?1, ?2, ?3, ?4, ?5, 0, ?6, ?7, ?8, ?9, ?10, ?11, 0, ?12, ?13, ?14, ?15, ?16, ?17, ?18)";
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
        ],
    )?;
    events::insert(db, key, std::slice::from_ref(&new.first))?;
    chunks::add(db, key, &new.chunks)?;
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
