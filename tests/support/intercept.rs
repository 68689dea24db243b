//! A store that passes each call through an [`Interceptor`], which may delay, fail or count the call.
//!
//! To inject faults in a test, implement [`Interceptor`] and give the engine an [`InterceptedStore`].
//! A new method of the store must be added to its trait's list below.
//!
//! `tests/support` is not a crate. A test binary includes this file with `#[path]`.

use std::{ops::RangeInclusive, path::Path, sync::Arc};

use loom_journal::{
    ChunkAddress, Digest, ExecutionId, Fingerprint, FrameNo, Millis, Packed, Record, Sequence, Usage,
};
use loom_store::*;
use tokio::sync::broadcast;

pub trait Interceptor: Send + Sync + 'static {
    /// Returns the real store.
    fn store(&self) -> &SqlStore;

    /// Wraps one call of the store's method named `method`. The call runs only if it is awaited.
    fn intercept<T: Send>(
        &self,
        method: &'static str,
        call: impl Future<Output = Result<T>> + Send,
    ) -> impl Future<Output = Result<T>> + Send;

    /// Override this method to read or change a commit before the store gets it.
    fn append(&self, commit: Arc<Commit>) -> impl Future<Output = Result<AppendOutcome>> + Send {
        self.intercept("append", self.store().append(commit))
    }

    /// Override this method to read or change a new execution before the store gets it.
    fn create(&self, execution: Arc<NewExecution>) -> impl Future<Output = Result<bool>> + Send {
        self.intercept("create", self.store().create(execution))
    }

    /// Called as soon as the store has written a claim, even if the node never gets the result.
    fn on_claim(&self, _: &Claim) {}

    /// Sends a line to the other nodes. By default the line is lost.
    fn broadcast(&self, _: String) {}

    fn listen(&self) -> Option<broadcast::Receiver<String>> {
        None
    }
}

pub struct InterceptedStore<I>(pub I);

/// Implements one of the store's traits for [`InterceptedStore`]. Each listed method goes through
/// [`Interceptor::intercept`]. The methods after `custom` are used as they are written.
macro_rules! intercept_trait {
    (
        impl $trait:ident { $(fn $name:ident($($argument:ident: $type:ty),*) -> $answer:ty;)* }
        $(custom { $($custom:tt)* })?
    ) => {
        #[async_trait::async_trait]
        impl<I: Interceptor> $trait for InterceptedStore<I> {
            $(async fn $name(&self, $($argument: $type),*) -> Result<$answer> {
                self.0.intercept(stringify!($name), self.0.store().$name($($argument),*)).await
            })*

            $($($custom)*)?
        }
    };
}

intercept_trait! {
    impl NodeRegistry {
        fn register_node() -> Membership;
        fn renew_lease(node: NodeId) -> Option<LeaseRenewal>;
        fn release_lease(node: NodeId) -> ();
    }
    custom {
        fn broadcast(&self, line: String) {
            self.0.broadcast(line);
        }

        fn listen(&self) -> Option<broadcast::Receiver<String>> {
            self.0.listen()
        }

        async fn wait_for_activity(&self, cursor: ActivityCursor) -> ActivityCursor {
            cursor
        }
    }
}

intercept_trait! {
    impl Scheduling {
        fn find_due(node: &ClaimingNode, root: Option<&ExecutionId>, now: Millis, limits: &ClaimLimits) -> DueWork;
        fn find_owned_due(node: NodeId, now: Millis) -> Vec<ExecutionId>;
        fn set_aside(id: &ExecutionId, node: NodeId, now: Millis, why: &str) -> ();
        fn spent(accounts: Vec<String>) -> Vec<Usage>;
    }
    custom {
        async fn claim(&self, id: &ExecutionId, node: &ClaimingNode, now: Millis) -> Result<Option<Claim>> {
            self.intercept_claim(self.0.store().claim(id, node, now)).await
        }

        async fn claim_even_if_idle(&self, id: &ExecutionId, node: &ClaimingNode) -> Result<Option<Claim>> {
            self.intercept_claim(self.0.store().claim_even_if_idle(id, node)).await
        }
    }
}

