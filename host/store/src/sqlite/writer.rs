//! The one connection that writes. Whatever queues up during a commit shares the next one.
//!
//! Waking the writer's thread and being woken by it can take as long as a fast disk's commit. So
//! while commits are quick and come one at a time, each caller makes its own.

use std::{
    any::Any,
    cell::Cell,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::Relaxed},
        mpsc,
    },
    thread::{self, JoinHandle},
    time::{Duration, Instant},
};

use parking_lot::Mutex;
use rusqlite::Connection;
use tokio::sync::oneshot;

use super::{Changes, groups::groups};
use crate::{Fault, Result, group::write_group};

/// Past this, one transaction would hold the write lock too long for other processes.
const MAX_GROUP: usize = 512;
/// A caller's thread may be blocked for about this long.
const QUICK: Duration = Duration::from_millis(2);
/// This many quick, lone commits in a row show that there is nothing to group. The count then starts
/// again, as a caller that never queues cannot see others waiting for its thread.
const CALM: std::ops::Range<u32> = 2..64;

type Value = Box<dyn Any + Send>;
type Work = Box<dyn Fn(&Connection) -> Result<Value> + Send>;
type Job = (Work, oneshot::Sender<Result<Value>>);

thread_local! {
    /// Set while a caller uses a connection on its own thread, where it must not wait for a lock.
    static IS_IMPATIENT: Cell<bool> = const { Cell::new(false) };
}

pub(super) fn impatiently<T>(work: impl FnOnce() -> T) -> T {
    IS_IMPATIENT.set(true);
    let result = work();
    IS_IMPATIENT.set(false);
    result
}

/// A busy handler. SQLite's own backs off to 100 ms, and a busy neighbour would starve it.
pub(super) fn wait_for_lock(tries: i32) -> bool {
    let waits = tries < 5000 && !IS_IMPATIENT.get();
    if waits {
        thread::sleep(Duration::from_millis(1));
    }
    waits
}

pub(crate) struct Writer {
    shared: Arc<Shared>,
    thread: Option<(mpsc::Sender<Job>, JoinHandle<()>)>,
}

struct Shared {
    desk: Mutex<Desk>,
    /// Jobs sent to the thread and not yet answered.
    queued: AtomicUsize,
    changes: Changes,
}

struct Desk {
    connection: Connection,
    calm: u32,
}

impl Desk {
    /// Completes the transaction of `jobs` callers, which began at `began`.
    fn commit<T>(
        &mut self,
        began: Instant,
        jobs: usize,
        work: impl FnOnce(&Connection) -> Result<T>,
    ) -> Result<T> {
        let result = complete(&self.connection, work);
        self.calm = if jobs == 1 && began.elapsed() < QUICK { (self.calm + 1) % CALM.end } else { 0 };
        result
    }
}

impl Writer {
    pub(super) fn start(connection: Connection) -> std::io::Result<Self> {
        let shared = Arc::new(Shared {
            desk: Mutex::new(Desk { connection, calm: 0 }),
            queued: 0.into(),
            changes: Changes::default(),
        });
        let ((jobs, queue), theirs) = (mpsc::channel(), shared.clone());
        let thread = thread::Builder::new().name("loom-writer".into()).spawn(move || theirs.serve(&queue))?;
        Ok(Self { shared, thread: Some((jobs, thread)) })
    }

    pub(super) fn changes(&self) -> &Changes {
        &self.shared.changes
    }

    pub(super) async fn write<T: Send + 'static>(
        &self,
        work: impl Fn(&Connection) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let is_calm = |desk: &parking_lot::MutexGuard<'_, Desk>| {
            CALM.contains(&desk.calm) && self.shared.queued.load(Relaxed) == 0
        };
        if let Some(mut desk) = self.shared.desk.try_lock().filter(is_calm) {
            let began = Instant::now();
            if impatiently(|| begin(&desk.connection, "BEGIN IMMEDIATE")).is_ok() {
                let result = desk.commit(began, 1, work);
                self.shared.changes.note_commit();
                return result;
            }
        }
        let ((reply, answer), stopped) = (oneshot::channel(), || Fault::passing("its writer has stopped"));
        self.shared.queued.fetch_add(1, Relaxed);
        let jobs = &self.thread.as_ref().expect("taken only on drop").0;
        jobs.send((Box::new(move |db| Ok(Box::new(work(db)?))), reply)).map_err(|_| stopped())?;
        Ok(*answer.await.map_err(|_| stopped())??.downcast().expect("the job's own value"))
    }
}

impl Drop for Writer {
    fn drop(&mut self) {
        if let Some((jobs, thread)) = self.thread.take() {
            drop(jobs);
            let _ = thread.join();
        }
    }
}

impl Shared {
    fn serve(&self, queue: &mpsc::Receiver<Job>) {
        for group in groups(queue, MAX_GROUP) {
            let (works, replies): (Vec<_>, Vec<_>) = group.into_iter().unzip();
            let results = write_group(&works, |works| self.commit(works));
            self.changes.note_commit();
            self.queued.fetch_sub(replies.len(), Relaxed);
            for (reply, result) in replies.into_iter().zip(results) {
                // A caller that has gone needs no reply.
                let _ = reply.send(result);
            }
        }
    }

    /// Runs `works` in one transaction.
    fn commit(&self, works: &[Work]) -> Result<Vec<Value>> {
        let mut desk = self.desk.lock();
        let began = Instant::now();
        begin(&desk.connection, "BEGIN IMMEDIATE")?;
        desk.commit(began, works.len(), |db| works.iter().map(|work| work(db)).collect())
    }
}

pub(super) fn begin(db: &Connection, statement: &str) -> Result<()> {
    Ok(db.prepare_cached(statement)?.execute([]).map(drop)?)
}

/// Runs `work` in the open transaction, and commits or rolls back.
pub(super) fn complete<T>(db: &Connection, work: impl FnOnce(&Connection) -> Result<T>) -> Result<T> {
    let result = work(db).and_then(|value| Ok(db.prepare_cached("COMMIT")?.execute([]).map(|_| value)?));
    if !db.is_autocommit() {
        db.execute_batch("ROLLBACK")?;
    }
    result
}
