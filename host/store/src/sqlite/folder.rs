//! The files of a data folder.

use std::{
    fs::{DirBuilder, File},
    io,
    os::unix::fs::DirBuilderExt,
    path::Path,
};

use crate::traits::{Fault, Result};

/// The database that holds everything but the encryption keys.
pub(crate) const DATABASE_FILE: &str = "loom.db";
/// The database that holds the encryption keys.
pub(super) const KEYS_FILE: &str = "keys.db";
/// The folder of the nodes' lock files.
pub(crate) const NODES_FOLDER: &str = "nodes";
/// Marks a folder that has been copied to PostgreSQL. Such a folder does not open.
pub(super) const COPIED_FILE: &str = "copied";

/// A disk with fewer free bytes than this counts as full, although a small commit may still fit in the WAL.
const MIN_FREE_BYTES: u64 = 1 << 20;

/// Creates a data folder if it does not exist. Only its owner can read it, because logs hold every input
/// and output.
pub(super) fn create(folder: &Path) -> io::Result<()> {
    DirBuilder::new().mode(0o700).recursive(true).create(folder)
}

/// Waits for the lock that a process holds while it opens the folder. Dropping the file releases the lock.
pub(super) fn lock_for_opening(folder: &Path) -> io::Result<File> {
    let file = File::create(folder.join("open.lock"))?;
    file.lock()?;
    Ok(file)
}

/// Fails if the file system that holds `path` reports that it is full.
pub(crate) fn check_space(path: &Path) -> Result<()> {
    match rustix::fs::statvfs(path) {
        // Some network file systems report zero for all sizes.
        Ok(disk) if disk.f_blocks > 0 && disk.f_bavail.saturating_mul(disk.f_frsize) < MIN_FREE_BYTES => {
            Err(Fault::passing("the disk is full"))
        }
        _ => Ok(()),
    }
}
