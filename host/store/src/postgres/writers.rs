//! The threads that write. Each writer has a queue and a connection, and the jobs that have queued up
//! share one transaction.
//!
//! A transaction takes all its [`Lock`]s first, in one global order, so two transactions cannot deadlock.
//!
//! Creates and appends go to one writer, because large groups are cheap. They use the general writers
//! while that writer is stalled. So does a write to a queue, whose many round trips would hold up the others.
//! Claims and leases have a writer each, and wait for no lock at all.

use std::{
    any::{Any, TypeId},
    collections::BTreeMap,
    io,
    sync::Arc,
    thread,
    time::{Duration, Instant},
};

use loom_journal::Digest;
use parking_lot::Mutex;
use tokio::sync::oneshot;

use super::{connection::PgConnection, faults::thread_stopped, url::DatabaseUrl};
use crate::{
    group_commit::write_group,
    sql::{
        db::Db,
        locks::{BatchWrite, Lock},
    },
    traits::Result,
    write_queue::{Groups, WriteQueue, write_queue},
};

/// A writer counts as stalled once its transaction has been open for this long.
const STALLED_AFTER: Duration = Duration::from_millis(50);
/// The most jobs in one transaction. PostgreSQL's lock table has space for 64 locks for each connection
/// that the server allows.
const MAX_GROUP: usize = 128;
/// A transaction that needs more locks than this takes the store-wide lock instead.
const MAX_LOCKS: usize = 4 * MAX_GROUP;

type Value = Box<dyn Any + Send>;
type Reply = oneshot::Sender<Result<Value>>;
/// Runs any number of jobs that have the same type of input, and returns a value for each.
type WriteFn = fn(&PgConnection, &[&Value]) -> Result<Vec<Value>>;

struct Job {
    locks: Vec<Lock>,
    input: Value,
    write: WriteFn,
}

/// Which writer runs a write.
pub(crate) enum WriteRoute {
    /// A general writer runs the write under these locks. The first lock picks the writer.
    Locking(Vec<Lock>),
    /// The writer of claims runs it.
    Claims,
    /// The writer of leases runs it, outside any transaction.
    Leases,
}

pub(crate) struct Writers {
    /// Runs each [`BatchWrite`].
    batching: Writer,
    general: [Writer; 2],
    claims: Writer,
    leases: Writer,
}

impl Writers {
    pub(super) fn start(url: &DatabaseUrl) -> io::Result<Self> {
        let start = || Writer::start(url, Mode::Transaction);
        Ok(Self {
            batching: start()?,
            general: [start()?, start()?],
            claims: start()?,
            leases: Writer::start(url, Mode::Autocommit)?,
        })
    }

    pub(crate) async fn write<T: Send + 'static, F: Fn(&PgConnection) -> Result<T> + Send + 'static>(
        &self,
        route: WriteRoute,
        work: F,
    ) -> Result<T> {
        let write: WriteFn =
            |db, works| works.iter().map(|work| downcast_ref::<F>(work)(db).map(boxed)).collect();
        let (writer, locks) = match route {
            WriteRoute::Locking(locks) => (self.general_writer(&locks[0]), locks),
            WriteRoute::Claims => (&self.claims, Vec::new()),
            WriteRoute::Leases => (&self.leases, Vec::new()),
        };
        writer.submit(Job { locks, input: boxed(work), write }).await
    }

    pub(crate) async fn write_batched<W: BatchWrite>(&self, input: W) -> Result<W::Output> {
        let write: WriteFn = |db, inputs| {
            let batch = Vec::from_iter(inputs.iter().map(|input| downcast_ref::<W>(input).clone()));
            Ok(W::write_batch(db, &batch)?.into_iter().map(boxed).collect())
        };
        let locks = input.locks();
        let writer = match locks.iter().find(|lock| matches!(lock, Lock::Queue(_))) {
            Some(queue) => self.general_writer(queue),
            None if self.batching.is_stalled() => self.general_writer(&locks[0]),
            None => &self.batching,
        };
        writer.submit(Job { locks, input: boxed(input), write }).await
    }

    fn general_writer(&self, first_lock: &Lock) -> &Writer {
        &self.general[advisory_id(first_lock).unsigned_abs() as usize % self.general.len()]
    }
}

/// Returns the number of the advisory lock that stands for `lock`. All nodes must compute the same number.
fn advisory_id(lock: &Lock) -> i64 {
    let (kind, name) = match lock {
        Lock::Family(root) => ("family", &*root.0),
        Lock::Named(kind, name) => (*kind, &**name),
        Lock::Queue(name) => ("queue", &**name),
        Lock::Everything => ("", ""),
    };
    Digest::of(&[kind.as_bytes(), name.as_bytes()]).0 as i64
}

fn boxed(value: impl Any + Send) -> Value {
    Box::new(value)
}

fn downcast_ref<T: 'static>(input: &Value) -> &T {
    input.downcast_ref().expect("a job's input has the type that its function takes")
}

/// Whether a writer wraps each group of jobs in a transaction.
#[derive(Clone, Copy, PartialEq)]
enum Mode {
    Transaction,
    Autocommit,
}

