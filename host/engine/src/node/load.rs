//! How many executions a node works on, and how many more each flow and tenant may add.
//!
//! An execution counts while its flow runs or commits, and while a step waits for room on the node. It does not
//! count while it only waits for running attempts, which have their own limits, or for something outside.

use loom_store::ClaimLimits;
use parking_lot::Mutex;

use crate::{
    capacity::{Parties, Shares},
    config::Config,
};

/// A flow may run this many executions even if others have filled the node, as when many calls end at once.
const GUARANTEED: u64 = 8;

pub(crate) struct Load(Mutex<Shares>);

/// How many more executions `parties` may start.
fn spare(shares: &Shares, parties: Parties) -> usize {
    let mut guaranteed = GUARANTEED.saturating_sub(shares.held_by(parties.flow));
    if let Some(tenant) = parties.tenant {
        guaranteed = guaranteed.min(shares.size().div_ceil(2).saturating_sub(shares.held_by(tenant)));
    }
    shares.spare(parties).max(guaranteed) as usize
}

impl Load {
    pub(super) fn new(config: &Config) -> Self {
        Self(Mutex::new(Shares::new(config.flow_slots as u64)))
    }

    pub(super) fn add(&self, parties: Parties) {
        self.0.lock().change(parties, 0, 1);
    }

    pub(super) fn remove(&self, parties: Parties) {
        self.0.lock().change(parties, 1, 0);
    }

    pub(super) fn spare(&self, parties: Parties) -> usize {
        spare(&self.0.lock(), parties)
    }

    /// How many executions a sweep may find for each flow of each tenant.
    pub(super) fn sweep_limits(&self, has_tenants: bool) -> ClaimLimits {
        let shares = self.0.lock().clone();
        ClaimLimits::new(move |tenant, flow| {
            let tenant = Some(tenant).filter(|tenant| has_tenants || !tenant.is_empty());
            spare(&shares, Parties::of_flow(tenant, flow))
        })
    }
}
