//! The behaviour that every store must have.
//!
//! A file that is named after a trait holds that trait's cases, and each of those cases runs on every
//! kind of store. `cluster` and `data_folder` hold the cases for one kind of store.

/// Makes three tests of each case: on SQLite on disk, on PostgreSQL, and in memory.
macro_rules! on_every_store {
    ($($case:ident),* $(,)?) => {$(
        mod $case {
            #[tokio::test]
            async fn on_disk() {
                let folder = tempfile::tempdir().unwrap();
                super::$case(&loom_store::SqlStore::open(folder.path()).unwrap()).await;
            }

            #[tokio::test]
            async fn on_postgres() {
                super::$case(&crate::support::connect(&crate::postgres::SHARED.database()).await).await;
            }

            #[tokio::test]
            async fn in_memory() {
                super::$case(&loom_store::SqlStore::in_memory().unwrap()).await;
            }
        }
    )*};
}

mod cluster;
mod data_folder;
mod deployments;
mod event_log;
mod lifecycle;
mod mailbox;
#[path = "../../../../tests/support/postgres.rs"]
#[expect(dead_code, reason = "the scenarios use the rest")]
mod postgres;
mod projections;
mod protection;
mod queries;
mod queues;
mod requests;
mod schedules;
mod scheduling;
mod state;
mod support;
mod tasks;
