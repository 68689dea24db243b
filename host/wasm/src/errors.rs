//! Reading wasmtime's errors.

use loom_engine::capacity::shortage::{self, Errno, is_shortage};
use wasmtime::{Error, OutOfMemory};

/// The error and all of its causes, on one line.
pub(crate) fn one_line(error: &Error) -> String {
    format!("{error:#}").split_whitespace().collect::<Vec<_>>().join(" ")
}

/// Returns the cause of `error` if the cause is a shortage on this host.
pub(crate) fn shortage_in(error: &Error) -> Option<String> {
    let cause = error.root_cause().to_string();
    // An error about a module may quote names that the module chose, so the error's text alone proves nothing.
    let is_from_system = error.chain().any(|cause| cause.is::<std::io::Error>() || cause.is::<Errno>());
    (error.is::<OutOfMemory>() || (is_from_system && is_shortage(&cause))).then_some(cause)
}

/// Repeats `work` while it fails for want of memory or files. This blocks the thread.
pub(crate) fn until_no_shortage<T>(work: impl Fn() -> wasmtime::Result<T>) -> wasmtime::Result<T> {
    loop {
        match work() {
            Err(error) if let Some(why) = shortage_in(&error) => shortage::warn(&why),
            result => return result,
        }
        std::thread::sleep(10 * shortage::PAUSE);
    }
}
