//! Decides how many writes share a commit.
//!
//! A commit costs as much CPU time as ten writes. So while several callers write at once, the writer
//! waits briefly for more writes. If none arrives, it stops waiting for a while.

use std::{sync::mpsc::Receiver, thread, time::Duration};

/// The sizes of the groups that wait. A smaller group means little load, and a larger group has little to
/// gain.
const SIZES_THAT_WAIT: std::ops::Range<usize> = 4..32;
const WAIT: Duration = Duration::from_micros(250);
/// After a wait that brought no further write, the next wait comes at least this many groups later.
const BACKOFF_GROUPS: u32 = 32;

/// Yields the items of `queue` in groups of up to `max_size`.
pub(super) fn groups<T>(queue: &Receiver<T>, max_size: usize) -> impl Iterator<Item = Vec<T>> {
    let mut backoff = 0_u32;
    queue.iter().map(move |first| {
        let mut group = Vec::from_iter([first].into_iter().chain(queue.try_iter()).take(max_size));
        let size = group.len();
        backoff = backoff.saturating_sub(1);
        if backoff == 0 && SIZES_THAT_WAIT.contains(&size) {
            thread::sleep(WAIT);
            group.extend(queue.try_iter().take(max_size - size));
            if group.len() == size {
                backoff = BACKOFF_GROUPS;
            }
        }
        group
    })
}
