//! The cases for [`StateStore`].

use loom_store::*;

on_every_store![a_value_is_swapped_once,];

async fn a_value_is_swapped_once(store: &dyn Store) {
    let keyed = |revision, value: Option<&str>| VersionedValue { revision, value: value.map(Into::into) };
    for (key, new, is_swapped) in [
        ("#a/1", keyed(1, Some("x")), true),
        ("#a/1", keyed(1, Some("x")), true),
        ("#a/1", keyed(1, Some("y")), false),
        ("#a/2", keyed(2, Some("x")), false),
        ("#a/3", keyed(1, None), true),
        ("#b/1", keyed(1, Some("x")), true),
    ] {
        assert_eq!(store.swap_value(key, new).await.unwrap(), is_swapped);
    }
    assert_eq!(store.list_values("#a/").await.unwrap(), [("#a/1".into(), keyed(1, Some("x")))]);
}
