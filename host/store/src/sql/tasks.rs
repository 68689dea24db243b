//! The tasks that workers claim.
//!
//! A claim declares no [`Lock`](super::locks::Lock), as it does not know its executions in advance. So every
//! change of a task's stage is one statement that names the stage before it.

use std::{collections::BTreeSet, sync::Arc};

use loom_journal::{Digest, ExecutionId, FrameNo, Millis};

use super::{
    db::Db,
    mail::{self, Sender},
    queues::ticket_key,
    rows::KEY_BY_ID,
    rows::read_wrapped_key,
    values::{Cells, params},
};
use crate::traits::{
    ClaimedTask, Fault, NewTask, PAGE_BYTES, Result, Task, TaskBacklog, TaskClaim, TaskEnd, TaskHandle,
    TicketFor,
};

/// The columns that make a [`Task`]. They need [`WITH_EXECUTION`].
const TASK: &str =
    "tasks.key, secret, id, flow, subject, family_key, attempt, queue, tool, heartbeat, claimed_at,
    claimed_at + timeout, recall = 1";
const AFTER_TASK: usize = 13;
const WITH_EXECUTION: &str = "CROSS JOIN executions WHERE executions.key = tasks.key >> 32";

/// The timeout of a task that has none. Adding a time to it cannot overflow.
const NO_TIMEOUT: u64 = 1 << 60;

const COMPLETED: u8 = 2;
const LOST: u8 = 3;

fn read_task(row: &dyn Cells) -> Result<Task> {
    let key: i64 = row.get(0)?;
    let secret = u128::from_str_radix(&row.get::<String>(1)?, 16);
    let secret = Digest(secret.map_err(|_| Fault::permanent("a task's `secret` is damaged"))?);
    let wrapped_key = read_wrapped_key(row, 4)?;
    Ok(Task {
        handle: TaskHandle { key, secret },
        execution: row.get(2)?,
        flow: row.get(3)?,
        wrapped_key,
        frame: FrameNo((key as u32).wrapping_sub(1)),
        attempt: row.get::<u64>(6)? as u32,
        queue: row.get(7)?,
        tool: row.get(8)?,
        heartbeat: row.get(9)?,
        claimed_at: row.get(10)?,
        times_out_at: row.get(11)?,
        is_recalled: row.get(12)?,
    })
}

pub(super) fn offer(db: &dyn Db, execution: i64, task: &NewTask) -> Result<()> {
    let sql = "INSERT INTO tasks (key, queue, tool, attempt, stage, turn, heartbeat, timeout, recall, rate_queue, body,
            offered_at)
        VALUES (?1, ?2, ?3, ?4, 0, ?5, ?6, ?7, ?8, ?9, ?10, ?11)
        ON CONFLICT (key) DO UPDATE SET queue = ?2, attempt = ?4, stage = 0, turn = ?5, heartbeat = ?6, timeout = ?7,
            recall = ?8, rate_queue = ?9, body = ?10, offered_at = ?11, claim = NULL, secret = NULL, expires_at = NULL";
    db.run(
        sql,
        params![
            ticket_key(execution, TicketFor::Step(task.frame)),
            task.queue,
            task.tool,
            u64::from(task.attempt),
            task.turn,
            task.heartbeat.min(NO_TIMEOUT),
            task.timeout.map_or(NO_TIMEOUT, |timeout| timeout.min(NO_TIMEOUT)),
            if task.may_be_recalled { 0_u8 } else { 2 },
            task.rate_queue,
            task.body,
            task.at,
        ],
    )
}

