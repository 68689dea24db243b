//! Making an execution's row, and finding it a key.

use std::sync::Arc;

use loom_journal::{Record, Status};

use super::{
    Db, Lock, Together, chunks, params,
    subjects::is_open,
    writes::{Owned, insert_events},
};
use crate::{Fault, Fence, NewExecution, NodeId, Result};

/// Keys stay below this, as an event's key holds its execution's in its upper half.
const KEYS: i64 = i32::MAX as i64;
const KEY_DRAWS: usize = 1000;

const FIND: &str = "SELECT key FROM executions WHERE id = ?1";

impl NewExecution {
    pub(super) fn is_taken(&self, db: &dyn Db) -> Result<bool> {
        db.exists(FIND, params![self.id])
    }

    /// Whether its subject, if it has one, may begin a chain.
    pub(super) fn is_welcome(&self, db: &dyn Db) -> Result<bool> {
        is_open(db, self.seal.as_ref().map(|seal| &*seal.subject))
    }
}

/// The start of a chain that nobody owns yet.
impl Together for Arc<NewExecution> {
    type Output = bool;

    fn locks(&self) -> Vec<Lock> {
        let subject = self.seal.as_ref().map(|seal| Lock::Named("subject", seal.subject.clone()));
        [Some(Lock::family(&self.id)), subject, self.chunks.first().map(|_| Lock::table("chunks"))]
            .into_iter()
            .flatten()
            .collect()
    }

    fn write(db: &dyn Db, all: &[Self]) -> Result<Vec<bool>> {
        let rivals = db.one_of_each(FIND, &Vec::from_iter(all.iter().map(|new| &*new.id.0)), |_| Ok(()))?;
        let start = |(new, rival): (&Self, Option<()>)| match rival.is_none() && new.is_welcome(db)? {
            true => create(db, new, None, None, &new.first).map(|_| true),
            false => Ok(false),
        };
        all.iter().zip(rivals).map(start).collect()
    }
}

/// The next key, or when those have run out any that is free. If two nodes then take the same one, the
/// table refuses the second, whose write is tried again.
fn new_key(db: &dyn Db) -> Result<i64> {
    if let key @ ..KEYS = db.next_key()? {
        return Ok(key);
    }
    for key in (0..KEY_DRAWS).map(|_| rand::random_range(1..KEYS)) {
        if !db.exists("SELECT 1 FROM executions WHERE key = ?1", params![key])? {
            return Ok(key);
        }
    }
    Err(Fault::permanent("it holds nearly 2^31 executions, which is the most that it can; delete some"))
}

/// Stores `new`, whose id must be free, and returns its key. The row says that its log ends with `last`,
/// so the caller must store any events after the first.
pub(super) fn create(
    db: &dyn Db,
    new: &NewExecution,
    owner: Option<NodeId>,
    predecessor: Option<&Owned>,
    last: &Record,
) -> Result<i64> {
    let sql = "INSERT INTO executions
        (key, id, flow, chain, status, wake_at, tip, started_at, updated_at, owner, fence, mail, mail_seen,
         tenant, module, root, link, subject, family_key, label)
        VALUES (?1, ?2, ?3, ?4, ?5, 0, ?6, ?7, ?8, ?9, ?10, ?11, 0, ?12, ?13, ?14, ?15, ?16, ?17, ?18)";
    let (subject, family_key) = new.seal.as_ref().map(|seal| (&seal.subject, &seal.key)).unzip();
    let (key, owner) = (new_key(db)?, owner.filter(|_| !new.is_unowned));
    // So that its first step changes no index.
    let status = if owner.is_some() { Status::Running } else { Status::Pending };
    db.gather(
        sql,
        params![
            key,
            new.id,
            new.flow,
            predecessor.map_or(key, |row| row.chain),
            status.name(),
            last.sequence,
            new.first.timestamp,
            last.timestamp,
            owner,
            Fence::FIRST,
            predecessor.map(|row| row.mail).unwrap_or_default(),
            new.id.tenant().unwrap_or_default(),
            new.module,
            new.id.root(),
            last.proof.link().0,
            subject,
            family_key,
            new.label,
        ],
    )?;
    insert_events(db, key, std::slice::from_ref(&new.first))?;
    chunks::add(db, key, &new.chunks).map(|()| key)
}
