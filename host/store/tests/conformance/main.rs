//! What every store must do. Each case runs on each store.

mod cluster;
mod data_folder;
#[path = "../../../../tests/support/postgres.rs"]
#[expect(dead_code, reason = "the scenarios use the rest")]
mod postgres;

use std::sync::Arc;

use loom_journal::{
    Chunk, ExecutionId, Fingerprint, FrameNo, Packed, Proof, Record, Sequence, Status, Usage,
};
use loom_store::*;

macro_rules! cases {
    ($($case:ident),* $(,)?) => {$(
        mod $case {
            #[tokio::test]
            async fn on_disk() {
                let folder = tempfile::tempdir().unwrap();
                super::$case(&loom_store::SqlStore::open(folder.path()).unwrap()).await;
            }

            #[tokio::test]
            async fn on_postgres() {
                super::$case(&super::connect(&super::postgres::SHARED.database()).await).await;
            }

            #[tokio::test]
            async fn in_memory() {
                super::$case(&loom_store::SqlStore::in_memory().unwrap()).await;
            }
        }
    )*};
}

cases![
    an_id_is_taken_once,
    a_commit_creates_its_execution_once_and_never_joins_a_rival,
    births_and_appends_that_come_together_each_leave_their_row,
    only_a_dead_owner_is_replaced_and_then_it_is_fenced,
    a_repeated_commit_is_written_once,
    unseen_mail_keeps_an_execution_due,
    the_mailbox_belongs_to_the_chain,
    a_question_takes_one_reply_in_time,
    a_sweep_keeps_to_a_family_and_a_list_comes_in_pages,
    long_logs_come_back_whole,
    modules_and_deployments_are_kept,
    a_conditional_commit_is_all_or_nothing,
    turns_are_counted_across_nodes_and_die_with_theirs,
    a_deployment_wakes_what_an_earlier_one_held,
    tenants_are_swept_listed_and_asked_apart,
    a_census_names_the_oldest_whatever_its_key,
    a_key_is_swapped_once,
    a_log_is_compacted_once_and_its_owner_goes_on,
    a_deletion_takes_everything_unless_something_has_changed,
    a_module_goes_only_when_nothing_wants_it,
    a_closed_subject_begins_nothing_and_each_log_takes_one_tombstone,
    a_key_changes_only_from_what_was_read,
    only_a_node_with_its_label_takes_an_execution,
    racing_writers_lose_nothing,
    case_a_write_that_fails_for_good_fails_alone,
    only_its_owner_sets_an_execution_aside_and_mail_makes_it_due,
];

async fn connect(url: &str) -> SqlStore {
    SqlStore::connect(Url::parse(url).unwrap(), 3_600_000).await.unwrap()
}

fn plain(node: &Node) -> Claimant {
    Claimant { id: node.id, labels: Some([].into()) }
}

async fn die(store: &dyn Store, node: Node) {
    store.leave(node.id).await.unwrap();
}

