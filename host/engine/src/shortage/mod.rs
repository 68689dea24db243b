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

mod headroom;

use std::{
    io,
    os::fd::AsRawFd,
    sync::Arc,
    time::{Duration, Instant},
};

pub use headroom::{Headroom, Need};
use loom_journal::{Failure, FailureKind, Millis, code};
use parking_lot::Mutex;
pub use rustix::io::Errno;
use rustix::{
    io::fcntl_dupfd_cloexec,
    process::{Resource, getrlimit},
};

use crate::{
    Report, ToolCall,
    clock::after,
    host::{Host, Signals},
};

/// Work waits from one to two times this long before it tries again.
pub const PAUSE: Duration = Duration::from_millis(100);
/// An attempt that has waited this long gives up what it holds, as others may be waiting for that.
const MAX_WAIT_MS: u64 = 300_000;

const SHORTAGES: [Errno; 5] = [Errno::MFILE, Errno::NFILE, Errno::NOMEM, Errno::NOBUFS, Errno::AGAIN];

/// Whether `error` comes from a shortage. It must be the host's own words, and none of a guest's or a server's.
///
/// The libraries in between wrap the system's error in types of their own, but all of them keep its text.
pub fn is_shortage(error: &str) -> bool {
    SHORTAGES.iter().any(|errno| error.contains(&format!("(os error {})", errno.raw_os_error())))
}

/// Who wants a file descriptor.
#[derive(Clone, Copy)]
pub enum Claimant {
    /// A tool leaves some for clients, so that the API still answers.
    Tool,
    /// A file in a tool's folder may take a few more. Otherwise tools that hold a folder each could all be stuck.
    File,
    /// A client of the API leaves some for the store.
    Client,
}

/// Fails if the descriptors that are left are not for `claimant`.
pub fn check_descriptors(claimant: Claimant) -> io::Result<()> {
    let limit = getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX);
    let reserve = match claimant {
        Claimant::Tool => (limit / 3).min(128),
        Claimant::File => (limit / 4).min(96),
        Claimant::Client => (limit / 6).min(64),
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

/// How shortages have affected one attempt.
#[derive(Default)]
pub(crate) struct Hindrance {
    /// How long it has waited for the host, in milliseconds.
    waited_ms: u64,
    /// Whether the tool has returned, and only the host's own work remains.
    is_finishing: bool,
    /// Set if a shortage has cut it short.
    cause: Option<String>,
    /// The driver whose flow made the call, if there is one.
    driver: Option<Arc<Signals>>,
}

impl Hindrance {
    pub(crate) fn under(driver: Arc<Signals>) -> Self {
        Self { driver: Some(driver), ..Self::default() }
    }
}

impl Host {
    /// Waits a moment. The jitter keeps those that failed together from trying again together.
    pub(crate) async fn pause_for_shortage(&self, why: &str) {
        warn(why);
        let pause = PAUSE.as_millis() as u64;
        let jitter = self.clock.entropy().0 as u64 % pause;
        self.clock.sleep_until(self.clock.now() + pause + jitter).await;
    }

    /// Frees the memory of parked flows, and waits a moment.
    pub(crate) async fn make_room(&self, why: &str) {
        self.residents.evict_all();
        self.pause_for_shortage(why).await;
    }
}

impl ToolCall {
    /// Waits a moment for a shortage to pass. That time does not count towards the attempt's timeout.
    pub async fn wait_for_host(&self, why: &str) {
        let began = self.host.clock.now();
        // Counted in advance, so that the timeout cannot fall within the wait.
        let expected_ms = 2 * PAUSE.as_millis() as u64;
        self.trail.lock().hindrance.waited_ms += expected_ms;
        self.host.pause_for_shortage(why).await;
        let actual_ms = self.host.clock.now().saturating_sub(began);
        let hindrance = &mut self.trail.lock().hindrance;
        hindrance.waited_ms = (hindrance.waited_ms + actual_ms).saturating_sub(expected_ms);
    }

    /// Stops the attempt's timeout, as the tool has returned and what remains is the host's work.
    pub fn stop_timeout(&self) {
        self.trail.lock().hindrance.is_finishing = true;
    }

    /// The report of an attempt that a shortage has cut short.
    pub fn cut_short(&self, why: &str) -> Report {
        self.trail.lock().hindrance.cause = Some(why.into());
        let message = format!("the host ran short of resources during the attempt: {why}");
        Report::BrokeOff(Failure::new(FailureKind::Transient, code::INTERRUPTED, message))
    }

    /// Returns at `deadline`, put off by the attempt's waits. Returns a report if those have gone on too long.
    pub(crate) async fn run_out_of_time(&self, deadline: Millis) -> Option<Report> {
        let mut allowed_ms = 0;
        loop {
            self.host.clock.sleep_until(after(deadline, allowed_ms)).await;
            if self.trail.lock().hindrance.is_finishing {
                return std::future::pending().await;
            }
            let waited_ms = self.trail.lock().hindrance.waited_ms;
            if waited_ms > MAX_WAIT_MS {
                return Some(self.cut_short("it waited too long for a file descriptor"));
            } else if waited_ms <= allowed_ms {
                return None;
            }
            allowed_ms = waited_ms;
        }
    }

    /// If a shortage has cut the attempt short and it may start again, waits for that and returns true.
    pub(crate) async fn may_start_again(&self) -> bool {
        let why = {
            let mut trail = self.trail.lock();
            // A repeat that a server would see is a retry, which the driver counts and spaces out.
            let has_acted = trail.evidence.is_touched || trail.evidence.may_have_changed_something();
            let Some(why) = trail.hindrance.cause.take().filter(|_| !has_acted) else { return false };
            trail.hindrance.waited_ms = 0;
            trail.hindrance.is_finishing = false;
            trail.start_again();
            // The flow's own instance may hold the memory that its tool needs.
            trail.hindrance.driver.iter().for_each(|driver| driver.raise(Signals::EVICT));
            why
        };
        self.host.make_room(&why).await;
        true
    }
}
