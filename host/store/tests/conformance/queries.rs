//! The cases for [`Queries`].

use loom_journal::{ExecutionId, Fingerprint, FrameNo, Record, Status};
use loom_store::*;

use crate::support::{ClaimableIds, commit, create_owned, new_execution, record, stop_node, unlabelled};

on_every_store![
    a_search_for_due_work_keeps_to_a_family_and_a_list_comes_in_pages,
    due_work_lists_and_questions_keep_tenants_apart,
    a_count_names_the_oldest_execution_whatever_its_key,
];

async fn a_search_for_due_work_keeps_to_a_family_and_a_list_comes_in_pages(store: &dyn Store) {
    for id in ["é%", "é%/c", "é%b", "é%~1", "éx/c"] {
        store.create(new_execution(id).into()).await.unwrap();
    }
    let node = store.register_node().await.unwrap();
    let root = ExecutionId::from("é%");
    let family = ["é%", "é%/c", "é%~1"].map(ExecutionId::from);
    let mut due = store
        .find_due(&unlabelled(&node), Some(&root), 0, &ClaimLimits::per_flow(9))
        .await
        .unwrap()
        .claimable_ids();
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

async fn due_work_lists_and_questions_keep_tenants_apart(store: &dyn Store) {
    let question = Question {
        frame: FrameNo(0),
        kind: QuestionKind::Answer,
        id: "g".into(),
        name: "g".into(),
        deadline: None,
        schema: None,
        cause: None,
        digest: loom_journal::Digest(7),
        correlation_key: Some("k".into()),
    };
    let dead = store.register_node().await.unwrap();
    for id in ["a", "a~~1", "a~~2", "a~~3", "b~~1"] {
        create_owned(store, new_execution(id), &dead).await.unwrap();
        let changes =
            vec![Change::OpenQuestion(question.clone()), Change::PinModule(Fingerprint::of(id.as_bytes()))];
        store.append(Commit { changes, ..commit(id, 0, 1) }.into()).await.unwrap();
    }
    stop_node(store, dead).await;
    let node = store.register_node().await.unwrap();
    let limits = ClaimLimits::new(|tenant, _| if tenant == "a" { 1 } else { 9 });
    assert_eq!(
        store.find_due(&unlabelled(&node), None, 0, &limits).await.unwrap().claimable_ids(),
        ["a", "a~~1", "b~~1"].map(Into::into)
    );
    assert_eq!(
        store.find_due(&unlabelled(&node), Some(&"a".into()), 0, &limits).await.unwrap().claimable_ids(),
        ["a".into()]
    );
    assert_eq!(store.correlated_questions(None, "k", 2).await.unwrap(), [("a".into(), question)]);
    assert_eq!(store.correlated_questions(Some("a"), "k", 2).await.unwrap().len(), 2);
    assert_eq!(store.correlated_questions(Some("c"), "k", 2).await.unwrap(), []);

    let filter =
        Filter { tenant: Some("a".into()), waiting_on: Some("g".into()), limit: 9, ..Filter::default() };
    assert_eq!(store.list(&filter).await.unwrap().len(), 3);
    let module = Some(Fingerprint::of(b"a~~2"));
    assert_eq!(store.list(&Filter { module, ..filter }).await.unwrap()[0].id, "a~~2".into());
    assert_eq!(
        store.count_executions(0).await.unwrap().iter().map(|group| group.count).collect::<Vec<_>>(),
        [5]
    );
}

async fn a_count_names_the_oldest_execution_whatever_its_key(store: &dyn Store) {
    for (id, second) in [("later", 9), ("oldest", 1), ("latest", 20)] {
        let first = Record { timestamp: (4_000_000_000 + second) * 1000, ..record(0) };
        store.create(NewExecution { first, ..new_execution(id) }.into()).await.unwrap();
    }
    let groups = store.count_executions(0).await.unwrap();
    assert_eq!(Vec::from_iter(groups.iter().map(|it| (&*it.oldest.id.0, it.count))), [("oldest", 3)]);
}
