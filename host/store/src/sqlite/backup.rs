//! Copies a database to a backup file, and restores a data folder from one.

use std::{
    fs::{self, File},
    os::unix::fs::PermissionsExt,
    path::Path,
};

use rusqlite::{Connection, OpenFlags};
use tempfile::TempDir;

use super::{
    connection::connect,
    folder::{self, DATABASE_FILE, KEYS_FILE},
};
use crate::{open_error::OpenError, sql::projections, traits::Fault};

/// Writes a snapshot of `db` to the empty file `target`, and syncs the file.
pub(crate) fn copy(db: &Connection, target: &Path) -> Result<(), Fault> {
    // The path is made absolute, so that SQLite cannot mistake it for a URI.
    db.execute("VACUUM INTO ?1", [std::path::absolute(target)?.to_string_lossy()])?;
    Ok(File::open(target)?.sync_all()?)
}

/// Like [`copy`], but without the projections. Their indexed numbers are not sealed, so an erasure could not
/// reach those in a backup.
pub(super) fn copy_without_projections(db: &Connection, target: &Path) -> Result<(), Fault> {
    copy(db, target)?;
    let backup = Connection::open(std::path::absolute(target)?)?;
    backup.execute_batch("PRAGMA journal_mode = OFF; PRAGMA secure_delete = ON")?;
    for table in projections::TABLES {
        backup.execute_batch(&format!("DELETE FROM {table}"))?;
    }
    Ok(File::open(target)?.sync_all()?)
}

/// The first half of a restore. Checks a backup and its keys, and copies them to a temporary folder
/// inside `folder`.
pub(crate) fn begin_restore(backup: &Path, keys: Option<&Path>, folder: &Path) -> Result<TempDir, OpenError> {
    if [DATABASE_FILE, KEYS_FILE].iter().any(|file| folder.join(file).exists()) {
        return Err(OpenError::Refused(
            "the data folder has a database already; give an empty folder with --data",
        ));
    }
    let db = open_checked(backup, "executions", "the file is damaged, or `loom backup` did not write it")?;
    let keys = match keys {
        Some(path) => Some(open_checked(
            path,
            "keys",
            "the file of keys is damaged, or `loom backup` did not write it",
        )?),
        None => None,
    };
    folder::create(folder)?;
    let temporary = tempfile::tempdir_in(folder)?;
    copy(&db, &temporary.path().join(DATABASE_FILE))?;
    if let Some(keys) = keys {
        copy(&keys, &temporary.path().join(KEYS_FILE))?;
    }
    Ok(temporary)
}

/// Opens a backup for reading. Fails with `refusal` unless the backup is intact and has `table`.
fn open_checked(path: &Path, table: &str, refusal: &'static str) -> Result<Connection, OpenError> {
    let db = Connection::open_with_flags(std::path::absolute(path)?, OpenFlags::SQLITE_OPEN_READ_ONLY)?;
    let sql = "SELECT quick_check = 'ok' AND ?1 IN (SELECT name FROM sqlite_schema) FROM pragma_quick_check";
    let is_valid = db.query_row(sql, [table], |row| row.get(0))?;
    if is_valid { Ok(db) } else { Err(OpenError::Refused(refusal)) }
}

/// The second half of a restore. Links the databases in `temporary` into `folder`. Fails if a database
/// has appeared in `folder` in the meantime.
pub(crate) fn finish_restore(temporary: &Path, folder: &Path) -> Result<(), OpenError> {
    let database = temporary.join(DATABASE_FILE);
    connect(&database)?.query_row("PRAGMA wal_checkpoint(TRUNCATE)", [], |_| Ok(()))?;
    let keys = temporary.join(KEYS_FILE);
    if keys.exists() {
        fs::set_permissions(&keys, fs::Permissions::from_mode(0o600))?;
        fs::hard_link(keys, folder.join(KEYS_FILE))?;
    }
    fs::hard_link(database, folder.join(DATABASE_FILE))?;
    Ok(File::open(folder)?.sync_all()?)
}
