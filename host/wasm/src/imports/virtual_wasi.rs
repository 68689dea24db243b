//! A flow's WASI: clocks, sleeps and random bytes that come from its log.
//!
//! A flow has no files, sockets or input, so its clock is the only thing that it can wait for. A wait for the clock
//! is a durable timer. Every other pollable is always ready.
//!
//! A script's top level uses these interfaces too. Its values come from its [`TopLevel`](crate::instance::TopLevel).

use loom_engine::guest::{Request, Timer};
use wasmtime::{
    Result,
    component::{HasSelf, Linker, Resource},
    ensure,
};
use wasmtime_wasi::p2::{
    DynPollable, Pollable,
    bindings::{
        clocks::{monotonic_clock, wall_clock},
        filesystem::{preopens, types::Descriptor},
        io::poll,
        random::{insecure, insecure_seed, random},
    },
};

use crate::instance::InstanceState;

const NANOS_PER_MILLI: u64 = 1_000_000;
const MAX_RANDOM_BYTES: u64 = 64 << 20;

/// Each WASI interface draws from its own stream of random bytes.
#[derive(Clone, Copy)]
enum RandomStream {
    Secure = 0,
    Insecure = 1,
    Seed = 2,
}

/// Replaces the real interfaces in `linker`.
pub(super) fn add_to_linker(linker: &mut Linker<InstanceState>) -> Result<()> {
    type Host = HasSelf<InstanceState>;
    wall_clock::add_to_linker::<_, Host>(linker, |state| state)?;
    monotonic_clock::add_to_linker::<_, Host>(linker, |state| state)?;
    preopens::add_to_linker::<_, Host>(linker, |state| state)?;
    poll::add_to_linker::<_, Host>(linker, |state| state)?;
    random::add_to_linker::<_, Host>(linker, |state| state)?;
    insecure::add_to_linker::<_, Host>(linker, |state| state)?;
    insecure_seed::add_to_linker::<_, Host>(linker, |state| state)
}

/// The resource behind a clock's pollable. The pollable's deadline is in [`InstanceState::timers`].
struct Subscription;

#[async_trait::async_trait]
impl Pollable for Subscription {
    async fn ready(&mut self) {}
}

impl InstanceState {
    fn now_millis(&self) -> Result<u64> {
        match self.top_level() {
            Some(top_level) => top_level.lock().now(),
            None => Ok(self.channel()?.now()),
        }
    }

    fn now_nanos(&self) -> Result<u64> {
        Ok(self.now_millis()?.saturating_mul(NANOS_PER_MILLI))
    }

    fn fill_random(&self, stream: RandomStream, bytes: &mut [u8]) -> Result<()> {
        match self.top_level() {
            Some(top_level) => top_level.lock().random(bytes)?,
            None => self.channel()?.random(stream as usize, bytes),
        }
        Ok(())
    }

    /// A pollable that is not a clock's has the deadline 0, and so is ready.
    fn deadline(&self, pollable: &Resource<DynPollable>) -> u64 {
        self.timers.get(&pollable.rep()).copied().unwrap_or(0)
    }

    fn random_bytes(&self, stream: RandomStream, len: u64) -> Result<Vec<u8>> {
        ensure!(
            len <= MAX_RANDOM_BYTES,
            "{len} random bytes were asked for at once, over the limit of 64 MiB"
        );
        let mut bytes = vec![0; len as usize];
        self.fill_random(stream, &mut bytes)?;
        Ok(bytes)
    }

    fn random_u64(&self, stream: RandomStream) -> Result<u64> {
        let mut bytes = [0; 8];
        self.fill_random(stream, &mut bytes)?;
        Ok(u64::from_le_bytes(bytes))
    }
}

impl preopens::Host for InstanceState {
    fn get_directories(&mut self) -> Result<Vec<(Resource<Descriptor>, String)>> {
        if let Some(top_level) = self.top_level() {
            top_level.lock().look_for_folders()?;
        }
        Ok(Vec::new())
    }
}

