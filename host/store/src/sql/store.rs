//! The [`Store`] itself: which query each call runs, and which locks it takes.

use std::{collections::HashSet, ops::RangeInclusive, path::Path, sync::Arc};

use async_trait::async_trait;
use loom_journal::{Address, Digest, ExecutionId, Fingerprint, Millis, Packed, Record, Sequence, Usage};
use tokio::sync::broadcast;

use super::{
    Db, Lock, SqlStore,
    backend::Backend,
    chunks, damage, early, keys, lifecycle, lists,
    nodes::{self, Nodes},
    notes, params, reads, subjects, sweeps, turns, writes,
};
use crate::{postgres::Lane, *};

/// Reading this many takes less time than handing the work to another thread.
const FEW_EVENTS: usize = 32;
/// The key that a probe writes and removes.
const PROBE: &str = "#probe";

impl SqlStore {
    /// Sets aside the damaged rows that are due by `time`. A fault here must not fail the call that
    /// came upon them. They then stay where they are, and [`Store::faulty`] still names them.
    async fn set_damaged_aside(&self, time: Millis) {
        let rows = self.read(move |db| damage::due_and_damaged(db, time)).await.unwrap_or_default();
        if !rows.is_empty() {
            let _ = self.write(everything, move |db| damage::set_all_aside(db, &rows)).await;
        }
    }
}

#[async_trait]
impl Store for SqlStore {
    async fn join(&self) -> Result<Node> {
        let id = self.new_node_id();
        match *self.nodes {
            Nodes::Local(ref locks) => Ok(Node { id, lease: None, proof_of_life: locks.join(id)? }),
            Nodes::Leased(lease) => {
                self.write_in(|| Lane::Leases, move |db| nodes::join(db, id, lease)).await?;
                Ok(Node { id, lease: Some(lease), proof_of_life: Box::new(()) })
            }
        }
    }

    async fn renew(&self, node: NodeId) -> Result<Option<Renewal>> {
        self.write_in(|| Lane::Leases, move |db| nodes::renew(db, node)).await
    }

    async fn leave(&self, node: NodeId) -> Result<()> {
        self.write_in(|| Lane::Leases, move |db| nodes::leave(db, node)).await
    }

    fn broadcast(&self, line: String) {
        if let Backend::Postgres(postgres) = &self.backend {
            postgres.news.send(line);
        }
    }

    fn listen(&self) -> Option<broadcast::Receiver<String>> {
        if let Backend::Postgres(postgres) = &self.backend {
            Some(postgres.news.incoming.subscribe())
        } else {
            None
        }
    }

    async fn changed(&self, mark: Mark) -> Mark {
        match (&self.backend, &*self.nodes) {
            (Backend::Sqlite(database, _), Nodes::Local(locks)) => database.changed(mark, locks).await,
            _ => mark,
        }
    }

    async fn create(&self, execution: Arc<NewExecution>) -> Result<bool> {
        self.write_together(execution).await
    }

    async fn claim(&self, id: &ExecutionId, node: &Claimant, now: Millis) -> Result<Option<Claim>> {
        let (id, node, nodes) = (id.clone(), node.clone(), self.nodes.clone());
        self.write_in(|| Lane::Claims, move |db| writes::claim(db, &nodes, &id, &node, now)).await
    }

    async fn append(&self, commit: Arc<Commit>) -> Result<Appended> {
        let appended = self.write_together(commit.clone()).await?;
        // If the row's id was damaged while it had an owner, no sweep would ever come upon it.
        if appended == Appended::Fenced
            && commit.birth.is_none()
            && matches!(self.find(&commit.id).await, Ok(None))
        {
            self.set_damaged_aside(Millis::MAX).await;
        }
        Ok(appended)
    }

    async fn post(&self, post: Arc<Post>) -> Result<Posted> {
        let moved = post.clone();
        self.write(|| post.locks(), move |db| writes::post(db, &moved, true)).await
    }

    async fn due(
        &self,
        node: &Claimant,
        root: Option<&ExecutionId>,
        now: Millis,
        room: &Room,
    ) -> Result<Due> {
        let (node, root, nodes, room) = (node.clone(), root.cloned(), self.nodes.clone(), room.clone());
        let swept = self.read(move |db| sweeps::due(db, &nodes, &node, root.as_ref(), now, &room)).await?;
        if swept.has_met_damage {
            self.set_damaged_aside(now).await;
        }
        Ok(swept.due)
    }

