//! Builders and checks that several cases use.

use std::sync::Arc;

use loom_journal::{ExecutionId, Fingerprint, Proof, Record, Sequence, Status, Usage};
use loom_store::*;

pub async fn connect(url: &str) -> SqlStore {
    SqlStore::connect(DatabaseUrl::parse(url).unwrap(), 3_600_000).await.unwrap()
}

/// Describes `node` as a node that has no labels.
pub fn unlabelled(node: &Membership) -> ClaimingNode {
    ClaimingNode { id: node.id, labels: Some([].into()) }
}

/// Gives up the node's lease and drops its membership, so that every kind of store sees it as dead.
pub async fn stop_node(store: &dyn Store, node: Membership) {
    store.release_lease(node.id).await.unwrap();
}

pub trait ClaimableIds {
    fn claimable_ids(self) -> Vec<ExecutionId>;
}

impl ClaimableIds for DueWork {
    fn claimable_ids(self) -> Vec<ExecutionId> {
        self.claimable.into_iter().map(|execution| execution.id).collect()
    }
}

pub fn record(sequence: u64) -> Record {
    Record {
        sequence: Sequence(sequence),
        timestamp: 1000 + sequence,
        event_type: "NOTED".into(),
        metadata: "{}".into(),
        payload: format!(r#"{{"z":18446744073709551615,"\u0000":{sequence}}}"#),
        proof: Proof(vec![sequence as u8; 32]),
    }
}

pub fn new_execution(id: &str) -> NewExecution {
    NewExecution {
        id: id.into(),
        flow: "f".into(),
        module: Fingerprint::of(b""),
        first: record(0),
        chunks: vec![],
        wrapped_key: None,
        label: None,
        is_unowned: false,
        first_wait: FirstWait::Node(READY),
        follows: None,
        attribute_terms: Vec::new(),
        first_mail: None,
    }
}

/// Creates an execution in a commit of `node`. Returns `None` if the store refuses the commit.
pub async fn create_owned(store: &dyn Store, new: NewExecution, node: &Membership) -> Option<Receipt> {
    let commit = commit(&new.id.0, 0, 0);
    append(store, Commit { creates: Some((new.into(), node.id)), ..commit }).await
}

/// Registers a node, and creates the execution `id` with that node as its owner.
pub async fn node_owning(store: &dyn Store, id: &str) -> Membership {
    let node = store.register_node().await.unwrap();
    create_owned(store, new_execution(id), &node).await.unwrap();
    node
}

/// Makes a commit of `count` events that follow the event `after`.
pub fn commit(id: &str, after: u64, count: u64) -> Commit {
    Commit {
        id: id.into(),
        fence: Fence::FIRST,
        after: Sequence(after),
        mail_seen: MailNo(0),
        listing: None,
        release: false,
        paused_by: None,
        condition: None,
        creates: None,
        events: (after + 1..=after + count).map(record).collect(),
        chunks: vec![],
        changes: vec![],
    }
}

pub fn listing(status: Status, wake_at: Option<u64>) -> Option<Listing> {
    Some(Listing { wake_at, ..Listing::idle(status) })
}

pub fn new_mail(to: &str, at: u64, kind: MailKind) -> Arc<NewMail> {
    Arc::new(NewMail { to: to.into(), at, kind, body: at.to_string() })
}

pub fn message(to: &str, n: u64) -> Arc<NewMail> {
    new_mail(to, n, MailKind::Message { id: format!("m{n}"), topic: "t".into() })
}

/// Returns `None` if the store refuses the commit.
pub async fn append(store: &dyn Store, commit: Commit) -> Option<Receipt> {
    match store.append(commit.into()).await.unwrap() {
        AppendOutcome::Written(receipt) => Some(receipt),
        AppendOutcome::Fenced | AppendOutcome::ConditionFailed => None,
    }
}

/// Reads a whole log, page by page.
pub async fn read_log(store: &dyn Store, id: &str) -> Vec<Record> {
    let mut log = Vec::new();
    loop {
        let page = store.events(&id.into(), Sequence(log.len() as u64), 4000).await.unwrap();
        if page.is_empty() {
            return log;
        }
        log.extend(page);
    }
}

/// Checks that a store still creates executions after its sequential keys have run out.
/// `advance_keys` must bring the next key close to 2^31.
pub async fn use_up_the_keys(store: &dyn Store, advance_keys: impl FnOnce()) {
    let node = node_owning(store, "first").await;
    advance_keys();
    let names = Vec::from_iter((0..12).map(|no| format!("e{no}")));
    for (name, count) in names.iter().zip(1..) {
        let creates = Some((new_execution(name).into(), node.id));
        append(store, Commit { creates, ..commit(name, 0, count) }).await.unwrap();
    }
    for (name, count) in names.iter().zip(1..) {
        assert_eq!(read_log(store, name).await, Vec::from_iter((0..=count).map(record)), "{name}");
    }
}

/// Checks that concurrent writes through all of `stores`, which share one database, lose nothing.
pub async fn race(stores: &[&dyn Store]) {
    let store = stores[0];
    let names = Vec::from_iter((0..40).map(|no| format!("e{no}")));
    for name in names.iter().map(String::as_str).chain(["inbox"]) {
        node_owning(store, name).await;
    }
    let write = async |(name, store): (&String, &&dyn Store)| {
        let post = NewMail { to: "inbox".into(), at: 0, kind: MailKind::Notice, body: name.clone() };
        let changes = vec![Change::Spend("all".into(), Usage::from_amounts([1; 4])), Change::SendMail(post)];
        append(*store, Commit { changes, ..commit(name, 0, 1) }).await.unwrap();
        store.swap_value("k", VersionedValue { revision: 1, value: Some(name.clone()) }).await.unwrap()
    };
    let swapped = futures_util::future::join_all(names.iter().zip(stores.iter().cycle()).map(write)).await;
    assert_eq!(swapped.into_iter().filter(|has_won| *has_won).count(), 1);
    assert_eq!(store.spent(vec!["all".into()]).await.unwrap(), [Usage::from_amounts([40; 4])]);
    let mail = store.read_mailbox(&"inbox".into(), MailNo(0), MailNo(0)).await.unwrap();
    assert!(mail.notices.iter().map(|notice| notice.no.0).eq(1..=40));
}
