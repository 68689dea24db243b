//! A flow's WASI: clocks, sleeps and random bytes that come from its log.
//!
//! A flow has no files, sockets or input, so the only thing it can wait for is its clock. Every
//! other pollable is ready, and a wait for the clock is a durable timer.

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
        io::poll,
        random::{insecure, insecure_seed, random},
    },
};

use crate::instance::Instance;

const NANOS_PER_MILLI: u64 = 1_000_000;
const MAX_RANDOM_BYTES: u64 = 64 << 20;

/// Each WASI interface draws from its own stream.
#[derive(Clone, Copy)]
enum Stream {
    Secure = 0,
    Insecure = 1,
    Seed = 2,
}

/// Replaces the real interfaces in `linker`.
pub(crate) fn add_to_linker(linker: &mut Linker<Instance>) -> Result<()> {
    type Me = HasSelf<Instance>;
    wall_clock::add_to_linker::<_, Me>(linker, |it| it)?;
    monotonic_clock::add_to_linker::<_, Me>(linker, |it| it)?;
    poll::add_to_linker::<_, Me>(linker, |it| it)?;
    random::add_to_linker::<_, Me>(linker, |it| it)?;
    insecure::add_to_linker::<_, Me>(linker, |it| it)?;
    insecure_seed::add_to_linker::<_, Me>(linker, |it| it)
}

/// Stands behind a clock's pollable, whose deadline is in [`Instance::timers`].
struct Subscription;

#[async_trait::async_trait]
impl Pollable for Subscription {
    async fn ready(&mut self) {}
}

impl Instance {
    fn nanos(&self) -> Result<u64> {
        Ok(self.port()?.now().saturating_mul(NANOS_PER_MILLI))
    }

    fn deadline(&self, pollable: &Resource<DynPollable>) -> u64 {
        self.timers.get(&pollable.rep()).copied().unwrap_or(0)
    }

    fn draw(&self, stream: Stream, len: u64) -> Result<Vec<u8>> {
        ensure!(
            len <= MAX_RANDOM_BYTES,
            "{len} random bytes were asked for at once, over the limit of 64 MiB"
        );
        let mut bytes = vec![0; len as usize];
        self.port()?.random(stream as usize, &mut bytes);
        Ok(bytes)
    }

    fn draw_u64(&self, stream: Stream) -> Result<u64> {
        let mut bytes = [0; 8];
        self.port()?.random(stream as usize, &mut bytes);
        Ok(u64::from_le_bytes(bytes))
    }
}

impl wall_clock::Host for Instance {
    fn now(&mut self) -> Result<wall_clock::Datetime> {
        let now = self.port()?.now();
        Ok(wall_clock::Datetime { seconds: now / 1000, nanoseconds: (now % 1000 * NANOS_PER_MILLI) as u32 })
    }

    fn resolution(&mut self) -> Result<wall_clock::Datetime> {
        Ok(wall_clock::Datetime { seconds: 0, nanoseconds: NANOS_PER_MILLI as u32 })
    }
}

impl monotonic_clock::Host for Instance {
    fn now(&mut self) -> Result<u64> {
        self.nanos()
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
        self.subscribe_instant(self.nanos()?.saturating_add(span))
    }
}

impl poll::Host for Instance {
    async fn poll(&mut self, pollables: Vec<Resource<DynPollable>>) -> Result<Vec<u32>> {
        let Some(first) = pollables.iter().min_by_key(|pollable| self.deadline(pollable)) else {
            wasmtime::bail!("`poll` was given nothing to wait for");
        };
        if let left @ 1.. = self.deadline(first).saturating_sub(self.nanos()?) {
            let timer = Request::Sleep(Timer::Native(left.div_ceil(NANOS_PER_MILLI)));
            self.syscall()?.call(timer).await.expect("a native sleep cannot fail");
            // It is over even if a cancellation ended it early.
            self.timers.remove(&first.rep());
        }
        let now = self.nanos()?;
        Ok((0..)
            .zip(&pollables)
            .filter(|(_, pollable)| self.deadline(pollable) <= now)
            .map(|(at, _)| at)
            .collect())
    }
}

impl poll::HostPollable for Instance {
    async fn ready(&mut self, pollable: Resource<DynPollable>) -> Result<bool> {
        Ok(self.deadline(&pollable) <= self.nanos()?)
    }

    async fn block(&mut self, pollable: Resource<DynPollable>) -> Result<()> {
        poll::Host::poll(self, vec![pollable]).await.map(drop)
    }

    fn drop(&mut self, pollable: Resource<DynPollable>) -> Result<()> {
        self.timers.remove(&pollable.rep());
        poll::HostPollable::drop(&mut self.table, pollable)
    }
}

impl random::Host for Instance {
    fn get_random_bytes(&mut self, len: u64) -> Result<Vec<u8>> {
        self.draw(Stream::Secure, len)
    }

    fn get_random_u64(&mut self) -> Result<u64> {
        self.draw_u64(Stream::Secure)
    }
}

impl insecure::Host for Instance {
    fn get_insecure_random_bytes(&mut self, len: u64) -> Result<Vec<u8>> {
        self.draw(Stream::Insecure, len)
    }

    fn get_insecure_random_u64(&mut self) -> Result<u64> {
        self.draw_u64(Stream::Insecure)
    }
}

impl insecure_seed::Host for Instance {
    fn insecure_seed(&mut self) -> Result<(u64, u64)> {
        Ok((self.draw_u64(Stream::Seed)?, self.draw_u64(Stream::Seed)?))
    }
}
