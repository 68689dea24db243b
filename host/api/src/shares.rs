//! Something scarce, of which no tenant or webhook may have over half.

use std::{collections::HashMap, sync::Arc};

use parking_lot::Mutex;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

pub struct Pool {
    size: usize,
    whole: Arc<Semaphore>,
    halves: Mutex<HashMap<String, Arc<Semaphore>>>,
}

/// Given back when it is dropped.
pub struct Taken(#[expect(dead_code, reason = "only held")] [Option<OwnedSemaphorePermit>; 2]);

/// What has run out.
pub enum Shortage {
    Share,
    Whole,
}

impl Pool {
    pub fn new(size: usize) -> Self {
        Self { size, whole: Semaphore::new(size).into(), halves: Mutex::default() }
    }

    /// The most that `party` can have.
    pub fn most(&self, party: Option<&str>) -> usize {
        if party.is_some() { self.size.div_ceil(2) } else { self.size }
    }

    fn half(&self, party: Option<&str>) -> Option<Arc<Semaphore>> {
        let new = || Semaphore::new(self.most(party)).into();
        Some(self.halves.lock().entry(party?.into()).or_insert_with(new).clone())
    }

    pub fn try_take(&self, party: Option<&str>, count: u32) -> Result<Taken, Shortage> {
        let half = self.half(party).map(|half| half.try_acquire_many_owned(count));
        let half = half.transpose().map_err(|_| Shortage::Share)?;
        let whole = self.whole.clone().try_acquire_many_owned(count).map_err(|_| Shortage::Whole)?;
        Ok(Taken([half, Some(whole)]))
    }

    pub async fn take(&self, party: Option<&str>) -> Taken {
        let half = match self.half(party) {
            Some(half) => half.acquire_owned().await.ok(),
            None => None,
        };
        Taken([half, self.whole.clone().acquire_owned().await.ok()])
    }
}
