//! Making a data folder's tables, and migrating those of an earlier format.

use std::path::Path;

use rusqlite::{Connection, ErrorCode};

use super::connect;
use crate::{
    OpenError,
    sql::{FORMAT_VERSION, changes_since},
};

/// Opens the database at `path` for writing, in the current format. The caller must hold the
/// folder's `open.lock`, so that no other process reads the format while this one changes it.
pub(super) fn open_current(path: &Path) -> Result<Connection, OpenError> {
    let connection = connect(path)?;
    let version: i64 = connection.pragma_query_value(None, "user_version", |row| row.get(0))?;
    if version > FORMAT_VERSION {
        return Err(OpenError::Newer(version));
    }
    if version == 0 {
        // It can be chosen only before the first page is written.
        connection.execute_batch("PRAGMA auto_vacuum = INCREMENTAL")?;
    }
    connection.execute_batch(
        "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA fullfsync = ON;
         PRAGMA journal_size_limit = 67108864;",
    )?;
    match version {
        FORMAT_VERSION => Ok(connection),
        0 => migrate(&connection, version).map(|()| connection),
        _ => {
            // Every connection to a database with a WAL holds a shared lock until it closes. So the
            // exclusive lock proves that no earlier Loom has the database open, even an idle one.
            connection.execute_batch("PRAGMA locking_mode = EXCLUSIVE")?;
            migrate(&connection, version)?;
            // Only closing the connection is sure to release that lock.
            drop(connection);
            open_current(path)
        }
    }
}

/// The tables and the version change in one transaction, so a crash leaves one format or the other.
fn migrate(connection: &Connection, version: i64) -> Result<(), OpenError> {
    match connection.execute_batch("BEGIN IMMEDIATE") {
        Err(error) if error.sqlite_error_code() == Some(ErrorCode::DatabaseBusy) => {
            return Err(OpenError::InUse(version));
        }
        begun => begun?,
    }
    connection.execute_batch(&changes_since(version))?;
    connection.pragma_update(None, "user_version", FORMAT_VERSION)?;
    Ok(connection.execute_batch("COMMIT")?)
}
