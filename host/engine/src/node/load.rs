//! How many executions a node runs, and how many more each tenant may start.
//!
//! Once any tenant is declared, no tenant may run more than its fair share, so another tenant's work always finds
//! capacity. The executions that have no tenant count as one more tenant.

use std::collections::HashMap;

use loom_journal::ExecutionId;
use loom_store::ClaimLimits;
use parking_lot::Mutex;

use crate::{capacity::fair_share, config::Config};

/// A tenant may run this many executions even when several other tenants have filled the node.
const GUARANTEED: usize = 8;

pub(crate) struct Load {
    /// The most executions that the node runs at once.
    limit: usize,
    running: Mutex<Running>,
}

/// The drivers that are not parked.
#[derive(Clone, Default)]
struct Running {
    total: usize,
    by_tenant: HashMap<String, usize>,
}

fn tenant_of(id: &ExecutionId) -> &str {
    id.tenant().unwrap_or_default()
}

impl Load {
    pub(super) fn new(config: &Config) -> Self {
        // Twice the slots keeps the slots full, without loading a whole backlog into memory.
        Self { limit: 2 * config.flow_slots, running: Mutex::default() }
    }

    pub(super) fn add(&self, id: &ExecutionId) {
        let mut running = self.running.lock();
        running.total += 1;
        match running.by_tenant.get_mut(tenant_of(id)) {
            Some(count) => *count += 1,
            None => drop(running.by_tenant.insert(tenant_of(id).into(), 1)),
        }
    }

    /// Returns how many executions are still running.
    pub(super) fn remove(&self, id: &ExecutionId) -> usize {
        let mut running = self.running.lock();
        if let Some(count) = running.by_tenant.get_mut(tenant_of(id)) {
            *count = count.saturating_sub(1);
        }
        running.total = running.total.saturating_sub(1);
        running.total
    }

    pub(crate) fn total(&self) -> usize {
        self.running.lock().total
    }

    /// How many more executions a tenant may start, if it runs `own` of the node's `total`.
    fn spare(&self, own: usize, total: usize, has_tenants: bool) -> usize {
        let free = self.limit.saturating_sub(total);
        if !has_tenants {
            return free;
        }
        let guaranteed = GUARANTEED.saturating_sub(own);
        let rest_of_share = fair_share(self.limit).saturating_sub(own);
        free.max(guaranteed).min(rest_of_share)
    }

    pub(super) fn has_capacity_for(&self, id: &ExecutionId, has_tenants: bool) -> bool {
        let running = self.running.lock();
        let own = running.by_tenant.get(tenant_of(id)).copied().unwrap_or(0);
        self.spare(own, running.total, has_tenants) > 0
    }

    /// How many executions a sweep may find for each tenant.
    pub(super) fn sweep_limits(&self, has_tenants: bool) -> ClaimLimits {
        let Running { total, mut by_tenant } = self.running.lock().clone();
        by_tenant.values_mut().for_each(|count| *count = self.spare(*count, total, has_tenants));
        ClaimLimits { per_tenant: self.spare(0, total, has_tenants), overrides: by_tenant }
    }
}
