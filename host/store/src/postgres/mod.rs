//! PostgreSQL, which any number of nodes can share.

mod arrays;
mod lanes;
mod news;
mod session;
mod shared;
mod url;

use std::sync::Arc;

pub(crate) use lanes::Lane;
use lanes::Lanes;
pub(crate) use news::News;
use parking_lot::Mutex;
use regex::Regex;
pub(crate) use session::Session;
use shared::SharedReads;
use tokio::sync::Semaphore;
pub use url::Url;

use crate::{
    Fault, OpenError, Result,
    sql::{Db, FORMAT_VERSION, SCHEMA, keys, params},
};

const READERS: usize = 4;
/// A step then finds room for its row's next version on the same page, and so changes no index.
const ROOMY_ROWS: &str = "ALTER TABLE executions SET (fillfactor = 50);";

pub(crate) struct Postgres {
    pub(crate) lanes: Lanes,
    pub(crate) shared: SharedReads,
    readers: Arc<Readers>,
    pub(crate) news: News,
}

struct Readers {
    url: Url,
    idle: Mutex<Vec<Session>>,
    room: Semaphore,
}

fn stopped<E>(_: E) -> Fault {
    Fault("its writer has stopped".into())
}

impl Postgres {
    /// Connects, and makes the tables if no node has yet.
    pub(crate) async fn open(url: Url) -> std::result::Result<Self, OpenError> {
        let first = url.clone();
        let session = tokio::task::spawn_blocking(move || migrate(&first)).await.map_err(stopped)??;
        let (lanes, news) = (Lanes::start(&url)?, News::start(url.clone()));
        let readers = Arc::new(Readers { url, idle: vec![session].into(), room: Semaphore::new(READERS) });
        Ok(Self { lanes, shared: SharedReads::default(), readers, news })
    }

    pub(crate) fn url(&self) -> &Url {
        &self.readers.url
    }

    /// Runs `work` on one snapshot.
    pub(crate) async fn read<T: Send + 'static>(
        &self,
        work: impl Fn(&Session) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        self.query(move |session| {
            // The snapshot holds no lock that a write needs, so it may be slow.
            session.run("BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY", &[])?;
            let value = work(session)?;
            session.count("COMMIT", &[]).map(|_| value)
        })
        .await
    }

    /// Runs `work` with no transaction, which one statement does not need.
    pub(crate) async fn query<T: Send + 'static>(
        &self,
        work: impl Fn(&Session) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let (_room, readers) = (self.readers.room.acquire().await, self.readers.clone());
        let attempt = move |session: Session| work(&session).map(|value| (value, session));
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
        session.lock_everything()?;
        // Again, as another node may have got the lock first.
        if text(is_made)?.is_none() {
            let format = format!("CREATE TABLE format AS SELECT {FORMAT_VERSION}::bigint AS version");
            session.script(&format!(
                "CREATE SCHEMA IF NOT EXISTS loom; CREATE SEQUENCE row_keys; {} {ROOMY_ROWS} {format}",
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
