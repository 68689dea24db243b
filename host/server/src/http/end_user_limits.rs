//! The limits on the requests of scoped tokens, which are in the hands of people whom nobody has vetted.
//!
//! These apply on top of the server's own limit. Scoped tokens together may have half of the server's requests, and
//! those of one tenant half of that. So back ends and operators always have room.

use std::{collections::HashMap, sync::Arc};

use loom_api::{Caller, ErrorCode, Result};
use loom_engine::capacity::{FairPool, PoolPermit};
use loom_journal::ExecutionId;
use parking_lot::Mutex;

/// Enough for several browser tabs, each with a few streams.
const MAX_REQUESTS_PER_HOLDER: usize = 32;

/// The tokens for one person and one family count as one, or narrowing a token would multiply its share.
#[derive(Clone, PartialEq, Eq, Hash)]
struct Holder {
    family: ExecutionId,
    made_for: Option<String>,
}

/// How many requests each holder has in progress. A holder with none has no entry.
type Counts = Arc<Mutex<HashMap<Holder, usize>>>;

pub(super) struct EndUserLimits {
    all: FairPool,
    per_holder: usize,
    counts: Counts,
}

/// Counts one request until it is dropped.
pub(super) struct EndUserPermit {
    holder: Holder,
    counts: Counts,
    _share: PoolPermit,
}

impl EndUserLimits {
    pub(super) fn new(max_requests: usize) -> Self {
        Self {
            all: FairPool::new(max_requests.div_ceil(2)),
            per_holder: MAX_REQUESTS_PER_HOLDER.min(max_requests.div_ceil(4)),
            counts: Counts::default(),
        }
    }

    /// Returns `None` if the caller's token is not scoped.
    pub(super) fn admit(&self, caller: &Caller) -> Result<Option<EndUserPermit>> {
        let Some(chain) = caller.scoped_chain() else { return Ok(None) };
        let too_many =
            |who| ErrorCode::TooMany.with(format!("{who} too many requests under way; try again shortly"));
        let share = self.all.try_take(caller.tenant(), 1).map_err(|_| too_many("scoped tokens have"))?;
        let holder = Holder { family: chain.root(), made_for: caller.made_for().map(String::from) };
        let mut counts = self.counts.lock();
        let count = counts.entry(holder.clone()).or_default();
        if *count >= self.per_holder {
            return Err(too_many("this scoped token has"));
        }
        *count += 1;
        Ok(Some(EndUserPermit { holder, counts: self.counts.clone(), _share: share }))
    }
}

impl Drop for EndUserPermit {
    fn drop(&mut self) {
        let mut counts = self.counts.lock();
        let count = counts.get_mut(&self.holder).expect("a holder with a permit has a count");
        *count -= 1;
        if *count == 0 {
            counts.remove(&self.holder);
        }
    }
}
