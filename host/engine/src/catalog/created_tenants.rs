//! The tenants that were created at run time, and that belong to no project.
//!
//! A deployment stores a whole catalog, so a catalog that listed these tenants would make each new one cost more
//! than the last. They are stored as a numbered sequence of changes instead. A node reads the sequence once, and
//! then asks only for the change after the last one that it has seen.

use std::{collections::BTreeMap, ops::Bound};

use loom_journal::Json;
use loom_manifest::BudgetSpec;
use loom_store::{Fault, Store, VersionedValue};
use parking_lot::RwLock;
use serde::{Deserialize, Serialize};

/// A change's key in the store is this prefix and its number.
const KEY_PREFIX: &str = "#tenant-change/";

/// The state of one tenant after a change.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct CreatedTenant {
    pub(crate) name: String,
    /// A deleted tenant keeps its last budget, for the executions that are still open.
    pub(crate) budget: Option<BudgetSpec>,
    pub(crate) is_deleted: bool,
}

/// The changes that this node has read. Every catalog of the node shares one of these.
#[derive(Default)]
pub(crate) struct CreatedTenants {
    known: RwLock<Known>,
    /// Keeps this node's own changes from competing for the next number.
    pub(crate) writing: tokio::sync::Mutex<()>,
}

#[derive(Default)]
struct Known {
    last_change: u64,
    by_name: BTreeMap<String, CreatedTenant>,
    live_count: usize,
}

fn key_of(number: u64) -> String {
    format!("{KEY_PREFIX}{number:020}")
}

impl CreatedTenants {
    /// Reads the changes that this node has not seen.
    pub(crate) async fn refresh(&self, store: &dyn Store) -> Result<(), Fault> {
        if self.last_change() == 0 {
            for (key, stored) in store.list_values(KEY_PREFIX).await? {
                if let (Ok(number), Some(text)) = (key[KEY_PREFIX.len()..].parse(), stored.value) {
                    self.apply(number, &text);
                }
            }
        }
        loop {
            let number = self.last_change() + 1;
            let Some(text) = store.get_value(&key_of(number)).await?.value else { return Ok(()) };
            self.apply(number, &text);
        }
    }

    fn apply(&self, number: u64, text: &str) {
        let mut known = self.known.write();
        if number <= known.last_change {
            return;
        }
        known.last_change = number;
        match serde_json::from_str::<CreatedTenant>(text) {
            Ok(tenant) => {
                known.live_count += usize::from(!tenant.is_deleted);
                let old = known.by_name.insert(tenant.name.clone(), tenant);
                known.live_count -= usize::from(old.is_some_and(|old| !old.is_deleted));
            }
            Err(error) => {
                tracing::error!("change {number} to the tenants is damaged, and is skipped ({error})")
            }
        }
    }

    /// Stores `tenant` as the change after `last_change`. Returns false if another change has that number.
    pub(crate) async fn store(
        store: &dyn Store,
        last_change: u64,
        tenant: &CreatedTenant,
    ) -> Result<bool, Fault> {
        let value = VersionedValue { revision: 1, value: Some(Json::of(tenant).text().into()) };
        store.swap_value(&key_of(last_change + 1), value).await
    }

    pub(crate) fn last_change(&self) -> u64 {
        self.known.read().last_change
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.known.read().live_count == 0
    }

    pub(crate) fn contains(&self, name: &str) -> bool {
        self.known.read().by_name.get(name).is_some_and(|tenant| !tenant.is_deleted)
    }

    /// The tenant `name`, even if it has been deleted.
    pub(crate) fn get(&self, name: &str) -> Option<CreatedTenant> {
        self.known.read().by_name.get(name).cloned()
    }

    /// Returns up to `limit` tenants that `wanted` accepts and whose names follow `after`, in order.
    pub(crate) fn find(
        &self,
        after: &str,
        limit: usize,
        wanted: impl Fn(&CreatedTenant) -> bool,
    ) -> Vec<CreatedTenant> {
        let known = self.known.read();
        let later = known.by_name.range::<str, _>((Bound::Excluded(after), Bound::Unbounded));
        let live = later.map(|(_, tenant)| tenant).filter(|tenant| !tenant.is_deleted);
        live.filter(|tenant| wanted(tenant)).take(limit).cloned().collect()
    }
}
