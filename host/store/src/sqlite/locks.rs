//! Which nodes are alive. Each holds a lock on a file, which the OS frees the instant it dies.

use std::{
    any::Any,
    collections::BTreeMap,
    fs::{self, File, TryLockError},
    io::{self, ErrorKind},
    path::{Path, PathBuf},
    sync::{Arc, Weak},
};

use parking_lot::Mutex;

use crate::NodeId;

pub(crate) enum Locks {
    /// A folder of lock files, each named for its node.
    Files(PathBuf),
    Memory(Mutex<BTreeMap<i64, Weak<()>>>),
}

impl Locks {
    /// The node is alive until the result is dropped.
    pub(crate) fn join(&self, id: NodeId) -> io::Result<Box<dyn Any + Send + Sync>> {
        match self {
            Self::Files(folder) => {
                fs::create_dir_all(folder)?;
                // Locked before it has its name, or a neighbour could take it for dead.
                let unnamed = folder.join(format!("{}.new", id.0));
                let file = File::create(&unnamed)?;
                file.lock()?;
                fs::rename(unnamed, folder.join(id.0.to_string()))?;
                Ok(Box::new(file))
            }
            Self::Memory(nodes) => {
                let life = Arc::new(());
                nodes.lock().insert(id.0, Arc::downgrade(&life));
                Ok(Box::new(life))
            }
        }
    }

    pub(crate) fn is_alive(&self, id: NodeId) -> io::Result<bool> {
        match self {
            Self::Files(folder) => is_locked(&folder.join(id.0.to_string())),
            Self::Memory(nodes) => Ok(nodes.lock().get(&id.0).is_some_and(|life| life.strong_count() > 0)),
        }
    }

    pub(crate) fn alive(&self) -> io::Result<Vec<i64>> {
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

fn is_locked(path: &Path) -> io::Result<bool> {
    let file = match File::open(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(false),
        file => file?,
    };
    // Shared, so that two probes do not take each other for the owner.
    match file.try_lock_shared() {
        Ok(()) => {
            // Another probe may have removed it first.
            let _ = fs::remove_file(path);
            Ok(false)
        }
        Err(TryLockError::WouldBlock) => Ok(true),
        Err(TryLockError::Error(error)) => Err(error),
    }
}
