//! The cases for [`Schedules`].

use loom_store::*;

on_every_store![a_schedule_changes_only_from_the_revision_that_was_read];

async fn a_schedule_changes_only_from_the_revision_that_was_read(store: &dyn Store) {
    let row = |revision: &str, due_at| ScheduleRow {
        name: "s".into(),
        revision: revision.into(),
        flow: "f".into(),
        due_at,
        wrapped_key: None,
        cursor: "{}".into(),
        body: "{}".into(),
        is_refused: due_at.is_some(),
    };
    let swap = async |old, new: ScheduleRow| store.swap_schedule(old, new.into()).await.unwrap();
    let refused = ScheduleFilter { is_refused: true, limit: 9, ..ScheduleFilter::default() };
    assert!(swap(None, row("1", None)).await);
    assert_eq!(store.list_schedules(&refused).await.unwrap(), []);
    // The second swap stands for the repeat of a write whose acknowledgement was lost.
    for _ in 0..2 {
        assert!(swap(Some("1"), row("2", Some(50))).await);
    }
    assert!(!swap(Some("1"), row("3", None)).await && !swap(None, row("3", None)).await);
    assert_eq!(store.due_schedules(49, 9).await.unwrap(), []);
    assert_eq!(store.due_schedules(50, 9).await.unwrap(), [row("2", Some(50))]);
    assert_eq!(store.list_schedules(&refused).await.unwrap(), [row("2", Some(50))]);
    store.delete_schedule("s").await.unwrap();
    assert_eq!(store.schedule("s").await.unwrap(), None);
}
