//! The store on SQLite: a data folder that the processes of one machine can share.

mod chunks;
mod database;
mod keys;
mod lifecycle;
mod lists;
mod nodes;
mod reads;
mod subjects;
mod sweeps;
mod turns;
mod writer;
mod writes;

use std::{collections::HashSet, ops::RangeInclusive, path::Path, sync::Arc};

use async_trait::async_trait;
use database::Database;
pub use database::OpenError;
use keys::Keys;
use loom_journal::{Address, Digest, ExecutionId, Fingerprint, Millis, Packed, Record, Sequence, Usage};
use nodes::Nodes;
use rusqlite::{OptionalExtension, params};

use crate::*;

/// A [`Store`] in one SQLite database.
pub struct SqliteStore {
    database: Database,
    keys: Keys,
    nodes: Arc<Nodes>,
}

impl SqliteStore {
    /// Whether `folder` holds a database.
    pub fn exists(folder: &Path) -> bool {
        folder.join(database::FILE).exists()
    }

    /// Opens the data folder, creating it if need be.
    pub fn open(folder: &Path) -> std::result::Result<Self, OpenError> {
        let database = Database::open(folder)?;
        Ok(Self {
            database,
            keys: Keys::Disk(folder.join(keys::FILE)),
            nodes: Arc::new(Nodes::Locks(folder.join("nodes"))),
        })
    }

    /// Makes the data folder, which must have no database, from a [backup](Store::backup) and its keys.
    /// `prepare` is given the copy before any other process can see it.
    pub async fn restore<E: From<OpenError>>(
        (backup, keys): (&Path, Option<&Path>),
        folder: &Path,
        prepare: impl AsyncFnOnce(Self) -> std::result::Result<(), E>,
    ) -> std::result::Result<(), E> {
        let scratch = database::stage(backup, keys, folder)?;
        prepare(Self::open(scratch.path())?).await?;
        Ok(database::publish(scratch.path(), folder)?)
    }

    /// How many subjects have no key, not even a destroyed one.
    pub async fn missing_keys(&self) -> Result<usize> {
        let ids = |db: &rusqlite::Connection| {
            reads::all(db, "SELECT id FROM subjects WHERE stage < 2", [], |row| row.get(0))
        };
        let (subjects, keys): (Vec<String>, _) =
            (self.database.read(ids).await?, HashSet::<String>::from_iter(self.key_ids().await?));
        Ok(subjects.iter().filter(|id| !keys.contains(*id)).count())
    }

    /// A store that keeps nothing and starts no thread, so it can run under a simulated clock.
    pub fn in_memory() -> std::result::Result<Self, OpenError> {
        Ok(Self {
            database: Database::in_memory()?,
            keys: Keys::in_memory()?,
            nodes: Arc::new(Nodes::Memory(Default::default())),
        })
    }
}

impl From<rusqlite::Error> for Fault {
    fn from(error: rusqlite::Error) -> Self {
        Self(error.to_string())
    }
}

impl From<std::io::Error> for Fault {
    fn from(error: std::io::Error) -> Self {
        Self(error.to_string())
    }
}

#[async_trait]
impl Store for SqliteStore {
    fn join(&self) -> Result<Node> {
        Ok(self.nodes.join()?)
    }

    async fn create(&self, execution: Arc<NewExecution>, owner: Option<NodeId>) -> Result<bool> {
        self.database.write(move |db| Ok(writes::start(db, &execution, owner)?.is_some())).await
    }

    async fn claim(&self, id: &ExecutionId, node: NodeId, now: Millis) -> Result<Option<Claim>> {
        let (id, nodes) = (id.clone(), self.nodes.clone());
        self.database.write(move |db| writes::claim(db, &nodes, &id, node, now)).await
    }

    async fn append(&self, commit: Arc<Commit>) -> Result<Appended> {
        self.database.write(move |db| writes::append(db, &commit)).await
    }

    async fn post(&self, post: Arc<Post>) -> Result<Posted> {
        self.database.write(move |db| writes::post_from_outside(db, &post)).await
    }

    async fn due(&self, node: NodeId, root: Option<&ExecutionId>, now: Millis, room: &Room) -> Result<Due> {
        let (root, nodes, room) = (root.cloned(), self.nodes.clone(), room.clone());
        self.database.read(move |db| sweeps::due(db, &nodes.alive()?, node, root.as_ref(), now, &room)).await
    }

