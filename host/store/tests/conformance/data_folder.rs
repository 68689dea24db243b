//! The cases that apply only to a store in a data folder.

use loom_store::*;

use crate::support::{new_execution, use_up_the_keys};

#[cfg(target_os = "linux")]
#[tokio::test]
async fn a_lone_node_waits_for_a_write_or_a_neighbour_and_does_not_wait_while_it_has_a_neighbour() {
    use futures_util::FutureExt;

    let folder = tempfile::tempdir().unwrap();
    let store = SqlStore::open(folder.path()).unwrap();
    let other = SqlStore::open(folder.path()).unwrap();
    let _node = store.register_node().await.unwrap();
    let first = store.wait_for_activity(ActivityCursor::default()).await;
    assert_eq!(store.wait_for_activity(first).now_or_never(), None);
    let (written, _) = tokio::join!(
        store.wait_for_activity(first),
        store.deploy(Deployment { version: 1, catalog: String::new() })
    );
    assert_eq!(store.wait_for_activity(written).now_or_never(), None);
    let (joined, neighbour) = tokio::join!(store.wait_for_activity(written), other.register_node());
    assert_eq!(store.wait_for_activity(joined).now_or_never(), Some(joined));
    drop(neighbour);
    // A wait that merely timed out would return the cursor that it was given.
    let cursors = [ActivityCursor::default(), first, written, joined, store.wait_for_activity(joined).await];
    assert!(cursors.windows(2).all(|pair| pair[0] != pair[1]), "{cursors:?}");
}

#[test]
fn a_newer_format_is_refused_untouched() {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("loom.db");
    rusqlite::Connection::open(&file).unwrap().pragma_update(None, "user_version", 3).unwrap();
    let before = std::fs::read(&file).unwrap();
    assert!(matches!(SqlStore::open(folder.path()), Err(OpenError::Newer(3))));
    assert_eq!(std::fs::read(&file).unwrap(), before);
}

#[tokio::test]
async fn keys_are_used_again_once_they_have_run_out() {
    let folder = tempfile::tempdir().unwrap();
    let store = SqlStore::open(folder.path()).unwrap();
    let db = rusqlite::Connection::open(folder.path().join("loom.db")).unwrap();
    use_up_the_keys(&store, || db.execute_batch("UPDATE executions SET key = 2147483643").unwrap()).await;
}

#[tokio::test]
async fn the_pages_of_a_list_and_of_a_scan_go_past_a_damaged_id() {
    let folder = tempfile::tempdir().unwrap();
    let store = SqlStore::open(folder.path()).unwrap();
    for id in ["a", "b", "c"] {
        store.create(new_execution(id).into()).await.unwrap();
    }
    let db = rusqlite::Connection::open(folder.path().join("loom.db")).unwrap();
    db.execute_batch("UPDATE executions SET id = id || CAST(x'ff' AS TEXT) WHERE id <> 'a'").unwrap();

    let mut filter = Filter { limit: 1, ..Filter::default() };
    for expected in ["c\u{fffd}", "b\u{fffd}", "a"] {
        let row = store.list(&filter).await.unwrap().remove(0);
        assert_eq!(&*row.id.0, expected);
        filter.before = Some((row.started_at, row.id));
    }
    assert_eq!(store.list_by_id("", "d", 9).await.unwrap().len(), 3);
    assert_eq!(store.list_by_id("c\u{fffd}", "d", 9).await.unwrap(), []);
}