    async fn set_aside(&self, id: &ExecutionId, node: NodeId, now: Millis, why: &str) -> Result<()> {
        let moved = id.clone();
        let why = why.to_owned();
        let nodes = self.nodes.clone();
        self.write(
            || vec![Lock::family(id)],
            move |db| damage::set_aside(db, &nodes, &moved, node, now, &why),
        )
        .await
    }

    async fn faulty(&self, limit: usize) -> Result<Vec<Row>> {
        self.read(move |db| damage::faulty(db, limit)).await
    }

    async fn probe(&self, bytes: usize) -> Result<()> {
        if let Backend::Sqlite(database, _) = &self.backend {
            database.check_space()?;
        }
        // The text is random, as PostgreSQL would compress any other.
        let filler: String =
            rand::random_iter().take(bytes).map(|byte: u8| char::from(b'0' + byte % 64)).collect();
        let write = move |db: &dyn Db| {
            db.run("INSERT INTO keyed (key, revision, value) VALUES (?1, 0, ?2)", params![PROBE, filler])?;
            db.run("DELETE FROM keyed WHERE key = ?1", params![PROBE])
        };
        self.write(|| vec![Lock::Named("key", PROBE.into())], write).await
    }

    async fn owned(&self, node: NodeId, now: Millis) -> Result<Vec<ExecutionId>> {
        self.read(move |db| sweeps::owned(db, node, now)).await
    }

    async fn find(&self, id: &ExecutionId) -> Result<Option<Row>> {
        let id = id.clone();
        self.peek(move |db| reads::find(db, &id)).await
    }

    async fn head(&self, id: &ExecutionId) -> Result<Option<Row>> {
        let id = id.clone();
        self.peek(move |db| reads::find_head(db, &id)).await
    }

    async fn list(&self, filter: &Filter) -> Result<Vec<Row>> {
        let filter = filter.clone();
        self.read(move |db| lists::list(db, &filter)).await
    }

    async fn census(&self, failed_since: Millis) -> Result<Vec<Group>> {
        self.read(move |db| lists::census(db, failed_since)).await
    }

    async fn events(&self, id: &ExecutionId, from: Sequence, limit: usize) -> Result<Vec<Record>> {
        let id = id.clone();
        let events = move |db: &dyn Db| reads::events(db, &id, from, limit);
        if limit <= FEW_EVENTS { self.peek(events).await } else { self.read(events).await }
    }

    async fn mail(&self, id: &ExecutionId, notices: MailNo, messages: MailNo) -> Result<Mail> {
        let id = id.clone();
        self.peek(move |db| reads::mail(db, &id, notices, messages)).await
    }

    async fn messages(&self, id: &ExecutionId, topic: &str, after: MailNo) -> Result<Vec<Message>> {
        let (id, topic) = (id.clone(), topic.to_owned());
        self.peek(move |db| reads::messages(db, &id, &topic, after)).await
    }

    async fn question(&self, id: &ExecutionId, kind: Asks, name: &str) -> Result<Option<Question>> {
        let (id, name) = (id.clone(), name.to_owned());
        self.peek(move |db| reads::question(db, &id, kind, &name)).await
    }

    async fn correlated(
        &self,
        tenant: Option<&str>,
        key: &str,
        limit: usize,
    ) -> Result<Vec<(ExecutionId, Question)>> {
        let (tenant, key) = (tenant.unwrap_or_default().to_owned(), key.to_owned());
        self.read(move |db| reads::correlated(db, &tenant, &key, limit)).await
    }

    async fn answered(&self, once: Digest) -> Result<Option<ExecutionId>> {
        self.peek(move |db| reads::answered(db, once)).await
    }

    async fn keep_early(&self, mail: Arc<EarlyMail>) -> Result<bool> {
        self.write(|| vec![Lock::table("early_mail")], move |db| early::keep(db, &mail)).await
    }