fn record(sequence: u64) -> Record {
    Record {
        sequence: Sequence(sequence),
        timestamp: 1000 + sequence,
        event_type: "NOTED".into(),
        metadata: "{}".into(),
        payload: format!(r#"{{"z":18446744073709551615,"\u0000":{sequence}}}"#),
        proof: Proof(vec![sequence as u8; 32]),
    }
}

fn new(id: &str) -> NewExecution {
    NewExecution {
        id: id.into(),
        flow: "f".into(),
        module: Fingerprint::of(b""),
        first: record(0),
        chunks: vec![],
        seal: None,
        label: None,
        is_unowned: false,
    }
}

async fn born(store: &dyn Store, new: NewExecution, node: &Node) -> Option<Receipt> {
    let commit = commit(&new.id.0, 0, 0);
    append(store, Commit { birth: Some((new.into(), node.id)), ..commit }).await
}

async fn owned(store: &dyn Store, id: &str) -> Node {
    let node = store.join().await.unwrap();
    born(store, new(id), &node).await.unwrap();
    node
}

fn commit(id: &str, after: u64, count: u64) -> Commit {
    Commit {
        id: id.into(),
        fence: Fence::FIRST,
        after: Sequence(after),
        mail_seen: MailNo(0),
        listing: None,
        release: false,
        held_by: None,
        condition: None,
        birth: None,
        events: (after + 1..=after + count).map(record).collect(),
        chunks: vec![],
        changes: vec![],
    }
}

fn listing(status: Status, wake_at: Option<u64>) -> Option<Listing> {
    Some(Listing { wake_at, ..Listing::idle(status) })
}

fn mail(to: &str, at: u64, kind: PostKind) -> Arc<Post> {
    Arc::new(Post { to: to.into(), at, kind, body: at.to_string() })
}

fn message(to: &str, n: u64) -> Arc<Post> {
    mail(to, n, PostKind::Message { id: format!("m{n}"), topic: "t".into() })
}

async fn append(store: &dyn Store, commit: Commit) -> Option<Receipt> {
    match store.append(commit.into()).await.unwrap() {
        Appended::Written(receipt) => Some(receipt),
        Appended::Fenced | Appended::Unmet => None,
    }
}

async fn log(store: &dyn Store, id: &str) -> Vec<Record> {
    let mut log = Vec::new();
    loop {
        let page = store.events(&id.into(), Sequence(log.len() as u64), 4000).await.unwrap();
        if page.is_empty() {
            return log;
        }
        log.extend(page);
    }
}

async fn an_id_is_taken_once(store: &dyn Store) {
    assert!(store.create(new("a").into()).await.unwrap());
    assert!(!store.create(NewExecution { flow: "g".into(), ..new("a") }.into()).await.unwrap());
    let row = store.find(&"a".into()).await.unwrap().unwrap();
    assert_eq!((&*row.flow, row.listing), ("f", Listing::ready(Status::Pending)));
    assert_eq!(log(store, "a").await, [record(0)]);
}

async fn a_commit_creates_its_execution_once_and_never_joins_a_rival(store: &dyn Store) {
    let node = owned(store, "taken").await;
    let birth = |id, hash, count| {
        let first = Record { proof: Proof(vec![hash; 32]), ..record(0) };
        let mut commit = Commit {
            birth: Some((NewExecution { first, ..new(id) }.into(), node.id)),
            ..commit(id, 0, count)
        };
        commit.events.iter_mut().for_each(|event| event.proof.0[0] = hash);
        commit
    };
    for (id, count) in [("bare", 0), ("stepped", 2)] {
        for (hash, is_written) in [(7, true), (7, true), (8, false)] {
            assert_eq!(append(store, birth(id, hash, count)).await.is_some(), is_written, "{id} {hash}");
        }
        assert_eq!(log(store, id).await.len() as u64, 1 + count);
        assert_eq!(store.find(&id.into()).await.unwrap().unwrap().listing, Listing::ready(Status::Running));
    }
    assert_eq!(append(store, birth("taken", 7, 1)).await, None);
    assert_eq!(log(store, "taken").await, [record(0)]);
    assert_eq!(append(store, Commit { fence: Fence(9), ..birth("misfit", 7, 1) }).await, None);
    assert_eq!(store.find(&"misfit".into()).await.unwrap(), None);
}

async fn births_and_appends_that_come_together_each_leave_their_row(store: &dyn Store) {
    let (node, names) = (store.join().await.unwrap(), Vec::from_iter((0..60).map(|no| format!("e{no}"))));
    let (is_old, ends) = (|no: usize| no.is_multiple_of(3), |no: usize| no % 3 < 2);
    for name in names.iter().step_by(3) {
        born(store, new(name), &node).await.unwrap();
    }
    let write = |(no, name): (usize, &String)| {
        let birth = (!is_old(no)).then(|| (new(name).into(), node.id));
        let listing = listing(Status::Completed, None).filter(|_| ends(no));
        append(store, Commit { birth, listing, release: ends(no), ..commit(name, 0, 2) })
    };
    assert!(
        futures_util::future::join_all(names.iter().enumerate().map(write)).await.iter().all(Option::is_some)
    );
    for (no, name) in names.iter().enumerate() {
        let row = store.find(&name.as_str().into()).await.unwrap().unwrap();
        let status = if ends(no) { Status::Completed } else { Status::Running };
        assert_eq!(
            (row.listing.status, row.tip, row.link, row.started_at, row.updated_at),
            (status, Sequence(2), record(2).proof.link(), 1000, 1002),
            "{name}"
        );
        assert_eq!(log(store, name).await, [0, 1, 2].map(record));
    }
    assert_eq!(store.owned(node.id, 0).await.unwrap().len(), 20);
}

/// `age` brings the next key close to 2^31.
async fn outlive_the_keys(store: &dyn Store, age: impl FnOnce()) {
    let node = owned(store, "first").await;
    age();
    let names = Vec::from_iter((0..12).map(|no| format!("e{no}")));
    for (name, count) in names.iter().zip(1..) {
        let birth = Some((new(name).into(), node.id));
        append(store, Commit { birth, ..commit(name, 0, count) }).await.unwrap();
    }
    for (name, count) in names.iter().zip(1..) {
        assert_eq!(log(store, name).await, Vec::from_iter((0..=count).map(record)), "{name}");
    }
}

async fn only_a_dead_owner_is_replaced_and_then_it_is_fenced(store: &dyn Store) {
    let (first, second, id) = (owned(store, "a").await, store.join().await.unwrap(), ExecutionId::from("a"));
    assert_eq!(store.claim(&id, &plain(&second), 0).await.unwrap(), None);
    assert_eq!(store.due(&plain(&second), None, 0, &Room::each(9)).await.unwrap().claimable, []);
    die(store, first).await;
    assert_eq!(
        store.due(&plain(&second), None, 0, &Room::each(9)).await.unwrap().claimable,
        std::slice::from_ref(&id)
    );
    let claim = store.claim(&id, &plain(&second), 0).await.unwrap().unwrap();
    assert!(claim.interrupted);

    assert_eq!(append(store, commit("a", 0, 1)).await, None, "the old fence");
    assert_eq!(append(store, Commit { fence: claim.fence, ..commit("a", 4, 1) }).await, None, "a wrong tip");
    append(store, Commit { fence: claim.fence, release: true, ..commit("a", 0, 1) }).await.unwrap();
    assert_eq!(append(store, Commit { fence: claim.fence, ..commit("a", 1, 1) }).await, None, "let go");
    assert!(!store.claim(&id, &plain(&store.join().await.unwrap()), 0).await.unwrap().unwrap().interrupted);
    assert_eq!(log(store, "a").await, [record(0), record(1)]);
}

async fn a_repeated_commit_is_written_once(store: &dyn Store) {
    let _nodes = (owned(store, "a").await, owned(store, "b").await);
    let changes = vec![Change::Spawn(new("a/c")), Change::Post((*mail("b", 5, PostKind::Notice)).clone())];
    let commit = Commit { changes, ..commit("a", 0, 2) };
    for _ in 0..2 {
        assert_eq!(append(store, commit.clone()).await.unwrap().posted_to, ["b".into()]);
    }
    assert_eq!((log(store, "a").await.len(), log(store, "a/c").await.len()), (3, 1));
    assert_eq!(store.mail(&"b".into(), MailNo(0), MailNo(0)).await.unwrap().notices.len(), 1);
}

async fn unseen_mail_keeps_an_execution_due(store: &dyn Store) {
    let node = owned(store, "a").await;
    store.post(message("a", 1)).await.unwrap();
    let park = Commit { listing: listing(Status::Suspended, Some(70)), ..commit("a", 0, 0) };
    assert_eq!(append(store, park.clone()).await.unwrap().mail, MailNo(1));
    let due = store.due(&plain(&node), None, 10, &Room::each(9)).await.unwrap();
    assert_eq!((due.mailed, due.earliest), (vec!["a".into()], Some(READY)));

    append(store, Commit { mail_seen: MailNo(1), release: true, ..park }).await.unwrap();
    let quiet = Due { earliest: Some(70), upcoming: Some(70), ..Due::default() };
    assert_eq!(store.due(&plain(&node), None, 69, &Room::each(9)).await.unwrap(), quiet);
    assert_eq!(store.claim(&"a".into(), &plain(&node), 69).await.unwrap(), None);
    assert_eq!(store.due(&plain(&node), None, 70, &Room::each(9)).await.unwrap().claimable, ["a".into()]);
}

async fn the_mailbox_belongs_to_the_chain(store: &dyn Store) {
    let _node = owned(store, "a").await;
    for n in 1..=2 {
        assert_eq!(store.post(message("a", n)).await.unwrap(), Posted::Accepted("a".into()));
    }
    let changes = vec![Change::Consume(MailNo(1)), Change::Continue(new("a~1"))];
    append(store, Commit { changes, listing: listing(Status::Continued, None), ..commit("a", 0, 1) }).await;
    assert_eq!(store.find(&"a".into()).await.unwrap().unwrap().listing.wake_at, None);
    assert_eq!(store.head(&"a".into()).await.unwrap().unwrap().id, "a~1".into());
    assert_eq!(store.post(message("a", 1)).await.unwrap(), Posted::Duplicate("a~1".into()));
    assert_eq!(store.post(message("a", 3)).await.unwrap(), Posted::Accepted("a~1".into()));
    let inbox = store.messages(&"a~1".into(), "t", MailNo(0)).await.unwrap();
    assert_eq!(inbox.iter().map(|it| (it.no.0, &*it.id)).collect::<Vec<_>>(), [(2, "m2"), (3, "m3")]);
    assert_eq!(store.mail(&"a~1".into(), MailNo(0), MailNo(2)).await.unwrap().topics, ["t"]);

    append(store, Commit { listing: listing(Status::Failed, None), ..commit("a~1", 0, 1) }).await.unwrap();
    assert_eq!(store.post(message("a", 4)).await.unwrap(), Posted::Ended(Status::Failed));
    assert_eq!(store.post(mail("a", 5, PostKind::Notice)).await.unwrap(), Posted::Ended(Status::Failed));
    assert_eq!(store.post(mail("a", 6, PostKind::Revival)).await.unwrap(), Posted::Accepted("a~1".into()));
    assert_eq!(store.post(message("b", 1)).await.unwrap(), Posted::Missing);
}

async fn a_question_takes_one_reply_in_time(store: &dyn Store) {
    let _node = owned(store, "a").await;
    let ask = |frame, id: &str| {
        let (kind, name) = (Asks::Answer, "ok".into());
        Change::Ask(Question {
            digest: loom_journal::Digest(u128::MAX),
            correlation_key: Some("k".into()),
            frame: FrameNo(frame),
            kind,
            id: id.into(),
            name,
            deadline: Some(50),
            schema: None,
            cause: None,
        })
    };
    let reply = async |frame, id: &str, at| {
        store
            .post(mail(
                "a",
                at,
                PostKind::Reply {
                    id: id.into(),
                    frame: FrameNo(frame),
                    digest: loom_journal::Digest(u128::MAX),
                    once: None,
                },
            ))
            .await
            .unwrap()
    };
    let find =
        async |name| store.question(&"a".into(), Asks::Answer, name).await.unwrap().map(|it| it.frame.0);
    append(store, Commit { changes: vec![ask(0, "ok"), ask(1, "ok#1")], ..commit("a", 0, 1) }).await;
    assert_eq!((find("ok").await, find("ok#1").await, find("no").await), (Some(0), Some(1), None));

    assert_eq!(reply(0, "x", 49).await, Posted::Accepted("a".into()));
    assert_eq!(reply(0, "x", 49).await, Posted::Duplicate("a".into()));
    assert_eq!(reply(0, "y", 49).await, Posted::Closed);
    assert_eq!(find("ok").await, Some(1));
    assert_eq!(reply(1, "z", 50).await, Posted::Closed);
    append(store, Commit { changes: vec![Change::Close(FrameNo(1))], ..commit("a", 1, 1) }).await;
    assert_eq!(reply(1, "z", 49).await, Posted::Closed);
}

async fn a_sweep_keeps_to_a_family_and_a_list_comes_in_pages(store: &dyn Store) {
    for id in ["é%", "é%/c", "é%b", "é%~1", "éx/c"] {
        store.create(new(id).into()).await.unwrap();
    }
    let (node, root) = (store.join().await.unwrap(), ExecutionId::from("é%"));
    let family = ["é%", "é%/c", "é%~1"].map(ExecutionId::from);
    let mut due = store.due(&plain(&node), Some(&root), 0, &Room::each(9)).await.unwrap().claimable;
    due.sort();
    assert_eq!(due, family);
    let list =
        async |filter| store.list(&filter).await.unwrap().into_iter().map(|row| row.id).collect::<Vec<_>>();
    let filter = Filter { limit: 2, ..Filter::default() };
    assert_eq!(list(filter.clone()).await, ["éx/c".into(), "é%~1".into()]);
    let time = store.find(&root).await.unwrap().unwrap().started_at;
    assert_eq!(list(Filter { before: Some((time, "é%/c".into())), ..filter.clone() }).await, ["é%".into()]);
    assert_eq!(list(Filter { status: Some(Status::Failed), ..filter }).await, []);
}

async fn long_logs_come_back_whole(store: &dyn Store) {
    let _nodes = (owned(store, "a").await, owned(store, "b").await);
    append(store, commit("a", 0, 9000)).await.unwrap();
    assert!(log(store, "a").await.into_iter().eq((0..=9000).map(record)));
    assert_eq!(store.find(&"a".into()).await.unwrap().unwrap().tip, Sequence(9000));

    let large = Vec::from_iter((1..=600).map(|no| Record { payload: "1".repeat(16_000), ..record(no) }));
    append(store, Commit { events: large.clone(), ..commit("b", 0, 0) }).await.unwrap();
    assert_eq!(store.events(&"b".into(), Sequence(1), 4000).await.unwrap().len(), 263);
    assert!(log(store, "b").await[1..] == large);
}

async fn modules_and_deployments_are_kept(store: &dyn Store) {
    let fingerprint = Fingerprint::of(b"\0asm");
    assert_eq!(store.module(&fingerprint).await.unwrap(), None);
    for _ in 0..2 {
        store.put_module(&fingerprint, Arc::from(*b"\0asm"), 0).await.unwrap();
    }
    assert_eq!(store.module(&fingerprint).await.unwrap().unwrap(), b"\0asm");

    let deployment = |catalog: &str| Deployment { version: 1, catalog: catalog.into() };
    assert!(store.deploy(deployment("first")).await.unwrap());
    assert!(!store.deploy(deployment("rival")).await.unwrap());
    assert_eq!(store.deployment(1..=u64::MAX).await.unwrap(), Some(deployment("first")));
    assert_eq!(store.deployment(2..=u64::MAX).await.unwrap(), None);
}

async fn a_conditional_commit_is_all_or_nothing(store: &dyn Store) {
    let _node = owned(store, "a").await;
    let (keyed, usage) =
        (Keyed { revision: 1, value: Some("7".into()) }, Usage::from_amounts([1, 2, 3, Usage::MOST]));
    let spend = Change::Spend("account".into(), usage);
    let changes = vec![Change::Put("k".into(), keyed.clone()), spend.clone(), spend];
    let on = |condition| Commit { condition: Some(condition), changes: changes.clone(), ..commit("a", 0, 1) };
    for condition in [Condition::Revision("k".into(), 1), Condition::Unended("b".into())] {
        assert_eq!(store.append(on(condition).into()).await.unwrap(), Appended::Unmet);
    }
    assert_eq!((log(store, "a").await.len(), store.keyed("k").await.unwrap()), (1, Keyed::default()));
    // The repeat is known for one, though its condition no longer holds.
    for _ in 0..2 {
        append(store, on(Condition::Revision("k".into(), 0))).await.unwrap();
    }
    assert_eq!(store.keyed("k").await.unwrap(), keyed);
    let spent = store.spent(vec!["account".into(), "other".into()]).await.unwrap();
    assert_eq!(spent, [Usage::from_amounts([2, 4, 6, Usage::MOST]), Usage::default()]);
}

async fn turns_are_counted_across_nodes_and_die_with_theirs(store: &dyn Store) {
    let (first, second) = (store.join().await.unwrap(), store.join().await.unwrap());
    let take = async |id, node, now| {
        let (id, tool) = (TurnId(id), "t".into());
        store
            .take_turn(TurnRequest { id, tool, node, now, rate: Some((2, 100)), concurrency: Some(1) })
            .await
            .unwrap()
    };
    assert_eq!([take(1, first.id, 10).await, take(1, first.id, 10).await], [Turned::Granted; 2]);
    assert_eq!(take(2, second.id, 20).await, Turned::TooMany);
    die(store, first).await;
    assert_eq!(take(2, second.id, 20).await, Turned::Granted);
    store.end_turn(TurnId(2)).await.unwrap();
    assert_eq!(take(3, second.id, 109).await, Turned::TooSoon(110));
    assert_eq!(take(3, second.id, 110).await, Turned::Granted);
    assert_eq!(take(4, second.id, 110).await, Turned::TooSoon(120));
}

async fn a_deployment_wakes_what_an_earlier_one_held(store: &dyn Store) {
    let _nodes = (owned(store, "early").await, owned(store, "late").await);
    let hold =
        |id| Commit { held_by: Some(0), listing: listing(Status::Suspended, None), ..commit(id, 0, 1) };
    let wake_at = async |id: &str| store.find(&id.into()).await.unwrap().unwrap().listing.wake_at;
    append(store, hold("early")).await.unwrap();
    assert_eq!(wake_at("early").await, None);
    store.deploy(Deployment { version: 1, catalog: String::new() }).await.unwrap();
    append(store, hold("late")).await.unwrap();
    assert_eq!([wake_at("early").await, wake_at("late").await], [Some(READY); 2]);
}

async fn tenants_are_swept_listed_and_asked_apart(store: &dyn Store) {
    let question = Question {
        frame: FrameNo(0),
        kind: Asks::Answer,
        id: "g".into(),
        name: "g".into(),
        deadline: None,
        schema: None,
        cause: None,
        digest: loom_journal::Digest(7),
        correlation_key: Some("k".into()),
    };
    for id in ["a", "a~~1", "a~~2", "a~~3", "b~~1"] {
        let node = owned(store, id).await;
        let changes = vec![Change::Ask(question.clone()), Change::Pin(Fingerprint::of(id.as_bytes()))];
        store.append(Commit { changes, ..commit(id, 0, 1) }.into()).await.unwrap();
        die(store, node).await;
    }
    let (node, room) = (store.join().await.unwrap(), Room { each: 9, others: [("a".into(), 1)].into() });
    assert_eq!(
        store.due(&plain(&node), None, 0, &room).await.unwrap().claimable,
        ["a", "a~~1", "b~~1"].map(Into::into)
    );
    assert_eq!(store.due(&plain(&node), Some(&"a".into()), 0, &room).await.unwrap().claimable, ["a".into()]);
    assert_eq!(store.correlated(None, "k", 2).await.unwrap(), [("a".into(), question)]);
    assert_eq!(store.correlated(Some("a"), "k", 2).await.unwrap().len(), 2);
    assert_eq!(store.correlated(Some("c"), "k", 2).await.unwrap(), []);

    let filter =
        Filter { tenant: Some("a".into()), waiting_on: Some("g".into()), limit: 9, ..Filter::default() };
    assert_eq!(store.list(&filter).await.unwrap().len(), 3);
    let module = Some(Fingerprint::of(b"a~~2"));
    assert_eq!(store.list(&Filter { module, ..filter }).await.unwrap()[0].id, "a~~2".into());
    assert_eq!(store.census(0).await.unwrap().iter().map(|group| group.count).collect::<Vec<_>>(), [5]);
}

async fn a_census_names_the_oldest_whatever_its_key(store: &dyn Store) {
    for (id, second) in [("later", 9), ("oldest", 1), ("latest", 20)] {
        let first = Record { timestamp: (4_000_000_000 + second) * 1000, ..record(0) };
        store.create(NewExecution { first, ..new(id) }.into()).await.unwrap();
    }
    let groups = store.census(0).await.unwrap();
    assert_eq!(Vec::from_iter(groups.iter().map(|it| (&*it.oldest.id.0, it.count))), [("oldest", 3)]);
}

async fn a_key_is_swapped_once(store: &dyn Store) {
    let keyed = |revision, value: Option<&str>| Keyed { revision, value: value.map(Into::into) };
    for (key, new, is_held) in [
        ("#a/1", keyed(1, Some("x")), true),
        ("#a/1", keyed(1, Some("x")), true),
        ("#a/1", keyed(1, Some("y")), false),
        ("#a/2", keyed(2, Some("x")), false),
        ("#a/3", keyed(1, None), true),
        ("#b/1", keyed(1, Some("x")), true),
    ] {
        assert_eq!(store.swap(key, new).await.unwrap(), is_held);
    }
    assert_eq!(store.keys("#a/").await.unwrap(), [("#a/1".into(), keyed(1, Some("x")))]);
}

fn compaction(row: Row, through: u64, keep: &[u64]) -> Arc<Compaction> {
    let packed = |bytes: &str| Packed { through: Sequence(through), bytes: bytes.into() };
    let keep = keep.iter().copied().map(Sequence).collect();
    Arc::new(Compaction {
        row,
        checkpoint: packed("state"),
        segments: vec![packed("events")],
        keep,
        kept_types: vec![],
    })
}

async fn a_log_is_compacted_once_and_its_owner_goes_on(store: &dyn Store) {
    let (_node, id) = (owned(store, "a").await, &"a".into());
    let row = async || store.find(id).await.unwrap().unwrap();
    append(store, commit("a", 0, 6)).await;
    let first = compaction(row().await, 5, &[2, 3]);
    append(store, commit("a", 6, 1)).await;
    for (hold, is_done) in [(Some("why"), false), (None, true), (None, false)] {
        assert!(store.set_hold(id, hold).await.unwrap());
        assert_eq!(store.compact(first.clone()).await.unwrap(), is_done);
    }
    assert!(!store.compact(compaction(row().await, 8, &[])).await.unwrap());
    assert!(store.compact(compaction(row().await, 7, &[])).await.unwrap());
    assert!(append(store, commit("a", 7, 1)).await.is_some());
    assert_eq!(store.events(id, Sequence(0), 9).await.unwrap(), [0, 2, 3, 8].map(record));
    assert_eq!((row().await.compacted.0, store.checkpoint(id).await.unwrap().unwrap().through.0), (7, 7));
    for (at, through) in [(1, Some(5)), (5, Some(5)), (6, Some(7)), (8, None)] {
        assert_eq!(store.segment(id, Sequence(at)).await.unwrap().map(|it| it.through.0), through);
    }
}

async fn a_deletion_takes_everything_unless_something_has_changed(store: &dyn Store) {
    let (_node, id) = (owned(store, "a").await, &ExecutionId::from("a"));
    store.post(message("a", 1)).await.unwrap();
    let changes = vec![Change::Spend("a 1".into(), Usage::from_amounts([1; 4]))];
    let deletion = async || {
        Arc::new(Deletion {
            rows: store.scan("", "b", 9).await.unwrap(),
            accounts: vec!["a ".into()],
            scopes: Vec::new(),
        })
    };
    let (early, listing) = (deletion().await, listing(Status::Completed, None));
    assert!(!store.delete(early.clone()).await.unwrap(), "it is due");
    append(store, Commit { listing, changes, mail_seen: MailNo(1), ..commit("a", 0, 3) }).await;
    assert!(!store.delete(early).await.unwrap(), "it has gone on");
    store.compact(compaction(deletion().await.rows[0].clone(), 2, &[])).await.unwrap();

    let branch = async |from: Option<&str>, to: Option<&str>| {
        let (from, to) = (from.map(Into::into), to.map(Into::into));
        store.move_branch(BranchMove { name: "main".into(), from, to }).await.unwrap()
    };
    assert!(
        !branch(None, Some("b")).await && branch(None, Some("a")).await && !branch(Some("b"), None).await
    );
    assert!(!store.delete(deletion().await).await.unwrap(), "a branch names it");
    assert!(branch(Some("a"), None).await && store.set_hold(id, Some("why")).await.unwrap());
    assert!(!store.delete(deletion().await).await.unwrap(), "it is held");
    store.set_hold(id, None).await.unwrap();
    assert!(store.delete(deletion().await).await.unwrap());

    let _node = owned(store, "a").await;
    assert_eq!(log(store, "a").await, [record(0)]);
    assert_eq!(
        (store.checkpoint(id).await.unwrap(), store.segment(id, Sequence(1)).await.unwrap()),
        (None, None)
    );
    assert_eq!(store.post(message("a", 1)).await.unwrap(), Posted::Accepted(id.clone()));
    assert_eq!(store.spent(vec!["a 1".into()]).await.unwrap(), [Usage::default()]);
}

async fn a_module_goes_only_when_nothing_wants_it(store: &dyn Store) {
    let modules = ["", "deployed", "again", "unused"].map(|name| Fingerprint::of(name.as_bytes()));
    for module in &modules {
        store.put_module(module, Arc::from([]), 0).await.unwrap();
    }
    store.put_module(&modules[2], Arc::from([]), 900_000).await.unwrap();
    store.create(new("a").into()).await.unwrap();
    store.deploy(Deployment { version: 1, catalog: String::new() }).await.unwrap();
    for (deployment, dry_run, count) in [(0, false, 0), (1, true, 1), (1, false, 1), (1, false, 0)] {
        let sweep =
            ModuleSweep { deployed: vec![modules[1].clone()], deployment, kept_before: 1000, dry_run };
        assert_eq!(store.sweep_modules(sweep).await.unwrap(), modules[3..3 + count]);
    }
}

async fn a_closed_subject_begins_nothing_and_each_log_takes_one_tombstone(store: &dyn Store) {
    let subject = |id: &str, stage| Subject { id: id.into(), tag: "t".into(), stage };
    let chunk = |byte| Chunk { address: [byte; 32], bytes: vec![byte] };
    let sealed = |id| NewExecution {
        seal: Some(Seal { subject: "s".into(), key: "k".into() }),
        chunks: vec![chunk(1), chunk(2)],
        ..new(id)
    };
    let (node, id) = (store.join().await.unwrap(), &ExecutionId::from("a"));
    for name in ["s", "rival"] {
        store.put_subject(subject(name, Stage::Open)).await.unwrap();
    }
    born(store, sealed("a"), &node).await.unwrap();
    store.create(NewExecution { chunks: vec![chunk(2)], ..new("plain") }.into()).await.unwrap();
    for stage in [Stage::Closing, Stage::Open] {
        store.put_subject(subject("s", stage)).await.unwrap();
    }
    assert_eq!(store.subjects(None).await.unwrap(), [subject("s", Stage::Closing)]);
    assert!(!store.create(sealed("b").into()).await.unwrap());
    assert_eq!(born(store, sealed("b"), &node).await, None);
    append(store, Commit { changes: vec![Change::Spawn(sealed("a/c"))], ..commit("a", 0, 1) }).await;

    for (sequence, is_written) in [(1, false), (2, true), (3, false)] {
        assert_eq!(store.shred(id, record(sequence)).await.unwrap(), is_written);
    }
    assert!(store.shred(&"a/c".into(), record(1)).await.unwrap());
    assert_eq!(append(store, commit("a", 2, 1)).await, None);
    assert_eq!(store.post(mail("a", 0, PostKind::Revival)).await.unwrap(), Posted::Ended(Status::Cancelled));
    assert_eq!(store.find(id).await.unwrap().unwrap().link, record(2).proof.link());
    assert_eq!(store.chunks(vec![[1; 32], [2; 32]]).await.unwrap(), [None, Some(vec![2])]);
    for (name, stage) in [("s", Stage::Erased), ("again", Stage::Open)] {
        store.put_subject(subject(name, stage)).await.unwrap();
    }
    assert_eq!(
        store.subjects(Some("t")).await.unwrap(),
        [subject("again", Stage::Open), subject("s", Stage::Erased)]
    );
}

async fn a_key_changes_only_from_what_was_read(store: &dyn Store) {
    assert_eq!((store.key("k").await.unwrap(), store.key_ids().await.unwrap()), (None, vec![]));
    for (old, new, is_now) in [
        (None, "a", true),
        (None, "b", false),
        (Some("a"), "b", true),
        (Some("a"), "b", true),
        (Some("a"), "c", false),
    ] {
        assert_eq!(store.swap_key("k", old, new).await.unwrap(), is_now);
    }
    assert_eq!(
        (store.key("k").await.unwrap(), store.key_ids().await.unwrap()),
        (Some("b".into()), vec!["k".into()])
    );
}

async fn only_a_node_with_its_label_takes_an_execution(store: &dyn Store) {
    let (node, id) = (store.join().await.unwrap(), &ExecutionId::from("a"));
    let labelled = NewExecution { label: Some("gpu".into()), is_unowned: true, ..new("a") };
    born(store, labelled, &node).await.unwrap();
    assert_eq!(store.owned(node.id, 0).await.unwrap(), []);
    for (labels, fits) in
        [(Some(&["gpu.2", "g"][..]), false), (Some(&[]), false), (Some(&["eu", "gpu"]), true)]
    {
        let node =
            Claimant { id: node.id, labels: labels.map(|all| all.iter().map(ToString::to_string).collect()) };
        assert_eq!(
            store.due(&node, None, 0, &Room::each(9)).await.unwrap().claimable.len(),
            usize::from(fits)
        );
        assert_eq!(store.claim(id, &node, 0).await.unwrap().is_some(), fits);
    }
    assert_eq!(store.owned(node.id, 0).await.unwrap(), std::slice::from_ref(id));
}

async fn racing_writers_lose_nothing(store: &dyn Store) {
    race(&[store]).await;
}

async fn race(stores: &[&dyn Store]) {
    let (store, names) = (stores[0], Vec::from_iter((0..40).map(|no| format!("e{no}"))));
    for name in names.iter().map(String::as_str).chain(["inbox"]) {
        owned(store, name).await;
    }
    let write = async |(name, store): (&String, &&dyn Store)| {
        let post = Post { to: "inbox".into(), at: 0, kind: PostKind::Notice, body: name.clone() };
        let changes = vec![Change::Spend("all".into(), Usage::from_amounts([1; 4])), Change::Post(post)];
        append(*store, Commit { changes, ..commit(name, 0, 1) }).await.unwrap();
        store.swap("k", Keyed { revision: 1, value: Some(name.clone()) }).await.unwrap()
    };
    let swapped = futures_util::future::join_all(names.iter().zip(stores.iter().cycle()).map(write)).await;
    assert_eq!(swapped.into_iter().filter(|has_won| *has_won).count(), 1);
    assert_eq!(store.spent(vec!["all".into()]).await.unwrap(), [Usage::from_amounts([40; 4])]);
    let mail = store.mail(&"inbox".into(), MailNo(0), MailNo(0)).await.unwrap();
    assert!(mail.notices.iter().map(|notice| notice.no.0).eq(1..=40));
}

async fn case_a_write_that_fails_for_good_fails_alone(store: &dyn Store) {
    let node = store.join().await.unwrap();
    let ids = Vec::from_iter((0..64).map(|no| format!("e{no}")));
    for id in &ids {
        born(store, new(id), &node).await.unwrap();
    }
    let is_poisoned = |no: usize| no % 16 == 7;
    let appends = ids.iter().enumerate().map(|(no, id)| {
        let mut commit = commit(id, 0, 1);
        // A log cannot have two events with one sequence.
        commit.events.extend(is_poisoned(no).then(|| record(1)));
        store.append(commit.into())
    });
    for (no, result) in futures_util::future::join_all(appends).await.into_iter().enumerate() {
        assert_eq!(result.err().map(|fault| fault.is_permanent()), is_poisoned(no).then_some(true), "{no}");
        assert_eq!(log(store, &ids[no]).await.len(), if is_poisoned(no) { 1 } else { 2 });
    }
}

async fn only_its_owner_sets_an_execution_aside_and_mail_makes_it_due(store: &dyn Store) {
    let id = ExecutionId::from("a");
    let owner = owned(store, "a").await;
    let other = store.join().await.unwrap();
    store.set_aside(&id, other.id, 0, "not its own").await.unwrap();
    assert_eq!(store.faulty(9).await.unwrap(), []);

    store.set_aside(&id, owner.id, 0, "why").await.unwrap();
    let row = store.faulty(9).await.unwrap().remove(0);
    assert_eq!(row.fault.as_deref(), Some("why"));
    assert_eq!(row.listing.status, Status::Suspended);
    assert_eq!(store.append(commit("a", 0, 1).into()).await.unwrap(), Appended::Fenced);
    assert_eq!(store.claim(&id, &plain(&other), u64::MAX).await.unwrap(), None);

    store.post(message("a", 1)).await.unwrap();
    assert!(!store.claim(&id, &plain(&other), 0).await.unwrap().unwrap().interrupted);
    assert_eq!(store.faulty(9).await.unwrap(), []);
    store.probe(1000).await.unwrap();
    assert_eq!(store.keys("").await.unwrap(), []);
}