    async fn find(&self, id: &ExecutionId) -> Result<Option<Row>> {
        let id = id.clone();
        self.database.read(move |db| reads::find(db, &id)).await
    }

    async fn head(&self, id: &ExecutionId) -> Result<Option<Row>> {
        let id = id.clone();
        self.database
            .read(move |db| reads::head(db, &id)?.map_or(Ok(None), |it| reads::find(db, &it.id)))
            .await
    }

    async fn list(&self, filter: &Filter) -> Result<Vec<Row>> {
        let filter = filter.clone();
        self.database.read(move |db| lists::list(db, &filter)).await
    }

    async fn census(&self, failed_since: Millis) -> Result<Vec<Group>> {
        self.database.read(move |db| lists::census(db, failed_since)).await
    }

    async fn events(&self, id: &ExecutionId, from: Sequence, limit: usize) -> Result<Vec<Record>> {
        let id = id.clone();
        self.database.read(move |db| reads::events(db, &id, from, limit)).await
    }

    async fn mail(&self, id: &ExecutionId, notices: MailNo, messages: MailNo) -> Result<Mail> {
        let id = id.clone();
        self.database.read(move |db| reads::mail(db, &id, notices, messages)).await
    }

    async fn messages(&self, id: &ExecutionId, topic: &str, after: MailNo) -> Result<Vec<Message>> {
        let (id, topic) = (id.clone(), topic.to_owned());
        self.database.read(move |db| reads::messages(db, &id, &topic, after)).await
    }

    async fn question(&self, id: &ExecutionId, kind: Asks, name: &str) -> Result<Option<Question>> {
        let (id, name) = (id.clone(), name.to_owned());
        self.database.read(move |db| reads::question(db, &id, kind, &name)).await
    }

    async fn correlated(
        &self,
        tenant: Option<&str>,
        key: &str,
        limit: usize,
    ) -> Result<Vec<(ExecutionId, Question)>> {
        let (tenant, key) = (tenant.unwrap_or_default().to_owned(), key.to_owned());
        self.database.read(move |db| reads::correlated(db, &tenant, &key, limit)).await
    }

    async fn answered(&self, once: Digest) -> Result<Option<ExecutionId>> {
        self.database.read(move |db| reads::answered(db, once)).await
    }

    async fn spent(&self, accounts: Vec<String>) -> Result<Vec<Usage>> {
        self.database.read(move |db| accounts.iter().map(|name| reads::spent(db, name)).collect()).await
    }

    async fn take_turn(&self, request: TurnRequest) -> Result<Turned> {
        let nodes = self.nodes.clone();
        self.database.write(move |db| turns::take(db, &nodes, &request)).await
    }

    async fn end_turn(&self, id: TurnId) -> Result<()> {
        self.database.write(move |db| turns::end(db, id)).await
    }

    async fn keyed(&self, key: &str) -> Result<Keyed> {
        let key = key.to_owned();
        self.database.read(move |db| reads::keyed(db, &key)).await
    }

    async fn keys(&self, prefix: &str) -> Result<Vec<(String, Keyed)>> {
        let prefix = prefix.to_owned();
        self.database.read(move |db| reads::keys(db, &prefix)).await
    }

    async fn swap(&self, key: &str, keyed: Keyed) -> Result<bool> {
        let key = key.to_owned();
        self.database.write(move |db| writes::swap(db, &key, &keyed)).await
    }

    async fn scan(&self, after: &str, before: &str, limit: usize) -> Result<Vec<Row>> {
        let (after, before) = (after.to_owned(), before.to_owned());
        self.database.read(move |db| lifecycle::scan(db, &after, &before, limit)).await
    }

    async fn checkpoint(&self, id: &ExecutionId) -> Result<Option<Packed>> {
        let id = id.clone();
        self.database.read(move |db| lifecycle::checkpoint(db, &id)).await
    }

    async fn segment(&self, id: &ExecutionId, at: Sequence) -> Result<Option<Packed>> {
        let id = id.clone();
        self.database.read(move |db| lifecycle::segment(db, &id, at)).await
    }

    async fn graft(&self, graft: Arc<Graft>) -> Result<bool> {
        self.database.write(move |db| lifecycle::graft(db, &graft)).await
    }

    async fn compact(&self, compaction: Arc<Compaction>) -> Result<bool> {
        self.database.write(move |db| lifecycle::compact(db, &compaction)).await
    }

