//! The cases for [`Scheduling`].

use loom_journal::{ExecutionId, Status};
use loom_store::*;

use crate::support::{
    ClaimableIds, append, commit, create_owned, message, new_execution, node_owning, read_log, record,
    stop_node, unlabelled,
};

on_every_store![
    only_a_dead_owner_is_replaced_and_then_it_is_fenced,
    only_a_node_with_its_label_takes_an_execution,
    only_its_owner_sets_an_execution_aside_and_mail_makes_it_due,
    a_backlog_hides_no_other_flow,
];

async fn only_a_dead_owner_is_replaced_and_then_it_is_fenced(store: &dyn Store) {
    let first = node_owning(store, "a").await;
    let second = store.register_node().await.unwrap();
    let id = ExecutionId::from("a");
    assert_eq!(store.claim(&id, &unlabelled(&second), 0).await.unwrap(), None);
    assert_eq!(
        store
            .find_due(&unlabelled(&second), None, 0, &ClaimLimits::per_flow(9))
            .await
            .unwrap()
            .claimable_ids(),
        []
    );
    stop_node(store, first).await;
    assert_eq!(
        store
            .find_due(&unlabelled(&second), None, 0, &ClaimLimits::per_flow(9))
            .await
            .unwrap()
            .claimable_ids(),
        std::slice::from_ref(&id)
    );
    let claim = store.claim(&id, &unlabelled(&second), 0).await.unwrap().unwrap();
    assert!(claim.interrupted);

    assert_eq!(append(store, commit("a", 0, 1)).await, None, "the old fence");
    assert_eq!(append(store, Commit { fence: claim.fence, ..commit("a", 4, 1) }).await, None, "a wrong tip");
    append(store, Commit { fence: claim.fence, release: true, ..commit("a", 0, 1) }).await.unwrap();
    assert_eq!(append(store, Commit { fence: claim.fence, ..commit("a", 1, 1) }).await, None, "let go");
    assert!(
        !store
            .claim(&id, &unlabelled(&store.register_node().await.unwrap()), 0)
            .await
            .unwrap()
            .unwrap()
            .interrupted
    );
    assert_eq!(read_log(store, "a").await, [record(0), record(1)]);
}

async fn only_a_node_with_its_label_takes_an_execution(store: &dyn Store) {
    let node = store.register_node().await.unwrap();
    let id = &ExecutionId::from("a");
    let labelled = NewExecution { label: Some("gpu".into()), is_unowned: true, ..new_execution("a") };
    create_owned(store, labelled, &node).await.unwrap();
    assert_eq!(store.find_owned_due(node.id, 0).await.unwrap(), []);
    for (labels, fits) in
        [(Some(&["gpu.2", "g"][..]), false), (Some(&[]), false), (Some(&["eu", "gpu"]), true)]
    {
        let node = ClaimingNode {
            id: node.id,
            labels: labels.map(|all| all.iter().map(ToString::to_string).collect()),
        };
        assert_eq!(
            store.find_due(&node, None, 0, &ClaimLimits::per_flow(9)).await.unwrap().claimable.len(),
            usize::from(fits)
        );
        assert_eq!(store.claim(id, &node, 0).await.unwrap().is_some(), fits);
    }
    assert_eq!(store.find_owned_due(node.id, 0).await.unwrap(), std::slice::from_ref(id));
}

async fn only_its_owner_sets_an_execution_aside_and_mail_makes_it_due(store: &dyn Store) {
    let id = ExecutionId::from("a");
    let owner = node_owning(store, "a").await;
    let other = store.register_node().await.unwrap();
    store.set_aside(&id, other.id, 0, "not its own").await.unwrap();
    assert_eq!(store.list_faulty(9).await.unwrap(), []);

    store.set_aside(&id, owner.id, 0, "why").await.unwrap();
    let row = store.list_faulty(9).await.unwrap().remove(0);
    assert_eq!(row.fault.as_deref(), Some("why"));
    assert_eq!(row.listing.status, Status::Suspended);
    assert_eq!(store.append(commit("a", 0, 1).into()).await.unwrap(), AppendOutcome::Fenced);
    assert_eq!(store.claim(&id, &unlabelled(&other), u64::MAX).await.unwrap(), None);

    store.send_mail(message("a", 1)).await.unwrap();
    assert!(!store.claim(&id, &unlabelled(&other), 0).await.unwrap().unwrap().interrupted);
    assert_eq!(store.list_faulty(9).await.unwrap(), []);
    store.probe_write(1000).await.unwrap();
    assert_eq!(store.list_values("").await.unwrap(), []);
}

async fn a_backlog_hides_no_other_flow(store: &dyn Store) {
    let node = store.register_node().await.unwrap();
    for (id, flow, since) in [("a", "busy", 3), ("b", "busy", 1), ("c", "busy", 2), ("d", "quiet", 9)] {
        let new = NewExecution { flow: flow.into(), first_wait: FirstWait::Node(since), ..new_execution(id) };
        store.create(new.into()).await.unwrap();
    }
    let due = store.find_due(&unlabelled(&node), None, 10, &ClaimLimits::per_flow(2)).await.unwrap();
    assert!(due.has_more);
    assert_eq!(due.claimable_ids(), ["b".into(), "c".into(), "d".into()]);
}
