//! The cases for [`EventLog`].

use loom_journal::{Proof, Record, Sequence, Status, Usage};
use loom_store::*;

use crate::support::{
    append, commit, create_owned, listing, new_execution, new_mail, node_owning, race, read_log, record,
};

on_every_store![
    an_id_is_taken_once,
    a_commit_creates_its_execution_once_and_never_joins_a_rival,
    creates_and_appends_that_come_together_each_leave_their_row,
    a_repeated_commit_is_written_once,
    long_logs_come_back_whole,
    a_conditional_commit_is_all_or_nothing,
    racing_writers_lose_nothing,
    case_a_write_that_fails_for_good_fails_alone,
];

async fn an_id_is_taken_once(store: &dyn Store) {
    assert!(store.create(new_execution("a").into()).await.unwrap());
    assert!(!store.create(NewExecution { flow: "g".into(), ..new_execution("a") }.into()).await.unwrap());
    let row = store.find(&"a".into()).await.unwrap().unwrap();
    assert_eq!((&*row.flow, row.listing), ("f", Listing::ready(Status::Pending)));
    assert_eq!(read_log(store, "a").await, [record(0)]);
}

async fn a_commit_creates_its_execution_once_and_never_joins_a_rival(store: &dyn Store) {
    let node = node_owning(store, "taken").await;
    let first_commit = |id, hash, count| {
        let first = Record { proof: Proof(vec![hash; 32]), ..record(0) };
        let mut commit = Commit {
            creates: Some((NewExecution { first, ..new_execution(id) }.into(), node.id)),
            ..commit(id, 0, count)
        };
        commit.events.iter_mut().for_each(|event| event.proof.0[0] = hash);
        commit
    };
    for (id, count) in [("bare", 0), ("stepped", 2)] {
        for (hash, is_written) in [(7, true), (7, true), (8, false)] {
            assert_eq!(
                append(store, first_commit(id, hash, count)).await.is_some(),
                is_written,
                "{id} {hash}"
            );
        }
        assert_eq!(read_log(store, id).await.len() as u64, 1 + count);
        assert_eq!(store.find(&id.into()).await.unwrap().unwrap().listing, Listing::ready(Status::Running));
    }
    assert_eq!(append(store, first_commit("taken", 7, 1)).await, None);
    assert_eq!(read_log(store, "taken").await, [record(0)]);
    assert_eq!(append(store, Commit { fence: Fence(9), ..first_commit("misfit", 7, 1) }).await, None);
    assert_eq!(store.find(&"misfit".into()).await.unwrap(), None);
}

async fn creates_and_appends_that_come_together_each_leave_their_row(store: &dyn Store) {
    let node = store.register_node().await.unwrap();
    let names = Vec::from_iter((0..60).map(|no| format!("e{no}")));
    let is_old = |no: usize| no.is_multiple_of(3);
    let ends = |no: usize| no % 3 < 2;
    for name in names.iter().step_by(3) {
        create_owned(store, new_execution(name), &node).await.unwrap();
    }
    let write = |(no, name): (usize, &String)| {
        let creates = (!is_old(no)).then(|| (new_execution(name).into(), node.id));
        let listing = listing(Status::Completed, None).filter(|_| ends(no));
        append(store, Commit { creates, listing, release: ends(no), ..commit(name, 0, 2) })
    };
    assert!(
        futures_util::future::join_all(names.iter().enumerate().map(write)).await.iter().all(Option::is_some)
    );
    for (no, name) in names.iter().enumerate() {
        let row = store.find(&name.as_str().into()).await.unwrap().unwrap();
        let status = if ends(no) { Status::Completed } else { Status::Running };
        assert_eq!(
            (row.listing.status, row.tip, row.tip_hash, row.started_at, row.updated_at),
            (status, Sequence(2), record(2).proof.link(), 1000, 1002),
            "{name}"
        );
        assert_eq!(read_log(store, name).await, [0, 1, 2].map(record));
    }
    assert_eq!(store.find_owned_due(node.id, 0).await.unwrap().len(), 20);
}

