//! Writes queue in a few lanes, each with a thread and a connection, and whatever has queued up
//! shares one transaction. That takes all its [`Lock`]s first, in one order, so no two wait for each
//! other. Starts and appends share one lane, as large groups are cheap, and use the others only
//! while that one is held up. Claims and leases have lanes of their own, and wait for no lock at all.

use std::{
    any::{Any, TypeId},
    collections::BTreeMap,
    sync::{Arc, mpsc},
    thread,
    time::{Duration, Instant},
};

use loom_journal::Digest;
use parking_lot::Mutex;
use tokio::sync::oneshot;

use super::{Session, Url, stopped};
use crate::{
    Result,
    group::write_group,
    sql::{Db, Lock, Together},
};

const WRITERS: usize = 3;
const HELD_UP: Duration = Duration::from_millis(50);
/// PostgreSQL's table of locks has room for 64 for each connection that it allows.
const MAX_GROUP: usize = 128;

type Value = Box<dyn Any + Send>;
type Reply = oneshot::Sender<Result<Value>>;
/// Makes any number of writes of one type, and gives a result for each.
type Write = fn(&Session, &[&Value]) -> Result<Vec<Value>>;

struct Job {
    locks: Vec<Lock>,
    input: Value,
    write: Write,
}

/// Which lane a write takes.
pub(crate) enum Lane {
    /// The one that its first lock picks.
    Locking(Vec<Lock>),
    Claims,
    /// With no transaction.
    Leases,
}

/// The writers', and then those of claims and of leases.
pub(crate) struct Lanes(Vec<(mpsc::Sender<(Job, Reply)>, Began)>);

/// When a lane's open transaction began.
type Began = Arc<Mutex<Option<Instant>>>;

fn key(lock: &Lock) -> i64 {
    let (kind, name) = match lock {
        Lock::Family(root) => ("family", &*root.0),
        Lock::Named(kind, name) => (*kind, &**name),
        Lock::Everything => ("", ""),
    };
    Digest::of(&[kind.as_bytes(), name.as_bytes()]).0 as i64
}

fn place(lane: Lane) -> (usize, Vec<Lock>) {
    match lane {
        Lane::Locking(locks) => (1 + key(&locks[0]).unsigned_abs() as usize % (WRITERS - 1), locks),
        Lane::Claims => (WRITERS, Vec::new()),
        Lane::Leases => (WRITERS + 1, Vec::new()),
    }
}

fn unbox<T: 'static>(value: Value) -> T {
    *value.downcast().expect("the job's own type")
}

fn borrow<T: 'static>(value: &Value) -> &T {
    value.downcast_ref().expect("the job's own type")
}

fn boxed(value: impl Any + Send) -> Value {
    Box::new(value)
}

impl Lanes {
    pub(super) fn start(url: &Url) -> std::io::Result<Self> {
        let start = |lane| {
            let ((jobs, queue), url, began) = (mpsc::channel(), url.clone(), Began::default());
            let (thread, theirs) = (thread::Builder::new().name("loom-postgres".into()), began.clone());
            thread.spawn(move || serve(&url, &queue, &theirs, lane <= WRITERS)).map(|_| (jobs, began))
        };
        (0..WRITERS + 2).map(start).collect::<std::io::Result<_>>().map(Self)
    }

    pub(crate) async fn write<T: Send + 'static, F: Fn(&Session) -> Result<T> + Send + 'static>(
        &self,
        lane: Lane,
        work: F,
    ) -> Result<T> {
        self.send(place(lane), boxed(work), |db, all| {
            all.iter().map(|work| borrow::<F>(work)(db).map(boxed)).collect()
        })
        .await
    }

    pub(crate) async fn write_together<W: Together>(&self, write: W) -> Result<W::Output> {
        let write_all: Write = |db, all| {
            let writes = Vec::from_iter(all.iter().map(|write| borrow::<W>(write).clone()));
            Ok(W::write(db, &writes)?.into_iter().map(boxed).collect())
        };
        let is_held_up = self.0[0].1.lock().is_some_and(|began| began.elapsed() > HELD_UP);
        let (lane, locks) = place(Lane::Locking(write.locks()));
        self.send((if is_held_up { lane } else { 0 }, locks), boxed(write), write_all).await
    }

