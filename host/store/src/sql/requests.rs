//! The ids of requests, the requests that are posted as mail, and the calls between chains.

use std::{
    collections::{BTreeMap, VecDeque},
    sync::Arc,
};

use loom_journal::{ExecutionId, FrameNo, Millis, Status};

use super::{
    db::Db,
    locks::Lock,
    queues::ticket_key,
    rows::{KEY_BY_ID, ROW, read_row},
    values::params,
};
use crate::traits::{BegunRequest, CallEdge, Posting, Result, Row, TicketFor};

/// The key of the chain that the execution `?1` belongs to.
const CHAIN: &str = "(SELECT chain FROM executions WHERE id = ?1)";

/// A posting's row stays this long after its deadline, so that its caller can still read the verdict.
const POSTING_KEPT: Millis = 600_000;

pub(crate) fn find(db: &dyn Db, id: &ExecutionId, request: &str) -> Result<Option<BegunRequest>> {
    let sql = format!(
        "SELECT executions.id, reply, status, start FROM requests CROSS JOIN executions
         WHERE requests.chain = {CHAIN} AND requests.id = ?2 AND key = execution"
    );
    db.first(&sql, params![id, request], |row| {
        let has_ended = row.get::<Status>(2)?.is_terminal();
        Ok(BegunRequest { execution: row.get(0)?, start: row.get(3)?, reply: row.get(1)?, has_ended })
    })
}

/// Returns false if the chain has this posting already.
pub(super) fn post(db: &dyn Db, chain: i64, posting: Posting, now: Millis) -> Result<bool> {
    let sql = "DELETE FROM posted_requests WHERE chain = ?1 AND deadline < ?2";
    db.run(sql, params![chain, now.saturating_sub(POSTING_KEPT)])?;
    let sql = "INSERT INTO posted_requests (chain, deadline, id) VALUES (?1, ?2, ?3) ON CONFLICT DO NOTHING";
    Ok(db.run_and_count(sql, params![chain, posting.deadline, posting.id.to_string()])? == 1)
}

fn posting_row() -> String {
    format!("chain = {CHAIN} AND deadline = ?2 AND id = ?3")
}

pub(crate) fn decide(
    db: &dyn Db,
    id: &ExecutionId,
    posting: Posting,
    verdict: &str,
) -> Result<Option<String>> {
    let sql = format!(
        "UPDATE posted_requests SET verdict = coalesce(verdict, ?4) WHERE {} RETURNING verdict",
        posting_row()
    );
    db.first(&sql, params![id, posting.deadline, posting.id.to_string(), verdict], |row| row.get(0))
}

pub(crate) fn verdict(db: &dyn Db, id: &ExecutionId, posting: Posting) -> Result<Option<String>> {
    let sql = format!("SELECT verdict FROM posted_requests WHERE {}", posting_row());
    Ok(db.first(&sql, params![id, posting.deadline, posting.id.to_string()], |row| row.get(0))?.flatten())
}

pub(crate) fn withdraw(db: &dyn Db, id: &ExecutionId, posting: Posting) -> Result<Option<String>> {
    let sql = format!("DELETE FROM posted_requests WHERE {} AND verdict IS NULL", posting_row());
    db.run(&sql, params![id, posting.deadline, posting.id.to_string()])?;
    verdict(db, id, posting)
}

/// The lock that a write needs in order to check for a cycle and add a call.
pub(super) fn calls_lock() -> Lock {
    Lock::table("calls")
}

pub(super) fn add_call(db: &dyn Db, key: i64, edge: &CallEdge) -> Result<()> {
    let sql = "INSERT INTO calls VALUES (?1, ?2, ?3) ON CONFLICT DO NOTHING";
    db.run(sql, params![key, edge.source, edge.target])
}

pub(super) fn end_call(db: &dyn Db, caller: &ExecutionId, frame: FrameNo) -> Result<()> {
    let Some(execution) = db.first(KEY_BY_ID, params![caller], |row| row.get(0))? else { return Ok(()) };
    db.run("DELETE FROM calls WHERE key = ?1", params![ticket_key(execution, TicketFor::Step(frame))])
}

/// Searches breadth first, so the path is a shortest one.
pub(crate) fn call_path(
    db: &dyn Db,
    from: &ExecutionId,
    to: &ExecutionId,
) -> Result<Option<Vec<ExecutionId>>> {
    let mut callers = BTreeMap::from([(from.clone(), None)]);
    let mut to_visit = VecDeque::from([from.clone()]);
    while let Some(chain) = to_visit.pop_front() {
        if chain == *to {
            let mut path = Vec::from_iter(std::iter::successors(Some(chain), |chain| callers[chain].clone()));
            path.reverse();
            return Ok(Some(path));
        }
        let sql = "SELECT target FROM calls WHERE source = ?1";
        for target in db.all(sql, params![chain], |row| row.get::<ExecutionId>(0))? {
            if !callers.contains_key(&target) {
                callers.insert(target.clone(), Some(chain.clone()));
                to_visit.push_back(target);
            }
        }
    }
    Ok(None)
}

pub(crate) fn due_for_pruning(db: &dyn Db, now: Millis, limit: usize) -> Result<Vec<Row>> {
    let sql = format!(
        "SELECT {ROW} FROM executions INDEXED BY executions_to_prune WHERE prune_at <= ?1 ORDER BY prune_at LIMIT ?2"
    );
    db.all_undamaged(&sql, params![now, limit], read_row)
}

pub(crate) fn forget(
    db: &dyn Db,
    id: &ExecutionId,
    requests: &[Arc<str>],
    prune_at: Option<Millis>,
) -> Result<()> {
    let sql = "UPDATE executions SET prune_at = ?2 WHERE id = ?1 RETURNING chain, key";
    let keys = db.first(sql, params![id, prune_at], |row| Ok((row.get::<i64>(0)?, row.get::<i64>(1)?)))?;
    let Some((chain, key)) = keys else { return Ok(()) };
    for request in requests {
        db.run(
            "DELETE FROM requests WHERE chain = ?1 AND id = ?2 AND execution = ?3",
            params![chain, request, key],
        )?;
    }
    Ok(())
}
