//! What happens when this machine has no memory, file descriptor or thread to spare.
//!
//! A shortage is never a flow's outcome:
//!
//! - A connection or a file that cannot be opened waits, and the attempt's timeout stands still meanwhile.
//! - A flow whose instance cannot be made or grown is dropped, and replayed a moment later.
//! - An attempt that is cut short starts again for free, unless it has acted. Its result is then unknown.
//!
//! Guests and clients leave the last file descriptors and the last of the memory unused, so that the
//! host and its store can still work.

use std::{
    io,
    os::fd::AsRawFd,
    time::{Duration, Instant},
};

use parking_lot::Mutex;
pub use rustix::io::Errno;
use rustix::{
    io::fcntl_dupfd_cloexec,
    process::{Resource, getrlimit},
};

pub use super::headroom::{Headroom, MemoryNeed};

/// Work waits from one to two times this long before it tries again.
pub const PAUSE: Duration = Duration::from_millis(100);

const SHORTAGES: [Errno; 5] = [Errno::MFILE, Errno::NFILE, Errno::NOMEM, Errno::NOBUFS, Errno::AGAIN];

/// Whether `error` comes from a shortage. It must be the host's own words, and none of a guest's or a server's.
///
/// The libraries in between wrap the system's error in types of their own, but all of them keep its text.
pub fn is_shortage(error: &str) -> bool {
    SHORTAGES.iter().any(|errno| error.contains(&format!("(os error {})", errno.raw_os_error())))
}

/// Who wants a file descriptor.
#[derive(Clone, Copy)]
pub enum DescriptorUser {
    /// A tool leaves some for clients, so that the API still answers.
    Tool,
    /// A file in a tool's folder may take a few more. Otherwise tools that hold a folder each could all be stuck.
    File,
    /// A client of the API leaves some for the store.
    Client,
}

/// Fails if the descriptors that are left are not for `user`.
pub fn check_descriptors(user: DescriptorUser) -> io::Result<()> {
    let limit = getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX);
    let reserve = match user {
        DescriptorUser::Tool => (limit / 3).min(128),
        DescriptorUser::File => (limit / 4).min(96),
        DescriptorUser::Client => (limit / 6).min(64),
    };
    // A new descriptor gets the lowest free number, so all below it are in use.
    let lowest_free = fcntl_dupfd_cloexec(io::stderr(), 0)?.as_raw_fd() as u64;
    if lowest_free + reserve < limit { Ok(()) } else { Err(Errno::MFILE.into()) }
}

/// Tells the operator that work is waiting, at most once a minute.
pub fn warn(why: &str) {
    static LAST: Mutex<Option<Instant>> = Mutex::new(None);
    let mut last = LAST.lock();
    if last.is_none_or(|last| last.elapsed() >= Duration::from_secs(60)) {
        *last = Some(Instant::now());
        tracing::warn!(
            "this host is short of resources, so work waits: {why}; check its `ulimit -n` and `ulimit -v`"
        );
    }
}