    async fn delete(&self, deletion: Arc<Deletion>) -> Result<bool> {
        self.database.write(move |db| lifecycle::delete(db, &deletion)).await
    }

    async fn set_hold(&self, id: &ExecutionId, hold: Option<&str>) -> Result<bool> {
        let (id, hold) = (id.clone(), hold.map(String::from));
        self.database.write(move |db| lifecycle::set_hold(db, &id, hold.as_deref())).await
    }

    async fn branches(
        &self,
        name: Option<&str>,
        of: Option<&ExecutionId>,
    ) -> Result<Vec<(String, ExecutionId)>> {
        let (name, of) = (name.map(String::from), of.map(|id| id.0.clone()));
        self.database.read(move |db| lifecycle::branches(db, name.as_deref(), of.as_deref())).await
    }

    async fn move_branch(&self, change: BranchMove) -> Result<bool> {
        self.database.write(move |db| lifecycle::move_branch(db, &change)).await
    }

    async fn sweep_modules(&self, sweep: ModuleSweep) -> Result<Vec<Fingerprint>> {
        self.database.write(move |db| lifecycle::sweep_modules(db, &sweep)).await
    }

    async fn shrink(&self) -> Result<u64> {
        let mut total = 0;
        while let bytes @ 1.. = self.database.write(lifecycle::shrink).await? {
            total += bytes;
        }
        self.database.shrink_wal(total > 0).await.map(|()| total)
    }

    async fn chunks(&self, addresses: Vec<Address>) -> Result<Vec<Option<Vec<u8>>>> {
        self.database.read(move |db| chunks::read(db, &addresses)).await
    }

    async fn subjects(&self, tag: Option<&str>) -> Result<Vec<Subject>> {
        let tag = tag.map(String::from);
        self.database.read(move |db| subjects::find(db, tag.as_deref())).await
    }

    async fn put_subject(&self, subject: Subject) -> Result<()> {
        self.database.write(move |db| subjects::put(db, &subject)).await
    }

    async fn shred(&self, id: &ExecutionId, tombstone: Record) -> Result<bool> {
        let id = id.clone();
        self.database.write(move |db| subjects::shred(db, &id, &tombstone)).await
    }

    async fn key(&self, id: &str) -> Result<Option<String>> {
        let id = id.to_owned();
        self.keys.with(false, move |db| keys::get(db, &id)).await
    }

    async fn key_ids(&self) -> Result<Vec<String>> {
        self.keys.with(false, keys::ids).await
    }

    async fn swap_key(&self, id: &str, old: Option<&str>, new: &str) -> Result<bool> {
        let (id, old, new) = (id.to_owned(), old.map(String::from), new.to_owned());
        self.keys.with(true, move |db| keys::swap(db, &id, old.as_deref(), &new)).await
    }

    async fn backup_keys(&self, path: &Path) -> Result<()> {
        let path = path.to_owned();
        self.keys
            .with(false, move |db| database::copy(db, &path).map_err(|error| Fault(error.to_string())))
            .await
    }

    async fn put_module(&self, fingerprint: &Fingerprint, bytes: Arc<[u8]>, now: Millis) -> Result<()> {
        // To the minute, so that a command that changes nothing seldom writes.
        let sql = "INSERT INTO modules VALUES (?1, ?2, ?3)
            ON CONFLICT DO UPDATE SET kept_at = ?2 WHERE kept_at + 60000 < ?2";
        let key = fingerprint.0.clone();
        self.database.write(move |db| Ok(db.execute(sql, params![key, now, bytes]).map(drop)?)).await
    }

    async fn module(&self, fingerprint: &Fingerprint) -> Result<Option<Vec<u8>>> {
        let (sql, key) = ("SELECT bytes FROM modules WHERE fingerprint = ?1", fingerprint.0.clone());
        self.database.read(move |db| Ok(db.query_row(sql, [key], |row| row.get(0)).optional()?)).await
    }

    async fn deployment(&self, versions: RangeInclusive<u64>) -> Result<Option<Deployment>> {
        self.database.read(move |db| reads::deployment(db, versions.into_inner().into())).await
    }

    async fn deploy(&self, deployment: Deployment) -> Result<bool> {
        self.database.write(move |db| writes::deploy(db, &deployment)).await
    }

    async fn backup(&self, path: &Path) -> Result<()> {
        self.database.copy_to(path).await
    }

    async fn tidy(&self) -> Result<()> {
        self.database.shrink_wal(false).await
    }
}
