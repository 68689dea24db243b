//! Tells that nothing in a data folder has changed, without reading the database.
//!
//! Only a node writes, and each node creates its lock file before it writes. So while this process has
//! the only node, just two things can happen: this process commits, or a new lock file appears.

use std::{io, path::Path, sync::OnceLock, time::Duration};

use tokio::{sync::watch, task::JoinSet, time::timeout};

use crate::{node_locks::NodeLocks, traits::ActivityCursor};

/// A wait ends after this long in any case, because some file systems do not report what another
/// container does.
const LONGEST_WAIT: Duration = Duration::from_secs(10);

/// Counts this process's commits, and the changes to the folder of lock files.
#[derive(Default)]
pub(super) struct Activity {
    count: watch::Sender<ActivityCursor>,
    /// The task that watches the lock files. The first wait starts it. The set stays empty if the OS
    /// cannot watch a folder.
    watcher: OnceLock<JoinSet<io::Result<()>>>,
}

fn increment(count: &watch::Sender<ActivityCursor>) {
    count.send_modify(|cursor| cursor.0 += 1);
}

impl Activity {
    pub(super) fn record_commit(&self) {
        increment(&self.count);
    }

    /// See [`NodeRegistry::wait_for_activity`](crate::NodeRegistry::wait_for_activity).
    pub(super) async fn wait(&self, cursor: ActivityCursor, locks: &NodeLocks) -> ActivityCursor {
        let NodeLocks::Files(folder) = locks else { return cursor };
        let watcher = self.watcher.get_or_init(|| {
            // Another node may have started and stopped before the watch begins.
            increment(&self.count);
            JoinSet::from_iter(watch_folder(folder, self.count.clone()))
        });
        let mut count = self.count.subscribe();
        let is_only_node = || locks.live_ids().is_ok_and(|ids| ids.len() == 1);
        if *count.borrow() == cursor && !watcher.is_empty() && is_only_node() {
            let _ = timeout(LONGEST_WAIT, count.changed()).await;
        }
        *count.borrow()
    }
}

/// Returns a task that increments `count` whenever a node registers or is found dead.
#[cfg(target_os = "linux")]
fn watch_folder(
    folder: &Path,
    count: watch::Sender<ActivityCursor>,
) -> Option<impl Future<Output = io::Result<()>> + use<>> {
    use rustix::fs::inotify::{self, CreateFlags, WatchFlags};
    use tokio::{io::AsyncReadExt, net::unix::pipe::Receiver};

    let events = inotify::init(CreateFlags::NONBLOCK | CreateFlags::CLOEXEC).ok()?;
    inotify::add_watch(&events, folder, WatchFlags::MOVED_TO | WatchFlags::DELETE).ok()?;
    // An inotify descriptor can be read like a pipe.
    let mut events = Receiver::from_owned_fd_unchecked(events).ok()?;
    Some(async move {
        while events.read(&mut [0; 1024]).await? > 0 {
            increment(&count);
        }
        Ok(())
    })
}

#[cfg(not(target_os = "linux"))]
fn watch_folder(_: &Path, _: watch::Sender<ActivityCursor>) -> Option<std::future::Pending<io::Result<()>>> {
    None
}
