//! The cases for [`DeploymentStore`].

use std::sync::Arc;

use loom_journal::{Fingerprint, Status};
use loom_store::*;

use crate::support::{append, commit, listing, new_execution, node_owning};

on_every_store![
    modules_and_deployments_are_kept,
    a_deployment_wakes_what_an_earlier_one_paused,
    a_module_goes_only_when_nothing_wants_it,
];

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

async fn a_deployment_wakes_what_an_earlier_one_paused(store: &dyn Store) {
    let _owner_of_early = node_owning(store, "early").await;
    let _owner_of_late = node_owning(store, "late").await;
    let pause =
        |id| Commit { paused_by: Some(0), listing: listing(Status::Suspended, None), ..commit(id, 0, 1) };
    let wake_at = async |id: &str| store.find(&id.into()).await.unwrap().unwrap().listing.wake_at;
    append(store, pause("early")).await.unwrap();
    assert_eq!(wake_at("early").await, None);
    store.deploy(Deployment { version: 1, catalog: String::new() }).await.unwrap();
    append(store, pause("late")).await.unwrap();
    assert_eq!([wake_at("early").await, wake_at("late").await], [Some(READY); 2]);
}

async fn a_module_goes_only_when_nothing_wants_it(store: &dyn Store) {
    let modules = ["", "deployed", "again", "unused"].map(|name| Fingerprint::of(name.as_bytes()));
    for module in &modules {
        store.put_module(module, Arc::from([]), 0).await.unwrap();
    }
    store.put_module(&modules[2], Arc::from([]), 900_000).await.unwrap();
    store.create(new_execution("a").into()).await.unwrap();
    store.deploy(Deployment { version: 1, catalog: String::new() }).await.unwrap();
    for (deployment, dry_run, count) in [(0, false, 0), (1, true, 1), (1, false, 1), (1, false, 0)] {
        let sweep =
            ModuleSweep { deployed: vec![modules[1].clone()], deployment, kept_before: 1000, dry_run };
        assert_eq!(store.sweep_modules(sweep).await.unwrap(), modules[3..3 + count]);
    }
}
