//! The one connection that writes. The writes that queue up during a commit share the next commit.
//!
//! Waking the writer's thread, and being woken by it, can take as long as a commit on a fast disk. So
//! while commits are fast and come one at a time, each caller commits inline, on its own thread.

use std::{
    any::Any,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
    thread::{self, JoinHandle},
    time::{Duration, Instant},
};

use parking_lot::Mutex;
use rusqlite::Connection;
use tokio::sync::oneshot;

use super::{
    activity::Activity,
    connection::{begin_write, run_and_commit, without_waiting},
};
use crate::{
    group_commit::write_group,
    traits::{Fault, Result},
    write_queue::{Groups, WriteQueue, write_queue},
};

/// A larger group would hold the write lock too long for other processes.
const MAX_GROUP: usize = 512;
/// A commit counts as fast if it takes less than this. An inline commit may block its caller's thread
/// for about this long.
const FAST_COMMIT: Duration = Duration::from_millis(2);
/// Callers commit inline while the streak of fast, ungrouped commits is in this range. Such a streak
/// shows that there is nothing to group. At the end of the range the streak restarts, because a caller
/// that never queues cannot see whether other tasks are waiting for its thread.
const INLINE_STREAK: std::ops::Range<u32> = 2..64;

type Value = Box<dyn Any + Send>;
type Work = Box<dyn Fn(&Connection) -> Result<Value> + Send>;
type Job = (Work, oneshot::Sender<Result<Value>>);

pub(crate) struct Writer {
    shared: Arc<Shared>,
    /// This is `None` only during `drop`.
    thread: Option<WriterThread>,
}

struct WriterThread {
    jobs: WriteQueue<Job>,
    handle: JoinHandle<()>,
}

/// The state that the callers share with the writer's thread.
struct Shared {
    connection: Mutex<WriteConnection>,
    /// The number of jobs that have been sent to the thread and not yet answered.
    queued: AtomicUsize,
    activity: Activity,
}

struct WriteConnection {
    db: Connection,
    /// The number of consecutive commits that were fast and had only one job.
    streak: u32,
}

impl WriteConnection {
    /// Runs `work` in the open transaction and commits. The transaction began at `began`, and holds
    /// `jobs` jobs.
    fn commit<T>(
        &mut self,
        began: Instant,
        jobs: usize,
        work: impl FnOnce(&Connection) -> Result<T>,
    ) -> Result<T> {
        let result = run_and_commit(&self.db, work);
        if jobs == 1 && began.elapsed() < FAST_COMMIT {
            self.streak = (self.streak + 1) % INLINE_STREAK.end;
        } else {
            self.streak = 0;
        }
        result
    }
}

impl Writer {
    pub(super) fn start(db: Connection) -> std::io::Result<Self> {
        let shared = Arc::new(Shared {
            connection: Mutex::new(WriteConnection { db, streak: 0 }),
            queued: 0.into(),
            activity: Activity::default(),
        });
        let (jobs, groups) = write_queue(MAX_GROUP);
        let handle = thread::Builder::new().name("loom-writer".into()).spawn({
            let shared = shared.clone();
            move || shared.serve(groups)
        })?;
        Ok(Self { shared, thread: Some(WriterThread { jobs, handle }) })
    }

    pub(super) fn activity(&self) -> &Activity {
        &self.shared.activity
    }

    pub(super) async fn write<T: Send + 'static>(
        &self,
        work: impl Fn(&Connection) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        if let Some(result) = self.shared.try_commit_inline(&work) {
            return result;
        }
        let stopped = || Fault::passing("the writer thread has stopped");
        let thread = self.thread.as_ref().expect("the thread is taken only on drop");
        let (reply, answer) = oneshot::channel();
        self.shared.queued.fetch_add(1, Relaxed);
        let work: Work = Box::new(move |db| Ok(Box::new(work(db)?)));
        thread.jobs.send((work, reply)).map_err(|_| stopped())?;
        let value = answer.await.map_err(|_| stopped())??;
        Ok(*value.downcast().expect("a job returns the type of its own work"))
    }
}

impl Drop for Writer {
    fn drop(&mut self) {
        if let Some(WriterThread { jobs, handle }) = self.thread.take() {
            drop(jobs);
            let _ = handle.join();
        }
    }
}

impl Shared {
    /// Commits `work` on the caller's thread. Returns `None`, without running `work`, if the job must queue.
    fn try_commit_inline<T>(&self, work: impl FnOnce(&Connection) -> Result<T>) -> Option<Result<T>> {
        let mut connection = self.connection.try_lock()?;
        if !INLINE_STREAK.contains(&connection.streak) || self.queued.load(Relaxed) != 0 {
            return None;
        }
        let began = Instant::now();
        without_waiting(|| begin_write(&connection.db)).ok()?;
        let result = connection.commit(began, 1, work);
        self.activity.record_commit();
        Some(result)
    }

    /// The loop of the writer's thread. It ends when the [`Writer`] is dropped.
    fn serve(&self, groups: Groups<Job>) {
        for group in groups {
            let (works, replies): (Vec<_>, Vec<_>) = group.into_iter().unzip();
            let results = write_group(&works, |works| self.commit(works));
            // The callers still hold what they share with their jobs, so they free it on the threads that made it.
            drop(works);
            self.activity.record_commit();
            self.queued.fetch_sub(replies.len(), Relaxed);
            for (reply, result) in replies.into_iter().zip(results) {
                // The caller may have stopped waiting.
                let _ = reply.send(result);
            }
        }
    }

    /// Runs `works` in one transaction.
    fn commit(&self, works: &[Work]) -> Result<Vec<Value>> {
        let mut connection = self.connection.lock();
        let began = Instant::now();
        begin_write(&connection.db)?;
        connection.commit(began, works.len(), |db| works.iter().map(|work| work(db)).collect())
    }
}
