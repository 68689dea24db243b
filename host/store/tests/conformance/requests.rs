//! The cases for [`Requests`].

use loom_journal::{Digest, FrameNo, Sequence};
use loom_store::*;

use crate::support::{append, commit, new_mail, node_owning};

on_every_store![a_posted_request_is_either_decided_or_withdrawn, calls_form_paths_until_they_are_answered];

async fn a_posted_request_is_either_decided_or_withdrawn(store: &dyn Store) {
    let _node = node_owning(store, "a").await;
    let id = "a".into();
    let postings = [1, 2].map(|no| Posting { deadline: 9000, id: Digest(no) });
    for posting in postings {
        store.send_mail(new_mail("a", 1, MailKind::Request(Some(posting)))).await.unwrap();
    }
    let [decided, withdrawn] = postings;
    for verdict in ["first", "second"] {
        assert_eq!(store.decide_posted(&id, decided, verdict).await.unwrap().unwrap(), "first");
    }
    assert_eq!(store.withdraw_posted(&id, decided).await.unwrap().unwrap(), "first");
    assert_eq!(store.withdraw_posted(&id, withdrawn).await.unwrap(), None);
    assert_eq!(store.decide_posted(&id, withdrawn, "late").await.unwrap(), None);
}

async fn calls_form_paths_until_they_are_answered(store: &dyn Store) {
    let mut nodes = Vec::new();
    let call = async |source: &str, target: &str| {
        let edge = CallEdge { source: source.into(), target: target.into() };
        append(store, Commit { changes: vec![Change::AddCall(FrameNo(0), edge)], ..commit(source, 0, 1) })
            .await
    };
    for (source, target) in [("a", "b"), ("b", "c")] {
        nodes.push(node_owning(store, source).await);
        call(source, target).await.unwrap();
    }
    let path = async || store.call_path(&"a".into(), &"c".into()).await.unwrap();
    assert_eq!(path().await.unwrap(), ["a".into(), "b".into(), "c".into()]);

    let changes = vec![
        Change::BeginRequest { id: "r".into(), start: Sequence(2), reply: None },
        Change::EndRequest("r".into(), Sequence(3)),
        Change::AnswerCall("a".into(), FrameNo(0)),
    ];
    append(store, Commit { changes, ..commit("b", 1, 2) }).await.unwrap();
    assert_eq!(path().await, None);
    let begun = BegunRequest {
        execution: "b".into(),
        start: Sequence(2),
        reply: Some(Sequence(3)),
        has_ended: false,
    };
    assert_eq!(store.find_request(&"b".into(), "r").await.unwrap(), Some(begun));
    assert_eq!(store.find_request(&"a".into(), "r").await.unwrap(), None);
}
