//! PostgreSQL, which any number of nodes can share.
//!
//! Writes queue in a few lanes, each with a thread and a connection, and whatever has queued up
//! shares one transaction. That takes all its [`Lock`]s first, in one order, so no two wait for each
//! other. Claims and leases have lanes of their own, and wait for no lock at all.

mod news;
mod session;
mod url;

use std::{
    any::Any,
    sync::{Arc, mpsc},
    thread,
};

use loom_journal::Digest;
pub(crate) use news::News;
use parking_lot::Mutex;
use regex::Regex;
pub(crate) use session::Session;
use tokio::sync::{Semaphore, oneshot};
pub use url::Url;

use crate::{
    Fault, OpenError, Result,
    sql::{Db, FORMAT_VERSION, Lock, SCHEMA, keys, params},
};

const WRITERS: usize = 3;
const READERS: usize = 4;
/// PostgreSQL's table of locks has room for 64 for each connection that it allows.
const MAX_GROUP: usize = 128;

type Value = Box<dyn Any + Send>;
type Work = Box<dyn FnOnce(&Session) -> Result<Value> + Send>;

struct Job {
    locks: Vec<Lock>,
    work: Work,
    reply: oneshot::Sender<Result<Value>>,
}

/// Which lane a write takes.
pub(crate) enum Lane {
    /// Two with the same first lock keep their order.
    Locking(Vec<Lock>),
    Claims,
    /// With no transaction.
    Leases,
}

pub(crate) struct Postgres {
    /// The writers', and then those of claims and of leases.
    lanes: Vec<mpsc::Sender<Job>>,
    readers: Arc<Readers>,
    pub(crate) news: News,
}

struct Readers {
    url: Url,
    idle: Mutex<Vec<Session>>,
    room: Semaphore,
}

fn key(lock: &Lock) -> i64 {
    let (kind, name) = match lock {
        Lock::Family(root) => ("family", &*root.0),
        Lock::Named(kind, name) => (*kind, &**name),
        Lock::Everything => ("", ""),
    };
    Digest::of(&[kind.as_bytes(), name.as_bytes()]).0 as i64
}

fn stopped<E>(_: E) -> Fault {
    Fault("its writer has stopped".into())
}

impl Postgres {
    /// Connects, and makes the tables if no node has yet.
    pub(crate) async fn open(url: Url) -> std::result::Result<Self, OpenError> {
        let first = url.clone();
        let session = tokio::task::spawn_blocking(move || migrate(&first)).await.map_err(stopped)??;
        let mut lanes = Vec::new();
        for lane in 0..WRITERS + 2 {
            let ((jobs, queue), url) = (mpsc::channel(), url.clone());
            thread::Builder::new()
                .name("loom-postgres".into())
                .spawn(move || serve(&url, &queue, lane <= WRITERS))?;
            lanes.push(jobs);
        }
        let (news, idle) = (News::start(url.clone()), vec![session].into());
        Ok(Self { lanes, readers: Arc::new(Readers { url, idle, room: Semaphore::new(READERS) }), news })
    }

    pub(crate) fn url(&self) -> &Url {
        &self.readers.url
    }

    pub(crate) async fn write<T: Send + 'static>(
        &self,
        lane: Lane,
        work: impl FnOnce(&Session) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let (lane, locks) = match lane {
            Lane::Locking(locks) => (key(&locks[0]).unsigned_abs() as usize % WRITERS, locks),
            Lane::Claims => (WRITERS, Vec::new()),
            Lane::Leases => (WRITERS + 1, Vec::new()),
        };
        let (reply, answer) = oneshot::channel();
        self.lanes[lane]
            .send(Job { locks, work: Box::new(|db| Ok(Box::new(work(db)?))), reply })
            .map_err(stopped)?;
        Ok(*answer.await.map_err(stopped)??.downcast().expect("the job's own value"))
    }

    /// Runs `work` on one snapshot.
    pub(crate) async fn read<T: Send + 'static>(
        &self,
        work: impl Fn(&Session) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let (_room, readers) = (self.readers.room.acquire().await, self.readers.clone());
        let attempt = move |session: Session| {
            // The snapshot holds no lock that a write needs, so it may be slow.
            session.run("BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY", &[])?;
            let value = work(&session)?;
            session.count("COMMIT", &[]).map(|_| (value, session))
        };
        let read = move || {
            let idle = readers.idle.lock().pop();
            // One that has been idle may have been closed by the server since.
            let tried = idle.and_then(|session| attempt(session).ok());
            let (value, session) = tried.map_or_else(|| attempt(Session::open(&readers.url)?), Ok)?;
            readers.idle.lock().push(session);
            Ok(value)
        };
        tokio::task::spawn_blocking(read).await.map_err(stopped)?
    }

    /// Runs `work` on a connection of its own, which may be idle in a transaction for as long as it likes.
    pub(crate) async fn apart<T: Send + 'static>(
        &self,
        begin: &'static str,
        work: impl FnOnce(&Session) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let url = self.readers.url.clone();
        let run = move || {
            let session = Session::open(&url)?;
            session.script(&format!(
                "SET idle_in_transaction_session_timeout = 0; SET enable_seqscan = on; {begin}"
            ))?;
            work(&session).and_then(|value| session.script("COMMIT").map(|()| value))
        };
        tokio::task::spawn_blocking(run).await.map_err(stopped)?
    }
}