impl<I: Interceptor> InterceptedStore<I> {
    async fn intercept_claim(
        &self,
        claim: impl Future<Output = Result<Option<Claim>>> + Send,
    ) -> Result<Option<Claim>> {
        let call = async { Ok(claim.await?.inspect(|claim| self.0.on_claim(claim))) };
        self.0.intercept("claim", call).await
    }
}

intercept_trait! {
    impl Queues {
        fn advance_queue(rules: Arc<QueueRules>, now: Millis) -> ();
        fn called_tickets(id: &ExecutionId) -> Vec<Ticket>;
        fn queue_waits(scope: WaitScope, now: Millis, limit: usize) -> Vec<QueueWait>;
        fn queue_sizes(now: Millis) -> Vec<QueueSize>;
    }
}

intercept_trait! {
    impl EventLog {
        fn events(id: &ExecutionId, from: Sequence, limit: usize) -> Vec<Record>;
        fn checkpoint(id: &ExecutionId) -> Option<Packed>;
        fn segment(id: &ExecutionId, at: Sequence) -> Option<Packed>;
        fn chunks(addresses: Vec<ChunkAddress>) -> Vec<Option<Vec<u8>>>;
    }
    custom {
        async fn create(&self, execution: Arc<NewExecution>) -> Result<bool> {
            self.0.create(execution).await
        }

        async fn append(&self, commit: Arc<Commit>) -> Result<AppendOutcome> {
            self.0.append(commit).await
        }
    }
}

intercept_trait! {
    impl Mailbox {
        fn send_mail(mail: Arc<NewMail>) -> MailOutcome;
        fn read_mailbox(id: &ExecutionId, notices: MailNo, messages: MailNo) -> MailboxSnapshot;
        fn messages(id: &ExecutionId, topic: &str, after: MailNo) -> Vec<Message>;
        fn find_question(id: &ExecutionId, kind: QuestionKind, name: &str) -> Option<Question>;
        fn correlated_questions(tenant: Option<&str>, key: &str, limit: usize) -> Vec<(ExecutionId, Question)>;
        fn find_answered(once: Digest) -> Option<ExecutionId>;
        fn keep_early_mail(mail: Arc<EarlyMail>) -> bool;
        fn due_early_mail(now: Millis, skip: usize) -> Vec<DueEarlyMail>;
        fn drop_early_mail(id: &str) -> ();
    }
}

intercept_trait! {
    impl Queries {
        fn find(id: &ExecutionId) -> Option<Row>;
        fn find_head(id: &ExecutionId) -> Option<Row>;
        fn list(filter: &Filter) -> Vec<Row>;
        fn list_by_id(after: &str, before: &str, limit: usize) -> Vec<Row>;
        fn count_executions(failed_since: Millis) -> Vec<ExecutionGroup>;
    }
}

intercept_trait! {
    impl StateStore {
        fn get_value(key: &str) -> VersionedValue;
        fn list_values(prefix: &str) -> Vec<(String, VersionedValue)>;
        fn swap_value(key: &str, new: VersionedValue) -> bool;
        fn note_index(scope: &str, terms: Vec<i64>, limit: usize) -> (u64, Vec<Vec<u64>>);
        fn notes(scope: &str, numbers: Vec<u64>) -> Vec<String>;
        fn notes_of_subject(subject: &str) -> Vec<String>;
    }
}

intercept_trait! {
    impl DeploymentStore {
        fn deploy(deployment: Deployment) -> bool;
        fn deployment(versions: RangeInclusive<u64>) -> Option<Deployment>;
        fn put_module(fingerprint: &Fingerprint, bytes: Arc<[u8]>, now: Millis) -> ();
        fn module(fingerprint: &Fingerprint) -> Option<Vec<u8>>;
        fn sweep_modules(sweep: ModuleSweep) -> Vec<Fingerprint>;
    }
}

intercept_trait! {
    impl LogLifecycle {
        fn create_with_history(new: Arc<ExecutionWithHistory>) -> bool;
        fn compact(compaction: Arc<Compaction>) -> bool;
        fn delete(deletion: Arc<Deletion>) -> bool;
        fn set_legal_hold(id: &ExecutionId, hold: Option<&str>) -> bool;
        fn branches(name: Option<&str>, chain: Option<&ExecutionId>) -> Vec<(String, ExecutionId)>;
        fn move_branch(change: BranchMove) -> bool;
    }
}

