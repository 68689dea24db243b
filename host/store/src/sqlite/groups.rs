//! How many writes share a commit.
//!
//! A commit costs the processor as much as ten writes do. So while several callers write at once,
//! it waits a moment for more, and stops doing so for a while if none come.

use std::{sync::mpsc::Receiver, thread, time::Duration};

/// A smaller group shows little load, and a larger one has little to gain.
const WORTH_A_WAIT: std::ops::Range<usize> = 4..32;
const WAIT: Duration = Duration::from_micros(250);
/// How many groups go without a wait after one that was in vain.
const RESPITE: u32 = 32;

/// What comes from `queue`, in groups of up to `most`.
pub(super) fn groups<T>(queue: &Receiver<T>, most: usize) -> impl Iterator<Item = Vec<T>> {
    let mut respite = 0_u32;
    queue.iter().map(move |first| {
        let mut group = Vec::from_iter([first].into_iter().chain(queue.try_iter()).take(most));
        respite = respite.saturating_sub(1);
        if let (0, size) = (respite, group.len())
            && WORTH_A_WAIT.contains(&size)
        {
            thread::sleep(WAIT);
            group.extend(queue.try_iter().take(most - size));
            respite = if group.len() == size { RESPITE } else { 0 };
        }
        group
    })
}
