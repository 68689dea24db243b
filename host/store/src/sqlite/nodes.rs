//! Which nodes are alive. Each holds a lock on a file, which the OS frees the instant it dies.

use std::{
    fs::{self, File, TryLockError},
    io::{self, ErrorKind},
    path::{Path, PathBuf},
    sync::{Arc, Weak},
};

use parking_lot::Mutex;

use crate::{Node, NodeId};

pub(super) enum Nodes {
    /// A folder of lock files, each named for its node.
    Locks(PathBuf),
    Memory(Mutex<Vec<Weak<()>>>),
}

impl Nodes {
    pub(super) fn join(&self) -> io::Result<Node> {
        match self {
            Self::Locks(folder) => {
                let id = NodeId(rand::random_range(1..i64::MAX));
                fs::create_dir_all(folder)?;
                // Locked before it has its name, or a neighbour could take it for dead.
                let unnamed = folder.join(format!("{}.new", id.0));
                let file = File::create(&unnamed)?;
                file.lock()?;
                fs::rename(unnamed, folder.join(id.0.to_string()))?;
                Ok(Node { id, proof_of_life: Box::new(file) })
            }
            Self::Memory(nodes) => {
                let (mut nodes, life) = (nodes.lock(), Arc::new(()));
                nodes.push(Arc::downgrade(&life));
                Ok(Node { id: NodeId(nodes.len() as i64), proof_of_life: Box::new(life) })
            }
        }
    }

    pub(super) fn is_alive(&self, id: NodeId) -> io::Result<bool> {
        match self {
            Self::Locks(folder) => is_locked(&folder.join(id.0.to_string())),
            Self::Memory(nodes) => Ok(nodes.lock()[id.0 as usize - 1].strong_count() > 0),
        }
    }

    pub(super) fn alive(&self) -> io::Result<Vec<i64>> {
        let known: Vec<i64> = match self {
            Self::Locks(folder) => fs::read_dir(folder)?
                .filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok())
                .collect(),
            Self::Memory(nodes) => (1..=nodes.lock().len() as i64).collect(),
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
