//! A store whose every call passes through something that may delay, fail or count it.

use std::{ops::RangeInclusive, path::Path, sync::Arc};

use loom_journal::{Address, Digest, ExecutionId, Fingerprint, Millis, Packed, Record, Sequence, Usage};
use loom_store::*;
use tokio::sync::broadcast;

pub trait Meddler: Send + Sync + 'static {
    fn store(&self) -> &SqlStore;

    /// `name` is the method's.
    fn meddle<T: Send>(
        &self,
        name: &'static str,
        call: impl Future<Output = Result<T>> + Send,
    ) -> impl Future<Output = Result<T>> + Send;

    fn append(&self, commit: Arc<Commit>) -> impl Future<Output = Result<Appended>> + Send {
        self.meddle("append", self.store().append(commit))
    }

    /// Is told of a claim the moment that it is written.
    fn claimed(&self, _: &Claim) {}

    fn broadcast(&self, _: String) {}

    fn listen(&self) -> Option<broadcast::Receiver<String>> {
        None
    }
}

pub struct Meddled<M>(pub M);

macro_rules! meddled {
    ($($name:ident($($argument:ident: $type:ty),*) -> $answer:ty;)*) => {
        #[async_trait::async_trait]
        impl<M: Meddler> Store for Meddled<M> {
            $(async fn $name(&self, $($argument: $type),*) -> Result<$answer> {
                self.0.meddle(stringify!($name), self.0.store().$name($($argument),*)).await
            })*

            async fn append(&self, commit: Arc<Commit>) -> Result<Appended> {
                self.0.append(commit).await
            }

            async fn claim(&self, id: &ExecutionId, node: &Claimant, now: Millis) -> Result<Option<Claim>> {
                let claim = async { Ok(self.0.store().claim(id, node, now).await?.inspect(|it| self.0.claimed(it))) };
                self.0.meddle("claim", claim).await
            }

            fn broadcast(&self, line: String) {
                self.0.broadcast(line);
            }

            fn listen(&self) -> Option<broadcast::Receiver<String>> {
                self.0.listen()
            }

            async fn changed(&self, mark: Mark) -> Mark {
                mark
            }

            fn leaves_copies_of_keys(&self) -> bool {
                false
            }
        }
    };
}

meddled! {
    join() -> Node;
    renew(node: NodeId) -> Option<Renewal>;
    leave(node: NodeId) -> ();
    create(execution: Arc<NewExecution>) -> bool;
    post(post: Arc<Post>) -> Posted;
    due(node: &Claimant, root: Option<&ExecutionId>, now: Millis, room: &Room) -> Due;
    set_aside(id: &ExecutionId, node: NodeId, now: Millis, why: &str) -> ();
    faulty(limit: usize) -> Vec<Row>;
    probe(bytes: usize) -> ();
    keep_early(mail: Arc<EarlyMail>) -> bool;
    ripe_early(now: Millis, skip: usize) -> Vec<RipeMail>;
    drop_early(id: &str) -> ();
    owned(node: NodeId, now: Millis) -> Vec<ExecutionId>;
    find(id: &ExecutionId) -> Option<Row>;
    head(id: &ExecutionId) -> Option<Row>;
    list(filter: &Filter) -> Vec<Row>;
    census(failed_since: Millis) -> Vec<Group>;
    events(id: &ExecutionId, from: Sequence, limit: usize) -> Vec<Record>;
    mail(id: &ExecutionId, notices: MailNo, messages: MailNo) -> Mail;
    messages(id: &ExecutionId, topic: &str, after: MailNo) -> Vec<Message>;
    question(id: &ExecutionId, kind: Asks, name: &str) -> Option<Question>;
    correlated(tenant: Option<&str>, key: &str, limit: usize) -> Vec<(ExecutionId, Question)>;
    answered(once: Digest) -> Option<ExecutionId>;
    spent(accounts: Vec<String>) -> Vec<Usage>;
    take_turn(request: TurnRequest) -> Turned;
    end_turn(id: TurnId) -> ();
    keyed(key: &str) -> Keyed;
    keys(prefix: &str) -> Vec<(String, Keyed)>;
    note_index(scope: &str, terms: Vec<i64>, most: usize) -> (u64, Vec<Vec<u64>>);
    notes(scope: &str, numbers: Vec<u64>) -> Vec<String>;
    notes_of(subject: &str) -> Vec<String>;
    swap(key: &str, keyed: Keyed) -> bool;
    scan(after: &str, before: &str, limit: usize) -> Vec<Row>;
    checkpoint(id: &ExecutionId) -> Option<Packed>;
    segment(id: &ExecutionId, at: Sequence) -> Option<Packed>;
    graft(graft: Arc<Graft>) -> bool;
    compact(compaction: Arc<Compaction>) -> bool;
    delete(deletion: Arc<Deletion>) -> bool;
    set_hold(id: &ExecutionId, hold: Option<&str>) -> bool;
    branches(name: Option<&str>, of: Option<&ExecutionId>) -> Vec<(String, ExecutionId)>;
    move_branch(change: BranchMove) -> bool;
    sweep_modules(sweep: ModuleSweep) -> Vec<Fingerprint>;
    shrink() -> u64;
    chunks(addresses: Vec<Address>) -> Vec<Option<Vec<u8>>>;
    subjects(tag: Option<&str>) -> Vec<Subject>;
    put_subject(subject: Subject) -> ();
    keyless_subjects() -> Vec<Subject>;
    shred(id: &ExecutionId, tombstone: Record) -> bool;
    key(id: &str) -> Option<String>;
    key_ids() -> Vec<String>;
    swap_key(id: &str, old: Option<&str>, new: &str) -> bool;
    backup_keys(path: &Path) -> ();
    put_module(fingerprint: &Fingerprint, bytes: Arc<[u8]>, now: Millis) -> ();
    module(fingerprint: &Fingerprint) -> Option<Vec<u8>>;
    deployment(versions: RangeInclusive<u64>) -> Option<Deployment>;
    deploy(deployment: Deployment) -> bool;
    backup(path: &Path) -> ();
    tidy() -> bool;
}
