//! What happens when this machine has no memory, file descriptor or thread to spare.
//!
//! A shortage is never a flow's outcome:
//!
//! - An attempt that cannot open a connection or a file waits, and its timeout is paused meanwhile.
//! - If a flow's instance cannot be created or grown, the driver drops it and replays the flow a moment later.
//! - An attempt that a shortage cuts short starts again, and does not count against the retry policy. If the
//!   attempt has already sent a request or opened a writable folder, its result is unknown instead.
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
    process::{Resource, Rlimit, getrlimit, setrlimit},
};

pub use super::headroom::{Headroom, MemoryNeed};

/// After a shortage, work waits between one and two times this long before it tries again.
pub const PAUSE: Duration = Duration::from_millis(100);

const SHORTAGES: [Errno; 5] = [Errno::MFILE, Errno::NFILE, Errno::NOMEM, Errno::NOBUFS, Errno::AGAIN];

/// True if `error` reports a shortage. The text must come from the host, and never from a guest or a server.
///
/// This matches text because libraries wrap the system's error in their own types, but all of them keep its text.
pub fn is_shortage(error: &str) -> bool {
    SHORTAGES.iter().any(|errno| error.contains(&format!("(os error {})", errno.raw_os_error())))
}

/// Raises the process's limit on open files as far as it may. Returns the limit that is in force afterwards.
pub fn raise_descriptor_limit() -> u64 {
    let maximum = getrlimit(Resource::Nofile).maximum;
    let _ = setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum });
    getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX)
}

/// Who wants a file descriptor.
#[derive(Clone, Copy)]
pub enum DescriptorUser {
    /// A tool must leave some descriptors for clients, so that the API still answers.
    Tool,
    /// A file in a tool's folder may use a few more descriptors than a tool. Otherwise the tools could use up
    /// their descriptors on their folders, and all be stuck.
    File,
    /// A client of the API must leave some descriptors for the store.
    Client,
}

/// Fails if `user` must leave the remaining file descriptors to others.
pub fn check_descriptors(user: DescriptorUser) -> io::Result<()> {
    let limit = getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX);
    let reserve = match user {
        DescriptorUser::Tool => (limit / 3).min(128),
        DescriptorUser::File => (limit / 4).min(96),
        DescriptorUser::Client => (limit / 6).min(64),
    };
    // A new descriptor gets the lowest free number, so all lower numbers are in use.
    let lowest_free = fcntl_dupfd_cloexec(io::stderr(), 0)?.as_raw_fd() as u64;
    if lowest_free + reserve < limit { Ok(()) } else { Err(Errno::MFILE.into()) }
}

/// Tells the operator that work is waiting, at most once a minute.
pub fn warn(why: &str) {
    static LAST_WARNING: Mutex<Option<Instant>> = Mutex::new(None);
    let mut last_warning = LAST_WARNING.lock();
    if last_warning.is_none_or(|at| at.elapsed() >= Duration::from_secs(60)) {
        *last_warning = Some(Instant::now());
        tracing::warn!(
            "this host is short of resources, so work waits: {why}; check its `ulimit -n` and `ulimit -v`"
        );
    }
}
