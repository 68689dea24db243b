//! Holds a data folder still while it is copied to PostgreSQL.

use std::{
    fs::{self, File},
    path::{Path, PathBuf},
};

use rusqlite::Connection;

use super::{
    folder::{self, COPIED_FILE, DATABASE_FILE, KEYS_FILE, NODES_FOLDER},
    formats::open_and_migrate,
};
use crate::{node_locks::NodeLocks, open_error::OpenError, traits::Fault};

/// A data folder that no process is using. No process can open the folder until this value is dropped.
pub(crate) struct SourceFolder {
    pub(crate) db: Connection,
    pub(crate) keys: Option<Connection>,
    folder: PathBuf,
    /// Identifies the database that the folder is copied to.
    target: String,
    _opening: File,
}

impl SourceFolder {
    /// Locks `folder`, and checks that it may be copied to the database `target`.
    pub(crate) fn lock(folder: &Path, target: String) -> Result<Self, OpenError> {
        if !folder.join(DATABASE_FILE).exists() {
            return Err(OpenError::Refused("the data folder has no database; check --data"));
        }
        let opening = folder::lock_for_opening(folder)?;
        // A copy to the same database may be repeated, because the first try may have failed.
        if fs::read_to_string(folder.join(COPIED_FILE)).is_ok_and(|earlier| earlier != target) {
            return Err(OpenError::Refused(
                "the data folder has been copied to another database; remove the file `copied` from the folder to run its executions in this database as well",
            ));
        }
        fs::create_dir_all(folder.join(NODES_FOLDER))?;
        if !NodeLocks::Files(folder.join(NODES_FOLDER)).live_ids()?.is_empty() {
            return Err(OpenError::Refused("another process is using the data folder; stop it first"));
        }
        let db = open_and_migrate(&folder.join(DATABASE_FILE))?;
        let keys_path = folder.join(KEYS_FILE);
        let keys = if keys_path.exists() { Some(Connection::open(keys_path)?) } else { None };
        if let Some(keys) = &keys
            && keys.prepare("SELECT 1 FROM keys WHERE key LIKE 'plain %'")?.exists([])?
        {
            return Err(OpenError::Refused(
                "the subjects' keys must be wrapped by a master key before they go to PostgreSQL; set LOOM_MASTER_KEY and run `loom key rewrap` first",
            ));
        }
        // The write lock is held to the end. It stops a process that has opened the folder, but has not
        // yet registered as a node.
        db.execute_batch("BEGIN IMMEDIATE")?;
        Ok(Self { db, keys, folder: folder.into(), target, _opening: opening })
    }

    /// Marks the folder as copied, so that it no longer opens.
    pub(crate) fn mark_as_copied(&self) -> Result<(), Fault> {
        fs::write(self.folder.join(COPIED_FILE), &self.target)?;
        Ok(File::open(&self.folder)?.sync_all()?)
    }
}