/// Returns the keys of the tasks that `claim` may take, in order. Their bodies fit in one page.
fn claimable(db: &dyn Db, claim: &TaskClaim, first_turn: Millis, locking: &str) -> Result<Vec<i64>> {
    let mut conditions = String::new();
    let mut values = Vec::from(*params![claim.queue, first_turn]);
    let tenant = Vec::from_iter(claim.tenant.clone());
    for (test, names) in [
        ("tenant IN", &tenant),
        ("flow IN", &claim.flows),
        ("tool NOT IN", &claim.paused_tools),
        ("flow NOT IN", &claim.paused_flows),
        ("tenant NOT IN", &claim.paused_tenants),
    ] {
        if !names.is_empty() {
            conditions += &format!(" AND {test} ({})", vec!["?"; names.len()].join(","));
            values.extend(names.iter().map(super::values::Bind::bind));
        }
    }
    values.extend(params![claim.limit]);
    let sql = format!(
        "SELECT tasks.key, octet_length(body) FROM tasks INDEXED BY tasks_offered {WITH_EXECUTION}
         AND queue = ? AND turn >= ? AND stage = 0 {conditions} ORDER BY turn, tasks.key LIMIT ? {locking}"
    );
    let mut bytes = 0;
    let mut keys = Vec::new();
    db.for_each_row(&sql, &values, &mut |row| {
        keys.push(row.get(0)?);
        bytes += row.get::<u64>(1)?;
        Ok(bytes <= PAGE_BYTES as u64)
    })?;
    Ok(keys)
}

/// A task that a claim holds, and the queue whose rate counts it.
pub(crate) struct HeldTask {
    pub(crate) claimed: ClaimedTask,
    pub(crate) rate_queue: Option<Arc<str>>,
}

fn held_by(db: &dyn Db, claim: &TaskClaim) -> Result<Vec<HeldTask>> {
    let sql = format!(
        "SELECT {TASK}, body, progress, rate_queue FROM tasks INDEXED BY tasks_by_claim {WITH_EXECUTION}
         AND claim = ?1 ORDER BY turn, tasks.key"
    );
    db.all_undamaged(&sql, params![claim.id.to_string()], |row| {
        let claimed = ClaimedTask {
            task: read_task(row)?,
            body: row.get(AFTER_TASK)?,
            progress: row.get(AFTER_TASK + 1)?,
        };
        Ok(HeldTask { claimed, rate_queue: row.get(AFTER_TASK + 2)? })
    })
}

/// Returns the turn from which [`claim`] must look, or `None` if it would return nothing. So a write does not pass
/// over the tasks that its claim may not take.
pub(crate) fn first_turn(db: &dyn Db, claim: &TaskClaim) -> Result<Option<Millis>> {
    let first = claimable(db, &TaskClaim { limit: claim.limit.min(1), ..claim.clone() }, 0, "")?.pop();
    match first {
        Some(key) => db.first("SELECT turn FROM tasks WHERE key = ?1", params![key], |row| row.get(0)),
        None => db.first("SELECT turn FROM tasks WHERE claim = ?1", params![claim.id.to_string()], |row| {
            row.get(0)
        }),
    }
}

pub(crate) fn claim(db: &dyn Db, claim: &TaskClaim, first_turn: Millis) -> Result<Vec<HeldTask>> {
    let earlier = held_by(db, claim)?;
    if !earlier.is_empty() {
        return Ok(earlier);
    }
    let sql = "UPDATE tasks SET stage = 1, claim = ?2, secret = ?3, claimed_at = ?4,
        expires_at = ?4 + CASE WHEN timeout < heartbeat THEN timeout ELSE heartbeat END WHERE key = ?1";
    for key in claimable(db, claim, first_turn, "/*pg FOR UPDATE OF tasks SKIP LOCKED */")? {
        let secret = claim.seed.derive("task", &key.to_string());
        db.run(sql, params![key, claim.id.to_string(), secret.to_string(), claim.now])?;
    }
    held_by(db, claim)
}

pub(crate) fn find(db: &dyn Db, handle: TaskHandle) -> Result<Option<Task>> {
    let sql = format!("SELECT {TASK} FROM tasks {WITH_EXECUTION} AND tasks.key = ?1 AND secret = ?2");
    db.first(&sql, params![handle.key, handle.secret.to_string()], read_task)
}

pub(crate) fn extend(db: &dyn Db, handle: TaskHandle, until: Millis, progress: Option<&str>) -> Result<bool> {
    let sql = "UPDATE tasks SET expires_at = ?3, progress = coalesce(?4, progress)
        WHERE key = ?1 AND secret = ?2 AND stage = 1";
    Ok(db.run_and_count(sql, params![handle.key, handle.secret.to_string(), until, progress])? == 1)
}

pub(crate) fn excuse(db: &dyn Db, handle: TaskHandle, until: Millis) -> Result<()> {
    let sql = "UPDATE tasks SET expires_at = ?3 WHERE key = ?1 AND secret = ?2 AND expires_at + 0 < ?3";
    db.run(sql, params![handle.key, handle.secret.to_string(), until])
}