    async fn send<T: 'static>(
        &self,
        (lane, locks): (usize, Vec<Lock>),
        input: Value,
        write: Write,
    ) -> Result<T> {
        let (reply, answer) = oneshot::channel();
        self.0[lane].0.send((Job { locks, input, write }, reply)).map_err(stopped)?;
        answer.await.map_err(stopped)?.map(unbox)
    }
}

/// One transaction's jobs.
struct Group<'a> {
    /// The locks' keys, in order. `None` is for the whole store.
    locks: Option<Vec<i64>>,
    /// In order. No two jobs of a round have a lock in common, so those of one type go together.
    calls: Vec<Call<'a>>,
}

/// Jobs that are written as one.
struct Call<'a> {
    write: Write,
    inputs: Vec<&'a Value>,
    /// Each job's place in its group.
    places: Vec<usize>,
}

impl<'a> Group<'a> {
    fn of(jobs: &'a [Job]) -> Self {
        let is_whole = jobs.iter().any(|job| job.locks.contains(&Lock::Everything));
        let mut locks = BTreeMap::new();
        let mut calls = BTreeMap::<(usize, TypeId), Call<'a>>::new();
        for (at, job) in jobs.iter().enumerate() {
            let keys = Vec::from_iter(job.locks.iter().map(key));
            let free = keys.iter().map(|key| locks.get(key).map_or(0, |round| round + 1)).max();
            let round = free.filter(|_| !is_whole).unwrap_or(at);
            locks.extend(keys.into_iter().map(|key| (key, round)));
            let empty = Call { write: job.write, inputs: Vec::new(), places: Vec::new() };
            let call = calls.entry((round, (*job.input).type_id())).or_insert(empty);
            call.inputs.push(&job.input);
            call.places.push(at);
        }
        let locks =
            Some(Vec::from_iter(locks.into_keys())).filter(|locks| !is_whole && locks.len() <= 4 * MAX_GROUP);
        Self { locks, calls: calls.into_values().collect() }
    }

    /// The values are in the order of the jobs.
    fn write(self, session: &Session) -> Result<Vec<Value>> {
        match self.locks {
            None => session.lock_everything()?,
            Some(locks) if locks.is_empty() => {}
            Some(locks) => session.lock(&locks)?,
        }
        let mut values = Vec::new();
        for Call { write, inputs, places } in self.calls {
            values.extend(places.into_iter().zip(write(session, &inputs)?));
            session.settle()?;
        }
        values.sort_by_key(|(place, _)| *place);
        Ok(values.into_iter().map(|(_, value)| value).collect())
    }
}

/// Answers a lane's jobs. After any fault the connection is dropped, which rolls back.
fn serve(url: &Url, queue: &mpsc::Receiver<(Job, Reply)>, began: &Began, in_transactions: bool) {
    let mut idle = None;
    let mut commit = |jobs: &[Job]| {
        let session = idle.take().filter(Session::is_open).map_or_else(|| Session::open(url), Ok)?;
        if in_transactions {
            session.run("BEGIN ISOLATION LEVEL READ COMMITTED", &[])?;
        }
        let values = Group::of(jobs).write(&session)?;
        if in_transactions {
            session.run("COMMIT", &[])?;
        }
        session.flush()?;
        idle = Some(session);
        Ok(values)
    };
    for first in queue {
        let (jobs, replies): (Vec<_>, Vec<_>) =
            [first].into_iter().chain(queue.try_iter()).take(MAX_GROUP).unzip();
        *began.lock() = Some(Instant::now());
        let results = write_group(&jobs, &mut commit);
        *began.lock() = None;
        for (reply, result) in replies.into_iter().zip(results) {
            // A caller that has gone needs no reply.
            let _ = reply.send(result);
        }
    }
}
