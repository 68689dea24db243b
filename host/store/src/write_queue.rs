//! The queue of a writer's thread, which decides how many writes share a commit.
//!
//! A commit costs as much CPU time as ten writes. While a caller's thread has other tasks to run, those tasks are
//! likely to write too, and the thread could not act on an answer anyway. So a group ends once a thread that has
//! queued a write has run out of tasks. A write that comes alone therefore does not wait.

use std::{
    pin::pin,
    sync::{
        Arc,
        mpsc::{self, Receiver, SendError, Sender, SyncSender},
    },
    task::{Context, Wake, Waker},
    time::Duration,
};

/// A group ends after this long, even if the callers' threads are still busy.
const MAX_WAIT: Duration = Duration::from_millis(2);

/// The callers' end of the queue. The groups end when this is dropped.
pub(crate) struct WriteQueue<T> {
    writes: Sender<T>,
    end_group: Waker,
}

/// The writer's end of the queue. It yields the writes in groups.
pub(crate) struct Groups<T> {
    writes: Receiver<T>,
    ends: Receiver<()>,
    max_size: usize,
    max_wait: Duration,
    /// True if the last group was full. The writes that it left behind have waited already.
    has_backlog: bool,
}

struct EndGroup(SyncSender<()>);

impl Wake for EndGroup {
    fn wake(self: Arc<Self>) {
        // If the channel is full, the group is already about to end.
        let _ = self.0.try_send(());
    }
}

/// Makes a queue whose groups have at most `max_size` writes.
pub(crate) fn write_queue<T>(max_size: usize) -> (WriteQueue<T>, Groups<T>) {
    let (write_sender, writes) = mpsc::channel();
    let (end_sender, ends) = mpsc::sync_channel(1);
    let queue = WriteQueue { writes: write_sender, end_group: Arc::new(EndGroup(end_sender)).into() };
    (queue, Groups { writes, ends, max_size, max_wait: MAX_WAIT, has_backlog: false })
}

impl<T> WriteQueue<T> {
    pub(crate) fn send(&self, write: T) -> Result<(), SendError<T>> {
        self.writes.send(write)?;
        // tokio calls the waker of `yield_now` once this thread has run the tasks that are ready.
        let _ = pin!(tokio::task::yield_now()).poll(&mut Context::from_waker(&self.end_group));
        Ok(())
    }
}

impl<T> Iterator for Groups<T> {
    type Item = Vec<T>;

    fn next(&mut self) -> Option<Vec<T>> {
        let first = self.writes.recv().ok()?;
        if !self.has_backlog {
            let _ = self.ends.recv_timeout(self.max_wait);
        }
        let group = Vec::from_iter([first].into_iter().chain(self.writes.try_iter()).take(self.max_size));
        self.has_backlog = group.len() == self.max_size;
        Some(group)
    }
}

#[cfg(test)]
mod tests {
    use std::thread;

    use futures_util::future::join_all;
    use tokio::sync::oneshot;

    use super::*;

    /// Runs a task for each of `writes`, and returns the size of the group that each write was in.
    async fn group_sizes(writes: usize) -> Vec<usize> {
        let (queue, mut groups) = write_queue::<oneshot::Sender<usize>>(100);
        // With no time limit, only the callers' thread can end a group.
        groups.max_wait = Duration::MAX;
        thread::spawn(move || {
            for group in groups {
                let size = group.len();
                group.into_iter().for_each(|reply| reply.send(size).unwrap());
            }
        });
        let queue = Arc::new(queue);
        let tasks = (0..writes).map(|_| {
            let queue = queue.clone();
            tokio::spawn(async move {
                let (reply, size) = oneshot::channel();
                queue.send(reply).unwrap();
                // This stands for the rest of the task's work, during which the writer could start too soon.
                thread::sleep(Duration::from_millis(1));
                size.await.unwrap()
            })
        });
        join_all(tasks).await.into_iter().map(Result::unwrap).collect()
    }

    #[tokio::test]
    async fn a_group_ends_when_the_callers_thread_has_no_more_tasks() {
        assert_eq!(group_sizes(1).await, [1]);
        assert_eq!(group_sizes(10).await, [10; 10]);
    }

    #[tokio::test]
    async fn a_busy_thread_does_not_hold_its_writes_back_for_ever() {
        let (queue, mut groups) = write_queue(2);
        (0..3).for_each(|write| queue.send(write).unwrap());
        // This blocks the thread, so only the time limit can end the first group.
        assert_eq!(groups.next(), Some(vec![0, 1]));
        // A write that did not fit does not wait again.
        groups.max_wait = Duration::MAX;
        assert_eq!(groups.next(), Some(vec![2]));
    }
}
