//! Whole databases as files: backing one up, restoring one, and handing one over.

use std::{
    fs::{self, DirBuilder, File},
    os::unix::fs::{DirBuilderExt, PermissionsExt},
    path::{Path, PathBuf},
};

use rusqlite::Connection;

use super::{FILE, Locks, connect, keys, open_current};
use crate::{OpenError, Result};

/// A folder that has this file does not open.
pub(super) const RETIRED: &str = "copied";

pub(crate) fn copy(db: &Connection, target: &Path) -> Result<()> {
    // Absolute, so that it cannot be taken for a URI.
    db.execute("VACUUM INTO ?1", [std::path::absolute(target)?.to_string_lossy()])?;
    Ok(File::open(target)?.sync_all()?)
}

/// Checks a backup and its keys, and copies them to a scratch folder inside `folder`.
pub(crate) fn stage(
    backup: &Path,
    keys: Option<&Path>,
    folder: &Path,
) -> std::result::Result<tempfile::TempDir, OpenError> {
    if [FILE, keys::FILE].iter().any(|file| folder.join(file).exists()) {
        return Err(OpenError::Refused(
            "the data folder has a database already; give an empty one with --data",
        ));
    }
    let check = |path: &Path, table: &str, why| {
        let db = Connection::open_with_flags(
            std::path::absolute(path)?,
            rusqlite::OpenFlags::SQLITE_OPEN_READ_ONLY,
        )?;
        let sql =
            "SELECT quick_check = 'ok' AND ?1 IN (SELECT name FROM sqlite_schema) FROM pragma_quick_check";
        if db.query_row(sql, [table], |row| row.get(0))? { Ok(db) } else { Err(OpenError::Refused(why)) }
    };
    let db = check(backup, "executions", "it is damaged, or not a file that `loom backup` wrote")?;
    let keys = keys
        .map(|keys| check(keys, "keys", "its keys are damaged, or not a file that `loom backup` wrote"))
        .transpose()?;
    DirBuilder::new().mode(0o700).recursive(true).create(folder)?;
    let scratch = tempfile::tempdir_in(folder)?;
    copy(&db, &scratch.path().join(FILE))?;
    keys.iter().try_for_each(|db| copy(db, &scratch.path().join(keys::FILE)))?;
    Ok(scratch)
}

/// Makes the database in `scratch` that of `folder`, unless one has appeared there.
pub(crate) fn publish(scratch: &Path, folder: &Path) -> std::result::Result<(), OpenError> {
    let staged = scratch.join(FILE);
    connect(&staged)?.query_row("PRAGMA wal_checkpoint(TRUNCATE)", [], |_| Ok(()))?;
    let keys = scratch.join(keys::FILE);
    if keys.exists() {
        fs::set_permissions(&keys, fs::Permissions::from_mode(0o600))?;
        fs::hard_link(keys, folder.join(keys::FILE))?;
    }
    fs::hard_link(staged, folder.join(FILE))?;
    Ok(File::open(folder)?.sync_all()?)
}

/// A data folder that no process is using, and that none can open until this is dropped.
pub(crate) struct Handover {
    pub(crate) db: Connection,
    pub(crate) keys: Option<Connection>,
    folder: PathBuf,
    /// Names the database that it goes to.
    target: String,
    _opening: File,
}

impl Handover {
    pub(crate) fn begin(folder: &Path, target: String) -> std::result::Result<Self, OpenError> {
        if !folder.join(FILE).exists() {
            return Err(OpenError::Refused("the data folder has no database; check --data"));
        }
        let opening = File::create(folder.join("open.lock"))?;
        opening.lock()?;
        // A copy that failed may be made again.
        if fs::read_to_string(folder.join(RETIRED)).is_ok_and(|earlier| earlier != target) {
            return Err(OpenError::Refused(
                "it has been copied to another database; remove the file `copied` from it to run its executions in this one as well",
            ));
        }
        fs::create_dir_all(folder.join("nodes"))?;
        if !Locks::Files(folder.join("nodes")).alive()?.is_empty() {
            return Err(OpenError::Refused("another process is using the data folder; stop it first"));
        }
        let db = open_current(&folder.join(FILE))?;
        let keys =
            Some(folder.join(keys::FILE)).filter(|path| path.exists()).map(Connection::open).transpose()?;
        let is_plain =
            |db: &Connection| db.prepare("SELECT 1 FROM keys WHERE key LIKE 'plain %'")?.exists([]);
        if keys.as_ref().map_or(Ok(false), is_plain)? {
            return Err(OpenError::Refused(
                "its subjects' keys are not wrapped, as PostgreSQL needs; set LOOM_MASTER_KEY and run `loom key rewrap` first",
            ));
        }
        // Held to the end, for a process that has opened it and has yet to become a node.
        db.execute_batch("BEGIN IMMEDIATE")?;
        Ok(Self { db, keys, folder: folder.into(), target, _opening: opening })
    }

    pub(crate) fn retire(&self) -> Result<()> {
        fs::write(self.folder.join(RETIRED), &self.target)?;
        Ok(File::open(&self.folder)?.sync_all()?)
    }
}
