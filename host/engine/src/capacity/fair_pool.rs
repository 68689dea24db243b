//! A pool of something scarce, of which no one party may hold more than half.

use std::{collections::HashMap, sync::Arc};

use parking_lot::Mutex;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

/// A party is a tenant or a webhook. A caller that names no party is limited only by the pool's size.
pub struct FairPool {
    size: usize,
    whole: Arc<Semaphore>,
    shares: Mutex<HashMap<String, Arc<Semaphore>>>,
}

/// Units of a [`FairPool`]. Dropping the permit gives them back.
pub struct PoolPermit {
    _share: Option<OwnedSemaphorePermit>,
    _whole: OwnedSemaphorePermit,
}

/// Why a [`FairPool`] had nothing to give.
pub enum PoolFull {
    /// The party holds its whole share.
    Share,
    /// The pool is used up.
    Whole,
}

impl FairPool {
    /// A pool of `size` units.
    pub fn new(size: usize) -> Self {
        Self { size, whole: Semaphore::new(size).into(), shares: Mutex::default() }
    }

    /// The most units that `party` can hold.
    pub fn limit_for(&self, party: Option<&str>) -> usize {
        if party.is_some() { self.size.div_ceil(2) } else { self.size }
    }

    fn share_of(&self, party: Option<&str>) -> Option<Arc<Semaphore>> {
        let new = || Semaphore::new(self.limit_for(party)).into();
        let name = party?.into();
        Some(self.shares.lock().entry(name).or_insert_with(new).clone())
    }

    /// Takes `count` units if they are free now.
    pub fn try_take(&self, party: Option<&str>, count: u32) -> Result<PoolPermit, PoolFull> {
        let share = self.share_of(party).map(|share| share.try_acquire_many_owned(count));
        let share = share.transpose().map_err(|_| PoolFull::Share)?;
        let whole = self.whole.clone().try_acquire_many_owned(count).map_err(|_| PoolFull::Whole)?;
        Ok(PoolPermit { _share: share, _whole: whole })
    }

    /// Waits for one unit.
    pub async fn take(&self, party: Option<&str>) -> PoolPermit {
        const NEVER_CLOSED: &str = "the semaphore is never closed";
        let mut share = None;
        if let Some(units) = self.share_of(party) {
            share = Some(units.acquire_owned().await.expect(NEVER_CLOSED));
        }
        PoolPermit { _share: share, _whole: self.whole.clone().acquire_owned().await.expect(NEVER_CLOSED) }
    }
}
