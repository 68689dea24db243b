//! The cases for [`DataProtection`].

use loom_journal::{Chunk, ExecutionId, Status};
use loom_store::*;

use crate::support::{append, commit, create_owned, new_execution, new_mail, record};

on_every_store![
    a_closed_subject_begins_nothing_and_each_log_takes_one_tombstone,
    an_encryption_key_changes_only_from_what_was_read,
];

async fn a_closed_subject_begins_nothing_and_each_log_takes_one_tombstone(store: &dyn Store) {
    let subject = |id: &str, stage| Subject { id: id.into(), tag: "t".into(), stage };
    let chunk = |byte| Chunk { address: [byte; 32], bytes: vec![byte] };
    let encrypted = |id| NewExecution {
        wrapped_key: Some(WrappedKey { subject: "s".into(), key: "k".into() }),
        chunks: vec![chunk(1), chunk(2)],
        ..new_execution(id)
    };
    let node = store.register_node().await.unwrap();
    let id = &ExecutionId::from("a");
    for name in ["s", "rival"] {
        store.put_subject(subject(name, SubjectStage::Open)).await.unwrap();
    }
    create_owned(store, encrypted("a"), &node).await.unwrap();
    store.create(NewExecution { chunks: vec![chunk(2)], ..new_execution("plain") }.into()).await.unwrap();
    for stage in [SubjectStage::Closing, SubjectStage::Open] {
        store.put_subject(subject("s", stage)).await.unwrap();
    }
    assert_eq!(store.subjects(None).await.unwrap(), [subject("s", SubjectStage::Closing)]);
    assert!(!store.create(encrypted("b").into()).await.unwrap());
    assert_eq!(create_owned(store, encrypted("b"), &node).await, None);
    append(store, Commit { changes: vec![Change::Spawn(encrypted("a/c"))], ..commit("a", 0, 1) }).await;

    for (sequence, is_written) in [(1, false), (2, true), (3, false)] {
        assert_eq!(store.shred(id, record(sequence)).await.unwrap(), is_written);
    }
    assert!(store.shred(&"a/c".into(), record(1)).await.unwrap());
    assert_eq!(append(store, commit("a", 2, 1)).await, None);
    assert_eq!(
        store.send_mail(new_mail("a", 0, MailKind::NoticeEvenIfEnded)).await.unwrap(),
        MailOutcome::Ended(Status::Cancelled)
    );
    assert_eq!(store.find(id).await.unwrap().unwrap().tip_hash, record(2).proof.link());
    assert_eq!(store.chunks(vec![[1; 32], [2; 32]]).await.unwrap(), [None, Some(vec![2])]);
    for (name, stage) in [("s", SubjectStage::Erased), ("again", SubjectStage::Open)] {
        store.put_subject(subject(name, stage)).await.unwrap();
    }
    assert_eq!(
        store.subjects(Some("t")).await.unwrap(),
        [subject("again", SubjectStage::Open), subject("s", SubjectStage::Erased)]
    );
}

async fn an_encryption_key_changes_only_from_what_was_read(store: &dyn Store) {
    assert_eq!(
        (store.encryption_key("k").await.unwrap(), store.encryption_key_ids().await.unwrap()),
        (None, vec![])
    );
    for (old, new, is_swapped) in [
        (None, "a", true),
        (None, "b", false),
        (Some("a"), "b", true),
        (Some("a"), "b", true),
        (Some("a"), "c", false),
    ] {
        assert_eq!(store.swap_encryption_key("k", old, new).await.unwrap(), is_swapped);
    }
    assert_eq!(
        (store.encryption_key("k").await.unwrap(), store.encryption_key_ids().await.unwrap()),
        (Some("b".into()), vec!["k".into()])
    );
}
