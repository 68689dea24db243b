//! The cases for [`Tasks`].

use std::sync::Arc;

use futures_util::future::join_all;
use loom_journal::{Digest, FrameNo};
use loom_store::*;

use crate::support::{append, commit, new_mail, node_owning};

on_every_store![each_task_goes_to_one_claim, a_task_ends_in_one_way_only];

/// Offers `count` tasks of the execution `a` to the queue `q`.
async fn offer(store: &dyn Store, count: u32) {
    node_owning(store, "a").await;
    let task = |no| NewTask {
        frame: FrameNo(no),
        attempt: 1,
        queue: "q".into(),
        tool: "t".into(),
        at: 7,
        turn: no.into(),
        heartbeat: 100,
        timeout: None,
        may_be_recalled: true,
        rate_queue: None,
        body: no.to_string(),
    };
    let changes = (0..count).map(task).map(Change::OfferTask).collect();
    append(store, Commit { changes, ..commit("a", 0, 1) }).await.unwrap();
}

async fn claim(store: &dyn Store, id: u128, limit: usize) -> Vec<Task> {
    let claim = TaskClaim {
        queue: "q".into(),
        id: Digest(id),
        seed: Digest(id),
        limit,
        now: 1000,
        tenant: None,
        flows: vec![],
        paused_tools: vec![],
        paused_flows: vec![],
        paused_tenants: vec![],
    };
    store.claim_tasks(claim.into()).await.unwrap().into_iter().map(|claimed| claimed.task).collect()
}

async fn each_task_goes_to_one_claim(store: &dyn Store) {
    offer(store, 30).await;
    let first = claim(store, 0, 1).await.remove(0);
    assert_eq!(first.frame, FrameNo(0));
    assert_eq!(Vec::from_iter(claim(store, 0, 5).await.iter().map(|task| task.handle)), [first.handle]);
    let backlog = TaskBacklog { waiting: 29, claimed: 1, first: Some(("a".into(), 7)) };
    assert_eq!(store.task_backlog("q").await.unwrap(), backlog);

    let mut claimed = join_all((1..9).map(|id| claim(store, id, 3))).await.concat();
    claimed.extend(claim(store, 9, 30).await);
    claimed.sort_by_key(|task| task.frame);
    assert!(claimed.iter().map(|task| task.frame.0).eq(1..30));
    assert_eq!(store.task_queues().await.unwrap(), ["q".into()].into());
}

async fn a_task_ends_in_one_way_only(store: &dyn Store) {
    offer(store, 3).await;
    let [completed, lost] = claim(store, 0, 2).await.try_into().unwrap();
    let end = async |task: &Task, is_lost, at| {
        let mail = Arc::unwrap_or_clone(new_mail("a", at, MailKind::Notice));
        store.end_task(TaskEnd { handle: task.handle, is_lost, progress: None, mail }.into()).await.unwrap()
    };
    assert!(store.extend_task(&completed, 2000, None).await.unwrap());
    assert_eq!(store.expired_tasks(1100, 9).await.unwrap().len(), 1);
    assert!(!end(&completed, true, 1100).await);
    for _ in 0..2 {
        assert!(end(&completed, false, 1100).await && end(&lost, true, 1100).await);
    }
    assert!(!end(&lost, false, 1100).await && !store.extend_task(&lost, 2000, None).await.unwrap());
    assert_eq!(store.read_mailbox(&"a".into(), MailNo(0), MailNo(9)).await.unwrap().notices.len(), 2);

    assert!(store.recall_task(&"a".into(), FrameNo(2), true).await.unwrap());
    assert!(claim(store, 1, 9).await.is_empty());
    assert!(store.task_queues().await.unwrap().is_empty());
}
