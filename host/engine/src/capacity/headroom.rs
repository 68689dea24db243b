//! Keeps instances from taking the last of a limited address space (`ulimit -v` or `-d`).
//!
//! An instance that gets no memory only waits, but the host aborts if an allocation of its own fails.

use std::{
    fs::File,
    io,
    os::unix::fs::FileExt,
    sync::{
        LazyLock,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
};

use rustix::{
    io::Errno,
    param::page_size,
    process::{Resource, getrlimit},
};

/// What an instance wants memory for.
#[derive(Clone, Copy)]
pub enum MemoryNeed {
    /// To start a flow.
    Flow,
    /// To start an attempt.
    Tool,
    /// To grow to this many bytes.
    Growth(u64),
}

impl MemoryNeed {
    /// How much must be free. Work that has begun comes first, as finishing it frees memory.
    fn bytes(self) -> u64 {
        match self {
            Self::Flow => 256 << 20,
            Self::Tool => 192 << 20,
            Self::Growth(bytes) => bytes + (96 << 20),
        }
    }
}

/// The limits are the process's, so this counts the instances of every engine in it.
static INSTANCES: AtomicUsize = AtomicUsize::new(0);
static GAUGE: LazyLock<Option<Gauge>> = LazyLock::new(Gauge::open);

struct Gauge {
    /// Kept open, as descriptors may be short too.
    statm: File,
    address_limit: u64,
    data_limit: u64,
}

impl Gauge {
    /// Returns `None` if there is no limit, or no way to measure.
    fn open() -> Option<Self> {
        let address_limit = getrlimit(Resource::As).current.unwrap_or(u64::MAX);
        let data_limit = getrlimit(Resource::Data).current.unwrap_or(u64::MAX);
        if address_limit.min(data_limit) == u64::MAX {
            return None;
        }
        Some(Self { statm: File::open("/proc/self/statm").ok()?, address_limit, data_limit })
    }

    fn free_bytes(&self) -> Option<u64> {
        let mut buffer = [0; 160];
        let length = self.statm.read_at(&mut buffer, 0).ok()?;
        let text = str::from_utf8(&buffer[..length]).ok()?;
        let column = |at| Some(text.split(' ').nth(at)?.parse::<u64>().ok()? * page_size() as u64);
        let free_addresses = self.address_limit.saturating_sub(column(0)?);
        let free_data = self.data_limit.saturating_sub(column(5)?);
        Some(free_addresses.min(free_data))
    }
}

/// One instance, counted for as long as it exists.
pub struct Headroom(());

impl Headroom {
    /// Counts a new instance.
    pub fn enter() -> Self {
        INSTANCES.fetch_add(1, Relaxed);
        Self(())
    }

    /// Fails if the memory that is left is not for `need`. An instance that is alone may always try, as
    /// waiting would free nothing.
    pub fn check(&self, need: MemoryNeed) -> io::Result<()> {
        let Some(gauge) = &*GAUGE else { return Ok(()) };
        let is_alone = INSTANCES.load(Relaxed) == 1;
        if is_alone || gauge.free_bytes().is_none_or(|free| free >= need.bytes()) {
            Ok(())
        } else {
            Err(Errno::NOMEM.into())
        }
    }
}

impl Drop for Headroom {
    fn drop(&mut self) {
        INSTANCES.fetch_sub(1, Relaxed);
    }
}
