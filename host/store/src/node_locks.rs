//! Tells which nodes of one machine are alive.
//!
//! Each node holds a lock on a file, and the OS releases that lock as soon as the node's process dies.

use std::{
    any::Any,
    collections::BTreeMap,
    fs::{self, File, TryLockError},
    io::{self, ErrorKind},
    path::{Path, PathBuf},
    sync::{Arc, Weak},
};

use parking_lot::Mutex;

use crate::traits::NodeId;

pub(crate) enum NodeLocks {
    /// A folder of lock files. Each file is named after its node's id.
    Files(PathBuf),
    /// For a store in memory: a weak reference to each node's guard.
    Memory(Mutex<BTreeMap<i64, Weak<()>>>),
}

impl NodeLocks {
    /// Returns a guard. The node is alive until the guard is dropped.
    pub(crate) fn acquire(&self, id: NodeId) -> io::Result<Box<dyn Any + Send + Sync>> {
        match self {
            Self::Files(folder) => {
                fs::create_dir_all(folder)?;
                // The file is locked before it gets its name. Otherwise another node could find it
                // unlocked, and conclude that this node is dead.
                let temporary = folder.join(format!("{}.new", id.0));
                let file = File::create(&temporary)?;
                file.lock()?;
                fs::rename(temporary, folder.join(id.0.to_string()))?;
                Ok(Box::new(file))
            }
            Self::Memory(nodes) => {
                let guard = Arc::new(());
                nodes.lock().insert(id.0, Arc::downgrade(&guard));
                Ok(Box::new(guard))
            }
        }
    }

    pub(crate) fn is_alive(&self, id: NodeId) -> io::Result<bool> {
        match self {
            Self::Files(folder) => is_locked(&folder.join(id.0.to_string())),
            Self::Memory(nodes) => Ok(nodes.lock().get(&id.0).is_some_and(|guard| guard.strong_count() > 0)),
        }
    }

    /// Returns the ids of the nodes that are alive.
    pub(crate) fn live_ids(&self) -> io::Result<Vec<i64>> {
        let known: Vec<i64> = match self {
            Self::Files(folder) => fs::read_dir(folder)?
                .filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok())
                .collect(),
            Self::Memory(nodes) => nodes.lock().keys().copied().collect(),
        };
        let mut alive = Vec::new();
        for id in known {
            if self.is_alive(NodeId(id))? {
                alive.push(id);
            }
        }
        Ok(alive)
    }
}

/// Returns true if a node holds the lock on `path`. Removes the file if no node does.
fn is_locked(path: &Path) -> io::Result<bool> {
    let file = match File::open(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(false),
        file => file?,
    };
    // The lock is shared, so that two nodes that check at once do not mistake each other for the holder.
    match file.try_lock_shared() {
        Ok(()) => {
            // Another node may have removed the file first.
            let _ = fs::remove_file(path);
            Ok(false)
        }
        Err(TryLockError::WouldBlock) => Ok(true),
        Err(TryLockError::Error(error)) => Err(error),
    }
}