    async fn ripe_early(&self, now: Millis, skip: usize) -> Result<Vec<RipeMail>> {
        self.read(move |db| early::ripe(db, now, skip)).await
    }

    async fn drop_early(&self, id: &str) -> Result<()> {
        let id = id.to_owned();
        self.write(|| vec![Lock::table("early_mail")], move |db| early::drop_one(db, &id)).await
    }

    async fn spent(&self, accounts: Vec<String>) -> Result<Vec<Usage>> {
        self.peek(move |db| accounts.iter().map(|name| reads::spent(db, name)).collect()).await
    }

    async fn take_turn(&self, request: TurnRequest) -> Result<Turned> {
        let nodes = self.nodes.clone();
        self.write(|| vec![Lock::table("turns")], move |db| turns::take(db, &nodes, &request)).await
    }

    async fn end_turn(&self, id: TurnId) -> Result<()> {
        self.write(|| vec![Lock::table("turns")], move |db| turns::end(db, id)).await
    }

    async fn keyed(&self, key: &str) -> Result<Keyed> {
        let moved = key.to_owned();
        self.peek_together(|| format!("key {key}"), move |db| reads::keyed(db, &moved)).await
    }

    async fn keys(&self, prefix: &str) -> Result<Vec<(String, Keyed)>> {
        let prefix = prefix.to_owned();
        self.read(move |db| reads::keys(db, &prefix)).await
    }

    async fn note_index(&self, scope: &str, terms: Vec<i64>, most: usize) -> Result<(u64, Vec<Vec<u64>>)> {
        let scope = scope.to_owned();
        self.read(move |db| notes::index(db, &scope, &terms, most)).await
    }

    async fn notes(&self, scope: &str, numbers: Vec<u64>) -> Result<Vec<String>> {
        let scope = scope.to_owned();
        self.read(move |db| notes::texts(db, &scope, &numbers)).await
    }

    async fn notes_of(&self, subject: &str) -> Result<Vec<String>> {
        let subject = subject.to_owned();
        self.read(move |db| notes::of_subject(db, &subject)).await
    }

    async fn swap(&self, key: &str, keyed: Keyed) -> Result<bool> {
        let moved = key.to_owned();
        self.write(|| vec![Lock::Named("key", key.into())], move |db| writes::swap(db, &moved, &keyed)).await
    }

    async fn scan(&self, after: &str, before: &str, limit: usize) -> Result<Vec<Row>> {
        let (after, before) = (after.to_owned(), before.to_owned());
        self.read(move |db| lifecycle::scan(db, &after, &before, limit)).await
    }

    async fn checkpoint(&self, id: &ExecutionId) -> Result<Option<Packed>> {
        let id = id.clone();
        self.read(move |db| lifecycle::checkpoint(db, &id)).await
    }

    async fn segment(&self, id: &ExecutionId, at: Sequence) -> Result<Option<Packed>> {
        let id = id.clone();
        self.read(move |db| lifecycle::segment(db, &id, at)).await
    }

    async fn graft(&self, graft: Arc<Graft>) -> Result<bool> {
        self.write(everything, move |db| lifecycle::graft(db, &graft)).await
    }

    async fn compact(&self, compaction: Arc<Compaction>) -> Result<bool> {
        let lock = Lock::family(&compaction.row.id);
        self.write(|| vec![lock], move |db| lifecycle::compact(db, &compaction)).await
    }

    async fn delete(&self, deletion: Arc<Deletion>) -> Result<bool> {
        self.write(everything, move |db| lifecycle::delete(db, &deletion)).await
    }

    async fn set_hold(&self, id: &ExecutionId, hold: Option<&str>) -> Result<bool> {
        let (moved, hold) = (id.clone(), hold.map(String::from));
        self.write(|| vec![Lock::family(id)], move |db| lifecycle::set_hold(db, &moved, hold.as_deref()))
            .await
    }

    async fn branches(
        &self,
        name: Option<&str>,
        of: Option<&ExecutionId>,
    ) -> Result<Vec<(String, ExecutionId)>> {
        let (name, of) = (name.map(String::from), of.cloned());
        self.read(move |db| lifecycle::branches(db, name.as_deref(), of.as_ref())).await
    }

