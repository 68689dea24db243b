//! Creates the tables of a new data folder, and migrates those of an earlier format.

use std::path::Path;

use rusqlite::{Connection, ErrorCode};

use super::connection::connect;
use crate::{
    open_error::OpenError,
    sql::formats::{FORMAT_VERSION, migrations_since},
};

/// Opens the database at `path` for writing, and brings it to the current format. The caller must hold
/// the folder's `open.lock`, so that no other process reads the format while this process changes it.
pub(super) fn open_and_migrate(path: &Path) -> Result<Connection, OpenError> {
    let connection = connect(path)?;
    let version: i64 = connection.pragma_query_value(None, "user_version", |row| row.get(0))?;
    if version > FORMAT_VERSION {
        return Err(OpenError::Newer(version));
    }
    if version == 0 {
        // This mode can be set only before the first page is written.
        connection.execute_batch("PRAGMA auto_vacuum = INCREMENTAL")?;
    }
    connection.execute_batch(
        "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA fullfsync = ON;
         PRAGMA journal_size_limit = 67108864;",
    )?;
    match version {
        FORMAT_VERSION => Ok(connection),
        0 => {
            migrate(&connection, version)?;
            Ok(connection)
        }
        _ => {
            // Every connection to a database with a WAL holds a shared lock until it closes. So the
            // exclusive lock proves that no earlier Loom has the database open, even if it is idle.
            connection.execute_batch("PRAGMA locking_mode = EXCLUSIVE")?;
            migrate(&connection, version)?;
            // Only closing the connection is sure to release that lock.
            drop(connection);
            open_and_migrate(path)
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
    connection.execute_batch(&migrations_since(version))?;
    connection.pragma_update(None, "user_version", FORMAT_VERSION)?;
    Ok(connection.execute_batch("COMMIT")?)
}
