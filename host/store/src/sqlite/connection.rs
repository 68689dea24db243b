//! Opens a connection, waits for SQLite's locks, and runs transactions.

use std::{cell::Cell, path::Path, thread, time::Duration};

use rusqlite::{Connection, config::DbConfig};

use crate::traits::Result;

/// How many times a connection retries a lock, a millisecond apart, before the call fails.
const MAX_LOCK_RETRIES: i32 = 5000;

thread_local! {
    /// True while an async caller uses a connection on its own thread, which must not block on a lock.
    static MUST_NOT_WAIT: Cell<bool> = const { Cell::new(false) };
}

pub(super) fn connect(path: &Path) -> rusqlite::Result<Connection> {
    let mut connection = Connection::open(path)?;
    connection.busy_handler(Some(wait_for_lock))?;
    // Without this setting, SQLite compiles a statement again whenever its parameters change.
    connection.set_db_config(DbConfig::SQLITE_DBCONFIG_ENABLE_QPSG, true)?;
    connection.set_prepared_statement_cache_capacity(160);
    Ok(connection)
}

/// The busy handler. SQLite's own handler backs off to 100 ms, so a busy process could starve this one.
pub(super) fn wait_for_lock(retries: i32) -> bool {
    let should_retry = retries < MAX_LOCK_RETRIES && !MUST_NOT_WAIT.get();
    if should_retry {
        thread::sleep(Duration::from_millis(1));
    }
    should_retry
}

/// Runs `work`, during which a statement that needs a busy lock fails at once.
pub(super) fn without_waiting<T>(work: impl FnOnce() -> T) -> T {
    MUST_NOT_WAIT.set(true);
    let result = work();
    MUST_NOT_WAIT.set(false);
    result
}

/// Runs `work` in a transaction.
pub(crate) fn transaction<T>(db: &Connection, work: impl FnOnce(&Connection) -> Result<T>) -> Result<T> {
    execute_cached(db, "BEGIN")?;
    run_and_commit(db, work)
}

/// Begins a transaction that holds the write lock.
pub(super) fn begin_write(db: &Connection) -> Result<()> {
    execute_cached(db, "BEGIN IMMEDIATE")
}

/// Runs `work` in the open transaction, and then commits. Rolls back if either fails.
pub(super) fn run_and_commit<T>(db: &Connection, work: impl FnOnce(&Connection) -> Result<T>) -> Result<T> {
    let result = work(db).and_then(|value| {
        execute_cached(db, "COMMIT")?;
        Ok(value)
    });
    if !db.is_autocommit() {
        db.execute_batch("ROLLBACK")?;
    }
    result
}

fn execute_cached(db: &Connection, sql: &str) -> Result<()> {
    db.prepare_cached(sql)?.execute([])?;
    Ok(())
}