    async fn move_branch(&self, change: BranchMove) -> Result<bool> {
        self.write(|| vec![Lock::table("branches")], move |db| lifecycle::move_branch(db, &change)).await
    }

    async fn sweep_modules(&self, sweep: ModuleSweep) -> Result<Vec<Fingerprint>> {
        self.write(everything, move |db| lifecycle::sweep_modules(db, &sweep)).await
    }

    async fn shrink(&self) -> Result<u64> {
        match &self.backend {
            Backend::Sqlite(database, _) => database.shrink().await,
            // Its own vacuum makes the space free for later rows.
            Backend::Postgres(_) => Ok(0),
        }
    }

    async fn chunks(&self, addresses: Vec<Address>) -> Result<Vec<Option<Vec<u8>>>> {
        self.read(move |db| chunks::read(db, &addresses)).await
    }

    async fn subjects(&self, tag: Option<&str>) -> Result<Vec<Subject>> {
        let tag = tag.map(String::from);
        self.read(move |db| subjects::find(db, tag.as_deref())).await
    }

    async fn put_subject(&self, subject: Subject) -> Result<()> {
        let locks = vec![Lock::table("subjects"), Lock::Named("subject", subject.id.clone())];
        self.write(|| locks, move |db| subjects::put(db, &subject)).await
    }

    async fn keyless_subjects(&self) -> Result<Vec<Subject>> {
        // In this order, as a key is made before its subject.
        let (mut subjects, keys) = (self.read(subjects::unerased).await?, self.key_ids().await?);
        let keys: HashSet<&str> = keys.iter().map(String::as_str).collect();
        subjects.retain(|subject| !keys.contains(&*subject.id));
        Ok(subjects)
    }

    async fn shred(&self, id: &ExecutionId, tombstone: Record) -> Result<bool> {
        let (moved, locks) = (id.clone(), || vec![Lock::family(id), Lock::table("chunks")]);
        self.write(locks, move |db| subjects::shred(db, &moved, &tombstone)).await
    }

    fn leaves_copies_of_keys(&self) -> bool {
        matches!(self.backend, Backend::Postgres(_))
    }

    async fn key(&self, id: &str) -> Result<Option<String>> {
        let id = id.to_owned();
        self.read_keys(move |db| keys::get(db, &id)).await
    }

    async fn key_ids(&self) -> Result<Vec<String>> {
        self.read_keys(keys::ids).await
    }

    async fn swap_key(&self, id: &str, old: Option<&str>, new: &str) -> Result<bool> {
        let (id, old, new) = (id.to_owned(), old.map(String::from), new.to_owned());
        self.write_keys(move |db| keys::swap(db, &id, old.as_deref(), &new)).await
    }

    async fn backup_keys(&self, path: &Path) -> Result<()> {
        self.copy_keys_out(path.into()).await
    }

    async fn put_module(&self, fingerprint: &Fingerprint, bytes: Arc<[u8]>, now: Millis) -> Result<()> {
        let key = fingerprint.clone();
        self.write(|| vec![Lock::table("modules")], move |db| lifecycle::put_module(db, &key, &bytes, now))
            .await
    }

    async fn module(&self, fingerprint: &Fingerprint) -> Result<Option<Vec<u8>>> {
        let (sql, key) = ("SELECT bytes FROM modules WHERE fingerprint = ?1", fingerprint.clone());
        self.read(move |db| db.one(sql, params![key], |row| row.get(0))).await
    }

    async fn deployment(&self, versions: RangeInclusive<u64>) -> Result<Option<Deployment>> {
        let versions = versions.into_inner();
        self.peek_together(|| format!("deployment {versions:?}"), move |db| reads::deployment(db, versions))
            .await
    }

    async fn deploy(&self, deployment: Deployment) -> Result<bool> {
        self.write(everything, move |db| writes::deploy(db, &deployment)).await
    }

    async fn backup(&self, path: &Path) -> Result<()> {
        self.copy_out(path.into()).await
    }

    async fn tidy(&self) -> Result<bool> {
        match &self.backend {
            Backend::Sqlite(database, _) => database.shrink_wal(false).await,
            Backend::Postgres(_) => Ok(true),
        }
    }
}

fn everything() -> Vec<Lock> {
    vec![Lock::Everything]
}
