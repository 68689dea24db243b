//! The cases for [`LogLifecycle`].

use std::sync::Arc;

use loom_journal::{ExecutionId, Packed, Sequence, Status, Usage};
use loom_store::*;

use crate::support::{append, commit, listing, message, node_owning, read_log, record};

on_every_store![
    a_log_is_compacted_once_and_its_owner_goes_on,
    a_deletion_takes_everything_unless_something_has_changed,
];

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
    let _node = node_owning(store, "a").await;
    let id = &"a".into();
    let row = async || store.find(id).await.unwrap().unwrap();
    append(store, commit("a", 0, 6)).await;
    let first = compaction(row().await, 5, &[2, 3]);
    append(store, commit("a", 6, 1)).await;
    for (hold, is_done) in [(Some("why"), false), (None, true), (None, false)] {
        assert!(store.set_legal_hold(id, hold).await.unwrap());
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
    let _node = node_owning(store, "a").await;
    let id = &ExecutionId::from("a");
    store.send_mail(message("a", 1)).await.unwrap();
    let changes = vec![Change::Spend("a 1".into(), Usage::from_amounts([1; 4]))];
    let deletion = async || {
        Arc::new(Deletion {
            rows: store.list_by_id("", "b", 9).await.unwrap(),
            accounts: vec!["a ".into()],
            scopes: Vec::new(),
        })
    };
    let early = deletion().await;
    let listing = listing(Status::Completed, None);
    assert!(!store.delete(early.clone()).await.unwrap(), "it is due");
    append(store, Commit { listing, changes, mail_seen: MailNo(1), ..commit("a", 0, 3) }).await;
    assert!(!store.delete(early).await.unwrap(), "it has gone on");
    store.compact(compaction(deletion().await.rows[0].clone(), 2, &[])).await.unwrap();

    let branch = async |from: Option<&str>, to: Option<&str>| {
        let from = from.map(Into::into);
        let to = to.map(Into::into);
        store.move_branch(BranchMove { name: "main".into(), from, to }).await.unwrap()
    };
    assert!(
        !branch(None, Some("b")).await && branch(None, Some("a")).await && !branch(Some("b"), None).await
    );
    assert!(!store.delete(deletion().await).await.unwrap(), "a branch names it");
    assert!(branch(Some("a"), None).await && store.set_legal_hold(id, Some("why")).await.unwrap());
    assert!(!store.delete(deletion().await).await.unwrap(), "it is held");
    store.set_legal_hold(id, None).await.unwrap();
    assert!(store.delete(deletion().await).await.unwrap());

    let _node = node_owning(store, "a").await;
    assert_eq!(read_log(store, "a").await, [record(0)]);
    assert_eq!(
        (store.checkpoint(id).await.unwrap(), store.segment(id, Sequence(1)).await.unwrap()),
        (None, None)
    );
    assert_eq!(store.send_mail(message("a", 1)).await.unwrap(), MailOutcome::Accepted(id.clone()));
    assert_eq!(store.spent(vec!["a 1".into()]).await.unwrap(), [Usage::default()]);
}
