//! Waits for a condition on the flow's own variables.

use std::pin::Pin;
use std::task::{Context, Poll};

use futures_util::future::FusedFuture;

use crate::failure::DEADLOCK;
use crate::{Failure, Result, deferred, dispatcher, executor};

/// Waits until `condition` returns true. The condition must only read.
///
/// The SDK checks the condition each time that the flow and its handlers have run as far as they can.
///
/// The wait fails if the execution is cancelled. It fails with the code `deadlock` if nothing can change the
/// condition, because no more requests can start and no operation is open.
pub fn until<F: FnMut() -> bool>(condition: F) -> Until<F> {
    Until { condition, progress: Progress::Unpolled }
}

/// The future that [`until`] returns.
#[must_use = "a condition is checked only when awaited"]
pub struct Until<F> {
    condition: F,
    progress: Progress,
}

#[derive(Clone, Copy)]
enum Progress {
    Unpolled,
    Waiting {
        /// True if the wait began after the cancellation. It is then part of the cleanup, and must not fail.
        was_cancelled: bool,
        stall_count: u64,
    },
    Ended,
}

// The condition is never pinned.
impl<F> Unpin for Until<F> {}

impl<F: FnMut() -> bool> Until<F> {
    /// Returns `None` if the wait must go on.
    fn check(&mut self) -> Option<Result<()>> {
        match self.progress {
            Progress::Unpolled => {
                if let Some(failure) = deferred::take_for_operation() {
                    return Some(Err(failure));
                }
                // The host delivers a cancellation only to an open handle. The dispatcher keeps one open.
                dispatcher::start();
                let was_cancelled = deferred::cancellation().is_some();
                self.progress = Progress::Waiting { was_cancelled, stall_count: executor::stall_count() };
                (self.condition)().then_some(Ok(()))
            }
            Progress::Waiting { was_cancelled, stall_count } => {
                if !was_cancelled && let Some(cancellation) = deferred::cancellation() {
                    deferred::record_cancellation(&cancellation);
                    return Some(Err(cancellation));
                }
                if (self.condition)() {
                    return Some(Ok(()));
                }
                (executor::stall_count() > stall_count).then(|| Err(deadlock()))
            }
            Progress::Ended => panic!("`until` was polled after it finished"),
        }
    }
}

fn deadlock() -> Failure {
    let message =
        "the condition can never become true, because no more requests can start and no operation is open";
    Failure::permanent(DEADLOCK, message)
}

impl<F: FnMut() -> bool> Future for Until<F> {
    type Output = Result<()>;

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Result<()>> {
        let Some(result) = self.check() else {
            executor::await_condition(cx.waker());
            return Poll::Pending;
        };
        self.progress = Progress::Ended;
        executor::end_wait();
        Poll::Ready(result)
    }
}

impl<F: FnMut() -> bool> FusedFuture for Until<F> {
    fn is_terminated(&self) -> bool {
        matches!(self.progress, Progress::Ended)
    }
}