/// Answers a lane's jobs. After any fault the connection is dropped, which rolls back.
fn serve(url: &Url, queue: &mpsc::Receiver<Job>, in_transactions: bool) {
    let mut idle = None;
    while let Ok(first) = queue.recv() {
        let (mut locks, mut works, mut replies) = (Vec::new(), Vec::new(), Vec::new());
        for job in [first].into_iter().chain(queue.try_iter()).take(MAX_GROUP) {
            locks.extend(job.locks);
            works.push(job.work);
            replies.push(job.reply);
        }
        let mut keys = Vec::from_iter(locks.iter().map(key));
        keys.sort_unstable();
        keys.dedup();
        let run = |session: Session| {
            if in_transactions {
                session.run("BEGIN ISOLATION LEVEL READ COMMITTED", &[])?;
            }
            if !locks.is_empty() {
                let everything = locks.contains(&Lock::Everything) || keys.len() > 4 * MAX_GROUP;
                session.lock(everything, if everything { &[] } else { &keys })?;
            }
            let values = works.into_iter().map(|work| work(&session)).collect::<Result<Vec<_>>>()?;
            if in_transactions {
                session.run("COMMIT", &[])?;
            }
            session.flush().map(|()| (values, session))
        };
        // A caller that has gone needs no reply.
        match idle.take().filter(Session::is_open).map_or_else(|| Session::open(url), Ok).and_then(run) {
            Ok((values, session)) => {
                replies.into_iter().zip(values).for_each(|(reply, it)| drop(reply.send(Ok(it))));
                idle = Some(session);
            }
            Err(fault) => replies.into_iter().for_each(|reply| drop(reply.send(Err(fault.clone())))),
        }
    }
}

/// The tables that SQLite has, in PostgreSQL's words. Text is ordered by its bytes, as there.
fn schema() -> String {
    let words = Regex::new(r"--.*|\b(INTEGER|TEXT|BLOB|STRICT(, WITHOUT ROWID)?)\b").expect("it is valid");
    let word = |found: &regex::Captures<'_>| match &found[0] {
        "INTEGER" => "BIGINT",
        "TEXT" => "TEXT COLLATE \"C\"",
        "BLOB" => "BYTEA",
        _ => "",
    };
    session::translate(&words.replace_all(&format!("{SCHEMA}{}", keys::SCHEMA), word))
}

fn migrate(url: &Url) -> std::result::Result<Session, OpenError> {
    let session = Session::open(url)?;
    let text = |sql: &str| {
        let mut text = None;
        session.each(sql, params![], &mut |row| row.get(0).map(|it| text = it).map(|()| false)).map(|()| text)
    };
    if text("SELECT current_setting('server_encoding')")? != Some(String::from("UTF8")) {
        return Err(OpenError::Refused(
            "its encoding is not UTF8; make one with `createdb --encoding UTF8 --template template0`",
        ));
    }
    let is_made = "SELECT relname::text FROM pg_class JOIN pg_namespace AS space ON space.oid = relnamespace
        WHERE relname = 'format' AND nspname = 'loom'";
    if text(is_made)?.is_none() {
        session.script("BEGIN ISOLATION LEVEL READ COMMITTED")?;
        session.lock(true, &[])?;
        // Again, as another node may have got the lock first.
        if text(is_made)?.is_none() {
            let format = format!("CREATE TABLE format AS SELECT {FORMAT_VERSION}::bigint AS version");
            session.script(&format!(
                "CREATE SCHEMA IF NOT EXISTS loom; CREATE SEQUENCE row_keys; {} {format}",
                schema()
            ))?;
        }
        session.script("COMMIT")?;
    }
    match text("SELECT version::text FROM format")?.and_then(|version| version.parse().ok()) {
        Some(version) if version > FORMAT_VERSION => Err(OpenError::Newer(version)),
        _ => Ok(session),
    }
}
