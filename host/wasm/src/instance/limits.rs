//! An instance's limits on memory and CPU. A guest that passes a limit traps.

use loom_engine::capacity::shortage::{Headroom, MemoryNeed};
use loom_manifest::{Size, Span};
use wasmtime::{Error, ResourceLimiter, Result, UpdateDeadline};

use super::{
    Purpose,
    ticker::{TICK, Ticker},
};
use crate::errors::shortage_in;

/// If the host is short of address space, a memory reserves more of it in steps of this size.
pub(crate) const GROWTH_STEP: usize = 16 << 20;

/// The guest passed a limit that another host might not have.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub(super) struct Exhausted(pub(super) String);

/// The host had no memory for a guest that was within its limit.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub(super) struct Starved(pub(super) String);

/// Counts the bytes of an instance's memories and tables.
pub(super) struct MemoryLimiter {
    used: u64,
    /// An estimate of how much of `used` the instance shares with the others of its module.
    shared: u64,
    limit: Size,
    headroom: Headroom,
    /// A flow and a tool report their size to the engine.
    purpose: Purpose,
}

impl MemoryLimiter {
    pub(super) fn new(limit: Size, headroom: Headroom, purpose: &Purpose) -> Self {
        Self { used: 0, shared: 0, limit, headroom, purpose: purpose.clone() }
    }

    fn grow(&mut self, bytes: usize) -> Result<()> {
        self.used = self.used.saturating_add(bytes as u64);
        if self.used > self.limit.0 {
            let why = format!(
                "it asked for {} bytes of memory, over its limit of {} (`memory`)",
                self.used, self.limit
            );
            return Err(Exhausted(why).into());
        }
        match &self.purpose {
            Purpose::Flow(channel) => channel.report_memory(self.used - self.shared),
            Purpose::Tool(attempt) => attempt.call.note_instance_size(self.used),
            Purpose::Setup | Purpose::TopLevel(_) => {}
        }
        Ok(())
    }
}

impl ResourceLimiter for MemoryLimiter {
    fn memory_growing(&mut self, current: usize, desired: usize, _maximum: Option<usize>) -> Result<bool> {
        // A new memory maps its module's image, and a page stays shared until it is written. The interpreters
        // write to less than a quarter of their images.
        if current == 0 {
            self.shared += desired as u64 / 4 * 3;
        }
        self.grow(desired - current)?;
        // A memory that outgrows its reservation is copied, so the host needs room for a second copy of it.
        if desired / GROWTH_STEP > current / GROWTH_STEP {
            self.headroom
                .check(MemoryNeed::Growth(desired as u64))
                .map_err(|error| Starved(error.to_string()))?;
        }
        Ok(true)
    }

    fn table_growing(&mut self, current: usize, desired: usize, _maximum: Option<usize>) -> Result<bool> {
        self.grow((desired - current).saturating_mul(size_of::<usize>()))?;
        Ok(true)
    }

    fn memory_grow_failed(&mut self, error: Error) -> Result<()> {
        Err(match shortage_in(&error) {
            Some(why) => Starved(why).into(),
            None => Exhausted(format!("it could not be given more memory: {error}")).into(),
        })
    }

    fn table_grow_failed(&mut self, error: Error) -> Result<()> {
        self.memory_grow_failed(error)
    }
}

/// Counts the ticks for which an instance has computed since its last syscall.
pub(super) struct CpuMeter {
    used_ms: u64,
    limit: Option<Span>,
    ticker: Ticker,
}

impl CpuMeter {
    pub(super) fn new(limit: Option<Span>, ticker: Ticker) -> Self {
        Self { used_ms: 0, limit, ticker }
    }

    pub(super) fn reset(&mut self) {
        self.used_ms = 0;
    }

    /// Traps a guest that is over its limit. Any other guest yields to the other tasks, and then runs until the next tick.
    pub(super) fn on_tick(&mut self) -> Result<UpdateDeadline> {
        let tick_ms = TICK.as_millis() as u64;
        self.used_ms += tick_ms;
        // One tick is free, as the first tick may have come while the guest was waiting.
        if let Some(limit) = self.limit
            && self.used_ms > limit.0.saturating_add(tick_ms)
        {
            return Err(
                Exhausted(format!("it computed for over {limit} without a syscall (`limits.cpu`)")).into()
            );
        }
        let ticker = self.ticker.clone();
        let pause = async move {
            tokio::task::yield_now().await;
            ticker.request_tick();
        };
        Ok(UpdateDeadline::YieldCustom(1, Box::pin(pause)))
    }
}