/// The handle of one writing thread. The thread ends when the handle is dropped.
struct Writer {
    jobs: WriteQueue<(Job, Reply)>,
    /// When the thread began its current group, or `None` if it is idle.
    busy_since: Arc<Mutex<Option<Instant>>>,
}

impl Writer {
    fn start(url: &DatabaseUrl, mode: Mode) -> io::Result<Self> {
        let (jobs, groups) = write_queue(MAX_GROUP);
        let writer = Self { jobs, busy_since: Arc::default() };
        let url = url.clone();
        let busy_since = writer.busy_since.clone();
        thread::Builder::new()
            .name("loom-postgres".into())
            .spawn(move || serve(&url, groups, &busy_since, mode))?;
        Ok(writer)
    }

    fn is_stalled(&self) -> bool {
        self.busy_since.lock().is_some_and(|since| since.elapsed() > STALLED_AFTER)
    }

    async fn submit<T: 'static>(&self, job: Job) -> Result<T> {
        let (reply, answer) = oneshot::channel();
        self.jobs.send((job, reply)).map_err(thread_stopped)?;
        let value = answer.await.map_err(thread_stopped)??;
        Ok(*value.downcast().expect("a job returns the type that its caller expects"))
    }
}

/// The loop of a writer's thread. After any fault it drops the connection, which rolls the transaction back.
fn serve(url: &DatabaseUrl, groups: Groups<(Job, Reply)>, busy_since: &Mutex<Option<Instant>>, mode: Mode) {
    let mut idle = None;
    let mut commit = |jobs: &[Job]| {
        let connection = match idle.take().filter(PgConnection::is_open) {
            Some(connection) => connection,
            None => PgConnection::open(url)?,
        };
        if mode == Mode::Transaction {
            connection.run("BEGIN ISOLATION LEVEL READ COMMITTED", &[])?;
        }
        let values = GroupPlan::new(jobs).run(&connection)?;
        if mode == Mode::Transaction {
            connection.run("COMMIT", &[])?;
        }
        connection.flush()?;
        idle = Some(connection);
        Ok(values)
    };
    for group in groups {
        let (jobs, replies): (Vec<_>, Vec<_>) = group.into_iter().unzip();
        *busy_since.lock() = Some(Instant::now());
        let results = write_group(&jobs, &mut commit);
        *busy_since.lock() = None;
        for (reply, result) in replies.into_iter().zip(results) {
            // The caller may have stopped waiting.
            let _ = reply.send(result);
        }
    }
}

/// The locks and the order of work for the jobs of one transaction.
///
/// The jobs are divided into rounds. A job's round comes after that of every earlier job with which it
/// shares a lock. So the jobs of one round are independent, and those of the same type run in one call.
struct GroupPlan<'a> {
    /// The advisory locks in ascending order, or `None` if the transaction takes the store-wide lock.
    locks: Option<Vec<i64>>,
    /// The calls, in the order of their rounds.
    calls: Vec<Call<'a>>,
}

/// The jobs of one round that have the same type.
struct Call<'a> {
    write: WriteFn,
    inputs: Vec<&'a Value>,
    /// The index of each job in its group.
    indexes: Vec<usize>,
}

impl<'a> GroupPlan<'a> {
    fn new(jobs: &'a [Job]) -> Self {
        let locks_everything = jobs.iter().any(|job| job.locks.contains(&Lock::Everything));
        let mut last_round_of_lock = BTreeMap::<i64, usize>::new();
        let mut calls = BTreeMap::<(usize, TypeId), Call<'a>>::new();
        for (index, job) in jobs.iter().enumerate() {
            let ids = Vec::from_iter(job.locks.iter().map(advisory_id));
            let round = if locks_everything || ids.is_empty() {
                // The locks do not show which jobs are independent, so the jobs run one by one.
                index
            } else {
                let last_conflict = ids.iter().filter_map(|id| last_round_of_lock.get(id)).max();
                last_conflict.map_or(0, |round| round + 1)
            };
            last_round_of_lock.extend(ids.into_iter().map(|id| (id, round)));

            let empty = Call { write: job.write, inputs: Vec::new(), indexes: Vec::new() };
            let call = calls.entry((round, (*job.input).type_id())).or_insert(empty);
            call.inputs.push(&job.input);
            call.indexes.push(index);
        }
        let locks = if locks_everything || last_round_of_lock.len() > MAX_LOCKS {
            None
        } else {
            Some(last_round_of_lock.into_keys().collect())
        };
        Self { locks, calls: calls.into_values().collect() }
    }

    /// Takes the locks and runs the jobs. Returns the values in the order of the jobs.
    fn run(self, connection: &PgConnection) -> Result<Vec<Value>> {
        match self.locks {
            None => connection.lock_everything()?,
            Some(locks) if locks.is_empty() => {}
            Some(locks) => connection.lock(&locks)?,
        }
        let mut values = Vec::new();
        for Call { write, inputs, indexes } in self.calls {
            values.extend(indexes.into_iter().zip(write(connection, &inputs)?));
            connection.close_batches()?;
        }
        values.sort_by_key(|(index, _)| *index);
        Ok(values.into_iter().map(|(_, value)| value).collect())
    }
}