pub(crate) fn put_back(db: &dyn Db, handle: TaskHandle, turn: Millis) -> Result<()> {
    let sql = "UPDATE tasks SET stage = 0, turn = ?3, claim = NULL, secret = NULL, expires_at = NULL
        WHERE key = ?1 AND secret = ?2 AND stage = 1";
    db.run(sql, params![handle.key, handle.secret.to_string(), turn])
}

pub(crate) fn end(db: &dyn Db, end: &TaskEnd) -> Result<bool> {
    let TaskEnd { handle, is_lost, progress, mail } = end;
    let secret = handle.secret.to_string();
    let stage = if *is_lost { LOST } else { COMPLETED };
    let expired_by = if *is_lost { mail.at } else { Millis::MAX };
    let sql = "UPDATE tasks SET stage = ?3, claim = NULL, expires_at = NULL, body = '', progress = coalesce(?4, progress)
        WHERE key = ?1 AND secret = ?2 AND stage = 1 AND expires_at + 0 <= ?5";
    if db.run_and_count(sql, params![handle.key, secret, stage, progress, expired_by])? == 1 {
        mail::send(db, mail, Sender::External)?;
        return Ok(true);
    }
    db.exists(
        "SELECT 1 FROM tasks WHERE key = ?1 AND secret = ?2 AND stage = ?3",
        params![handle.key, secret, stage],
    )
}

pub(crate) fn recall(db: &dyn Db, id: &ExecutionId, frame: FrameNo, interrupts: bool) -> Result<bool> {
    let Some(execution) = db.first(KEY_BY_ID, params![id], |row| row.get(0))? else { return Ok(false) };
    let sql = "UPDATE tasks SET recall = ?2, stage = CASE WHEN stage = 0 THEN 4 ELSE stage END
        WHERE key = ?1 AND recall <> 2 RETURNING stage = 4";
    let key = ticket_key(execution, TicketFor::Step(frame));
    Ok(db.first(sql, params![key, interrupts], |row| row.get(0))?.unwrap_or(false))
}

pub(crate) fn expired(db: &dyn Db, now: Millis, limit: usize) -> Result<Vec<Task>> {
    let sql = format!(
        "SELECT {TASK} FROM tasks INDEXED BY tasks_expiring {WITH_EXECUTION} AND expires_at <= ?1
         ORDER BY expires_at LIMIT ?2"
    );
    db.all_undamaged(&sql, params![now, limit], read_task)
}

pub(crate) fn queues(db: &dyn Db) -> Result<BTreeSet<String>> {
    // Each query skips a whole queue, however long it is.
    let sql = "SELECT queue FROM tasks INDEXED BY tasks_offered WHERE stage = 0 AND queue > ?1 ORDER BY queue LIMIT 1";
    let mut queues = BTreeSet::new();
    let mut last = String::new();
    while let Some(queue) = db.first(sql, params![last], |row| row.get::<String>(0))? {
        queues.insert(queue.clone());
        last = queue;
    }
    let sql = "SELECT DISTINCT queue FROM tasks INDEXED BY tasks_by_claim WHERE claim IS NOT NULL";
    queues.extend(db.all(sql, &[], |row| row.get::<String>(0))?);
    Ok(queues)
}

pub(crate) fn backlog(db: &dyn Db, queue: &str) -> Result<TaskBacklog> {
    let count = |sql| db.first(sql, params![queue], |row| row.get(0)).map(Option::unwrap_or_default);
    let sql = format!(
        "SELECT id, offered_at FROM tasks INDEXED BY tasks_offered {WITH_EXECUTION} AND queue = ?1 AND stage = 0
         ORDER BY turn, tasks.key LIMIT 1"
    );
    Ok(TaskBacklog {
        waiting: count("SELECT count(*) FROM tasks INDEXED BY tasks_offered WHERE queue = ?1 AND stage = 0")?,
        claimed: count(
            "SELECT count(*) FROM tasks INDEXED BY tasks_by_claim WHERE queue = ?1 AND claim IS NOT NULL",
        )?,
        first: db.first(&sql, params![queue], |row| Ok((row.get(0)?, row.get(1)?)))?,
    })
}