async fn a_repeated_commit_is_written_once(store: &dyn Store) {
    let _owner_of_a = node_owning(store, "a").await;
    let _owner_of_b = node_owning(store, "b").await;
    let changes = vec![
        Change::Spawn(new_execution("a/c")),
        Change::SendMail((*new_mail("b", 5, MailKind::Notice)).clone()),
    ];
    let commit = Commit { changes, ..commit("a", 0, 2) };
    for _ in 0..2 {
        assert_eq!(append(store, commit.clone()).await.unwrap().recipients, ["b".into()]);
    }
    assert_eq!((read_log(store, "a").await.len(), read_log(store, "a/c").await.len()), (3, 1));
    assert_eq!(store.read_mailbox(&"b".into(), MailNo(0), MailNo(0)).await.unwrap().notices.len(), 1);
}

async fn long_logs_come_back_whole(store: &dyn Store) {
    let _owner_of_a = node_owning(store, "a").await;
    let _owner_of_b = node_owning(store, "b").await;
    append(store, commit("a", 0, 9000)).await.unwrap();
    assert!(read_log(store, "a").await.into_iter().eq((0..=9000).map(record)));
    assert_eq!(store.find(&"a".into()).await.unwrap().unwrap().tip, Sequence(9000));

    let large = Vec::from_iter((1..=600).map(|no| Record { payload: "1".repeat(16_000), ..record(no) }));
    append(store, Commit { events: large.clone(), ..commit("b", 0, 0) }).await.unwrap();
    assert_eq!(store.events(&"b".into(), Sequence(1), 4000).await.unwrap().len(), 263);
    assert!(read_log(store, "b").await[1..] == large);
}

async fn a_conditional_commit_is_all_or_nothing(store: &dyn Store) {
    let _node = node_owning(store, "a").await;
    let keyed = VersionedValue { revision: 1, value: Some("7".into()) };
    let usage = Usage::from_amounts([1, 2, 3, Usage::MAX_AMOUNT]);
    let spend = Change::Spend("account".into(), usage);
    let changes = vec![Change::PutValue("k".into(), keyed.clone()), spend.clone(), spend];
    let on = |condition| Commit { condition: Some(condition), changes: changes.clone(), ..commit("a", 0, 1) };
    for condition in [Condition::Revision("k".into(), 1), Condition::NotEnded("b".into())] {
        assert_eq!(store.append(on(condition).into()).await.unwrap(), AppendOutcome::ConditionFailed);
    }
    assert_eq!(
        (read_log(store, "a").await.len(), store.get_value("k").await.unwrap()),
        (1, VersionedValue::default())
    );
    // The store recognises the repeated commit, although its condition no longer holds.
    for _ in 0..2 {
        append(store, on(Condition::Revision("k".into(), 0))).await.unwrap();
    }
    assert_eq!(store.get_value("k").await.unwrap(), keyed);
    let spent = store.spent(vec!["account".into(), "other".into()]).await.unwrap();
    assert_eq!(spent, [Usage::from_amounts([2, 4, 6, Usage::MAX_AMOUNT]), Usage::default()]);
}

async fn racing_writers_lose_nothing(store: &dyn Store) {
    race(&[store]).await;
}

async fn case_a_write_that_fails_for_good_fails_alone(store: &dyn Store) {
    let node = store.register_node().await.unwrap();
    let ids = Vec::from_iter((0..64).map(|no| format!("e{no}")));
    for id in &ids {
        create_owned(store, new_execution(id), &node).await.unwrap();
    }
    let is_invalid = |no: usize| no % 16 == 7;
    let appends = ids.iter().enumerate().map(|(no, id)| {
        let mut commit = commit(id, 0, 1);
        // A log cannot have two events with one sequence.
        commit.events.extend(is_invalid(no).then(|| record(1)));
        store.append(commit.into())
    });
    for (no, result) in futures_util::future::join_all(appends).await.into_iter().enumerate() {
        assert_eq!(result.err().map(|fault| fault.is_permanent()), is_invalid(no).then_some(true), "{no}");
        assert_eq!(read_log(store, &ids[no]).await.len(), if is_invalid(no) { 1 } else { 2 });
    }
}