intercept_trait! {
    impl DataProtection {
        fn subjects(tag: Option<&str>) -> Vec<Subject>;
        fn put_subject(subject: Subject) -> ();
        fn keyless_subjects() -> Vec<Subject>;
        fn shred(id: &ExecutionId, tombstone: Record) -> bool;
        fn encryption_key(id: &str) -> Option<String>;
        fn encryption_key_ids() -> Vec<String>;
        fn swap_encryption_key(id: &str, old: Option<&str>, new: &str) -> bool;
        fn backup_keys(path: &Path) -> ();
    }
    custom {
        fn leaves_copies_of_keys(&self) -> bool {
            false
        }
    }
}

intercept_trait! {
    impl Maintenance {
        fn probe_write(bytes: usize) -> ();
        fn list_faulty(limit: usize) -> Vec<Row>;
        fn backup(path: &Path) -> ();
        fn shrink() -> u64;
        fn trim_wal() -> bool;
    }
}

intercept_trait! {
    impl Requests {
        fn find_request(id: &ExecutionId, request: &str) -> Option<BegunRequest>;
        fn decide_posted(id: &ExecutionId, posting: Posting, verdict: &str) -> Option<String>;
        fn posted_verdict(id: &ExecutionId, posting: Posting) -> Option<String>;
        fn withdraw_posted(id: &ExecutionId, posting: Posting) -> Option<String>;
        fn call_path(from: &ExecutionId, to: &ExecutionId) -> Option<Vec<ExecutionId>>;
        fn due_for_pruning(now: Millis, limit: usize) -> Vec<Row>;
        fn forget_requests(id: &ExecutionId, requests: Arc<[Arc<str>]>, prune_at: Option<Millis>) -> ();
    }
}

intercept_trait! {
    impl Projections {
        fn projections() -> Vec<StoredProjection>;
        fn define_projections(version: u64, wanted: Arc<[ProjectionDefinition]>) -> ();
        fn drop_projection(id: ProjectionId) -> ();
        fn sweep_projection(id: ProjectionId) -> ();
        fn scan_for_projection(id: ProjectionId) -> ();
        fn marked_chains(id: ProjectionId, from: ChainKey) -> Option<MarkedChains>;
        fn is_folded(id: &ExecutionId) -> bool;
        fn save_folded(folded: Arc<Folded>) -> bool;
        fn projected_rows(filter: Arc<RowFilter>, page: RowPage) -> Option<Vec<FoundRow>>;
        fn projected_totals(filter: Arc<RowFilter>, wanted: WantedTotals) -> Option<Groups>;
    }
}

intercept_trait! {
    impl Schedules {
        fn schedule(name: &str) -> Option<ScheduleRow>;
        fn list_schedules(filter: &ScheduleFilter) -> Vec<ScheduleRow>;
        fn due_schedules(now: Millis, limit: usize) -> Vec<ScheduleRow>;
        fn swap_schedule(old: Option<&str>, new: Arc<ScheduleRow>) -> bool;
        fn delete_schedule(name: &str) -> ();
    }
}

intercept_trait! {
    impl Tasks {
        fn claim_tasks(claim: Arc<TaskClaim>) -> Vec<ClaimedTask>;
        fn find_task(handle: TaskHandle) -> Option<Task>;
        fn extend_task(task: &Task, until: Millis, progress: Option<String>) -> bool;
        fn excuse_task(task: &Task, until: Millis) -> ();
        fn return_task(task: &Task, turn: Millis) -> ();
        fn end_task(end: Arc<TaskEnd>) -> bool;
        fn recall_task(id: &ExecutionId, frame: FrameNo, interrupts: bool) -> bool;
        fn expired_tasks(now: Millis, limit: usize) -> Vec<Task>;
        fn task_queues() -> std::collections::BTreeSet<String>;
        fn task_backlog(queue: &str) -> TaskBacklog;
    }
}
