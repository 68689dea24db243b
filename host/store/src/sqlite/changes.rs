//! Telling that nothing in a data folder has changed, without reading it.
//!
//! Only a node writes, and each has a file among the [`Locks`] before it does. So while this
//! process has the only node, all that can happen is a commit of its own or a new file there.

use std::{io, path::Path, sync::OnceLock, time::Duration};

use tokio::{sync::watch, task::JoinSet, time::timeout};

use super::Locks;
use crate::Mark;

/// For a file system that does not tell of what another container does.
const LONGEST_WAIT: Duration = Duration::from_secs(10);

#[derive(Default)]
pub(crate) struct Changes {
    count: watch::Sender<Mark>,
    /// Started by the first wait. It stays empty where the OS cannot watch a folder.
    watcher: OnceLock<JoinSet<io::Result<()>>>,
}

fn note(count: &watch::Sender<Mark>) {
    count.send_modify(|mark| mark.0 += 1);
}

impl Changes {
    pub(super) fn note_commit(&self) {
        note(&self.count);
    }

    /// See [`Store::changed`](crate::Store::changed).
    pub(crate) async fn after(&self, mark: Mark, locks: &Locks) -> Mark {
        let Locks::Files(folder) = locks else { return mark };
        let watcher = self.watcher.get_or_init(|| {
            // A node may have come and gone before this.
            note(&self.count);
            JoinSet::from_iter(watch_folder(folder, self.count.clone()))
        });
        let mut count = self.count.subscribe();
        if *count.borrow() == mark && !watcher.is_empty() && locks.alive().is_ok_and(|all| all.len() == 1) {
            let _ = timeout(LONGEST_WAIT, count.changed()).await;
        }
        *count.borrow()
    }
}

/// Counts each node that joins, and each that is found dead.
#[cfg(target_os = "linux")]
fn watch_folder(
    folder: &Path,
    count: watch::Sender<Mark>,
) -> Option<impl Future<Output = io::Result<()>> + use<>> {
    use rustix::fs::inotify::{self, CreateFlags, WatchFlags};
    use tokio::{io::AsyncReadExt, net::unix::pipe::Receiver};

    let events = inotify::init(CreateFlags::NONBLOCK | CreateFlags::CLOEXEC).ok()?;
    inotify::add_watch(&events, folder, WatchFlags::MOVED_TO | WatchFlags::DELETE).ok()?;
    // It is read as a pipe is.
    let mut events = Receiver::from_owned_fd_unchecked(events).ok()?;
    Some(async move {
        while events.read(&mut [0; 1024]).await? > 0 {
            note(&count);
        }
        Ok(())
    })
}

#[cfg(not(target_os = "linux"))]
fn watch_folder(_: &Path, _: watch::Sender<Mark>) -> Option<std::future::Pending<io::Result<()>>> {
    None
}
