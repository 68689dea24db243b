//! The cases that apply only to PostgreSQL.

use loom_store::*;

use crate::{
    postgres,
    support::{connect, new_execution, node_owning, race, unlabelled, use_up_the_keys},
};

#[tokio::test]
async fn racing_writers_on_several_nodes_lose_nothing() {
    let url = postgres::SHARED.database();
    race(&[&connect(&url).await, &connect(&url).await, &connect(&url).await]).await;
}

#[tokio::test]
async fn nodes_that_start_together_make_one_schema_and_a_newer_one_is_refused() {
    let url = postgres::SHARED.database();
    let stores = futures_util::future::join_all((0..6).map(|_| connect(&url))).await;
    let creations = stores.iter().map(|store| store.create(new_execution("a").into()));
    let created = futures_util::future::join_all(creations).await;
    assert_eq!(created.into_iter().filter(|it| *it.as_ref().unwrap()).count(), 1);
    postgres::psql(&url, "UPDATE loom.format SET version = 3");
    assert!(matches!(
        SqlStore::connect(DatabaseUrl::parse(&url).unwrap(), 1).await,
        Err(OpenError::Newer(3))
    ));
}

#[tokio::test]
async fn a_lease_goes_by_the_databases_clock_and_an_expelled_node_stays_out() {
    let url = postgres::SHARED.database();
    let store = connect(&url).await;
    let first = node_owning(&store, "a").await;
    let second = store.register_node().await.unwrap();
    let edit = |change: &str| postgres::psql(&url, &format!("UPDATE loom.nodes SET {change}"));
    let renew = async |node: &Membership| {
        store.renew_lease(node.id).await.unwrap().map(|it| (it.may_expel, it.has_expelled))
    };

    // This simulates an outage of the database. No node could renew its lease, and a new node renews first.
    edit("expires_at = 1");
    let third = store.register_node().await.unwrap();
    assert_eq!([renew(&third).await, renew(&third).await, renew(&second).await], [Some((true, false)); 3]);
    assert_eq!(renew(&first).await, Some((false, false)));

    let name = postgres::psql(&url, "SELECT client FROM loom.nodes LIMIT 1");
    let stuck = DatabaseUrl::parse(&url).unwrap().connect().await.unwrap();
    stuck
        .batch_execute(&format!("SET application_name = '{name}'; BEGIN; SELECT pg_sleep(0.6)"))
        .await
        .unwrap();
    edit(&format!("expires_at = 1 WHERE id = {}", first.id.0));
    assert_eq!(renew(&second).await, Some((true, false)));
    assert_eq!(store.claim(&"a".into(), &unlabelled(&second), u64::MAX).await.unwrap(), None);
    edit("suspected_at = suspected_at - lease / 3");
    assert_eq!([renew(&second).await, renew(&first).await], [Some((false, true)), None]);
    assert!(store.claim(&"a".into(), &unlabelled(&second), 0).await.unwrap().is_some());
    assert!(stuck.batch_execute("SELECT pg_sleep(60)").await.is_err(), "its transaction goes on");
}

#[tokio::test]
async fn keys_are_used_again_once_they_have_run_out() {
    let url = postgres::SHARED.database();
    let store = connect(&url).await;
    use_up_the_keys(&store, || drop(postgres::psql(&url, "SELECT setval('loom.row_keys', 2147483643)")))
        .await;
}
