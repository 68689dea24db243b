//! Keeps some memory free for the host when the process's address space is limited (`ulimit -v` or `-d`).
//!
//! An instance that is refused memory only has to wait. The host aborts if one of its own allocations fails.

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
    /// How many bytes must be free. Work that has already begun needs fewer, because finishing it frees memory.
    fn required_free_bytes(self) -> u64 {
        match self {
            Self::Flow => 256 << 20,
            Self::Tool => 192 << 20,
            Self::Growth(bytes) => bytes + (96 << 20),
        }
    }
}

/// The number of instances in all the engines of this process. The limits apply to the whole process.
static INSTANCES: AtomicUsize = AtomicUsize::new(0);
static GAUGE: LazyLock<Option<MemoryGauge>> = LazyLock::new(MemoryGauge::open);

/// The columns of `/proc/self/statm` that count the pages under each limit.
const ADDRESS_COLUMN: usize = 0;
const DATA_COLUMN: usize = 5;

/// Measures how far the process is below its memory limits.
struct MemoryGauge {
    /// The file stays open, because file descriptors may run short too.
    statm: File,
    address_limit: u64,
    data_limit: u64,
}

impl MemoryGauge {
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
        let used_bytes = |column| {
            let pages: u64 = text.split(' ').nth(column)?.parse().ok()?;
            Some(pages * page_size() as u64)
        };
        let free_addresses = self.address_limit.saturating_sub(used_bytes(ADDRESS_COLUMN)?);
        let free_data = self.data_limit.saturating_sub(used_bytes(DATA_COLUMN)?);
        Some(free_addresses.min(free_data))
    }
}

/// Each instance holds one of these, and checks with it before it takes memory. Dropping it uncounts the instance.
pub struct Headroom(());

impl Headroom {
    /// Counts a new instance.
    pub fn enter() -> Self {
        INSTANCES.fetch_add(1, Relaxed);
        Self(())
    }

    /// Fails if too little memory is free for `need`. The only instance in the process always passes, because
    /// waiting would free nothing.
    pub fn check(&self, need: MemoryNeed) -> io::Result<()> {
        let Some(gauge) = &*GAUGE else { return Ok(()) };
        let is_alone = INSTANCES.load(Relaxed) == 1;
        if is_alone || gauge.free_bytes().is_none_or(|free| free >= need.required_free_bytes()) {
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
