//! PostgreSQL, which any number of nodes can share.

mod arrays;
mod faults;
mod formats;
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
pub(crate) use session::Session;
use shared::SharedReads;
use tokio::sync::Semaphore;
pub use url::Url;

use crate::{Fault, OpenError, Result, sql::Db};

const READERS: usize = 4;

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
    Fault::passing("its writer has stopped")
}

impl Postgres {
    /// Connects, and makes or migrates the tables if no node has yet.
    pub(crate) async fn open(url: Url) -> std::result::Result<Self, OpenError> {
        let first = url.clone();
        let session =
            tokio::task::spawn_blocking(move || formats::open_current(&first)).await.map_err(stopped)??;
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