impl wall_clock::Host for InstanceState {
    fn now(&mut self) -> Result<wall_clock::Datetime> {
        let now = self.now_millis()?;
        Ok(wall_clock::Datetime { seconds: now / 1000, nanoseconds: (now % 1000 * NANOS_PER_MILLI) as u32 })
    }

    fn resolution(&mut self) -> Result<wall_clock::Datetime> {
        Ok(wall_clock::Datetime { seconds: 0, nanoseconds: NANOS_PER_MILLI as u32 })
    }
}

impl monotonic_clock::Host for InstanceState {
    fn now(&mut self) -> Result<u64> {
        self.now_nanos()
    }

    fn resolution(&mut self) -> Result<u64> {
        Ok(NANOS_PER_MILLI)
    }

    fn subscribe_instant(&mut self, when: u64) -> Result<Resource<DynPollable>> {
        let subscription = self.table.push(Subscription)?;
        let pollable = wasmtime_wasi::p2::subscribe(&mut self.table, subscription)?;
        self.timers.insert(pollable.rep(), when);
        Ok(pollable)
    }

    fn subscribe_duration(&mut self, span: u64) -> Result<Resource<DynPollable>> {
        self.subscribe_instant(self.now_nanos()?.saturating_add(span))
    }
}

impl poll::Host for InstanceState {
    async fn poll(&mut self, pollables: Vec<Resource<DynPollable>>) -> Result<Vec<u32>> {
        let Some(earliest) = pollables.iter().min_by_key(|pollable| self.deadline(pollable)) else {
            wasmtime::bail!("`poll` was given nothing to wait for");
        };
        let remaining = self.deadline(earliest).saturating_sub(self.now_nanos()?);
        if remaining > 0 {
            let timer = Request::Sleep(Timer::Native(remaining.div_ceil(NANOS_PER_MILLI)));
            self.begin_syscall()?.call(timer).await.expect("a native sleep cannot fail");
            // The pollable becomes ready even if a cancellation ended the sleep early.
            self.timers.remove(&earliest.rep());
        }
        let now = self.now_nanos()?;
        let mut ready = Vec::new();
        for (index, pollable) in pollables.iter().enumerate() {
            if self.deadline(pollable) <= now {
                ready.push(index as u32);
            }
        }
        Ok(ready)
    }
}

impl poll::HostPollable for InstanceState {
    async fn ready(&mut self, pollable: Resource<DynPollable>) -> Result<bool> {
        Ok(self.deadline(&pollable) <= self.now_nanos()?)
    }

    async fn block(&mut self, pollable: Resource<DynPollable>) -> Result<()> {
        poll::Host::poll(self, vec![pollable]).await.map(drop)
    }

    fn drop(&mut self, pollable: Resource<DynPollable>) -> Result<()> {
        self.timers.remove(&pollable.rep());
        poll::HostPollable::drop(&mut self.table, pollable)
    }
}

impl random::Host for InstanceState {
    fn get_random_bytes(&mut self, len: u64) -> Result<Vec<u8>> {
        self.random_bytes(RandomStream::Secure, len)
    }

    fn get_random_u64(&mut self) -> Result<u64> {
        self.random_u64(RandomStream::Secure)
    }
}

impl insecure::Host for InstanceState {
    fn get_insecure_random_bytes(&mut self, len: u64) -> Result<Vec<u8>> {
        self.random_bytes(RandomStream::Insecure, len)
    }

    fn get_insecure_random_u64(&mut self) -> Result<u64> {
        self.random_u64(RandomStream::Insecure)
    }
}

impl insecure_seed::Host for InstanceState {
    fn insecure_seed(&mut self) -> Result<(u64, u64)> {
        Ok((self.random_u64(RandomStream::Seed)?, self.random_u64(RandomStream::Seed)?))
    }
}
