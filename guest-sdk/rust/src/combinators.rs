//! Combinators that run futures concurrently without losing a failure or a cancellation.

use std::pin::pin;
use std::time::Duration;

use futures_util::future::{Either, select};
use futures_util::stream::FuturesUnordered;
use futures_util::{FutureExt, StreamExt};

use crate::failure::TIMEOUT;
use crate::{Failure, Result, deferred, executor, sleep};

/// Runs the futures in `work`, at most `limit` at a time, and returns their outputs in input order.
///
/// After a failure, `parallel` starts no more futures. It waits for the running ones to finish, so that the
/// flow misses none of their effects, and then returns the first failure.
///
/// A `limit` of zero fails with `loom.invalid`.
pub async fn parallel<T>(
    limit: usize,
    work: impl IntoIterator<Item = impl Future<Output = Result<T>>>,
) -> Result<Vec<T>> {
    if limit == 0 {
        return Err(Failure::invalid("`parallel` needs a limit of at least 1"));
    }
    let mut waiting =
        work.into_iter().fuse().enumerate().map(|(i, item)| item.map(move |result| (i, result)));
    let mut running: FuturesUnordered<_> = waiting.by_ref().take(limit).collect();
    let mut finished = Vec::new();
    while let Some((index, result)) = running.next().await {
        match result {
            Ok(output) => finished.push((index, output)),
            Err(mut failure) => {
                while let Some((_, result)) = running.next().await {
                    if let Err(later) = result {
                        failure.keep_cancellation(&later);
                    }
                }
                return Err(failure);
            }
        }
        running.extend(waiting.next());
    }
    finished.sort_unstable_by_key(|&(index, _)| index);
    Ok(finished.into_iter().map(|(_, output)| output).collect())
}

/// Awaits `work`. If it takes longer than `duration`, drops it and fails with `loom.timeout`.
///
/// A [`saga`](crate::saga) inside `work` runs its compensators before `timeout` returns.
pub async fn timeout<T>(duration: Duration, work: impl Future<Output = Result<T>>) -> Result<T> {
    // This statement drops `work`, so any saga inside it has compensated before the next line runs.
    let result = race(duration, work).await;
    result.map_err(deferred::add_failed_compensations)
}

async fn race<T>(duration: Duration, work: impl Future<Output = Result<T>>) -> Result<T> {
    match select(pin!(work), sleep(duration)).await {
        Either::Left((result, _)) => result,
        Either::Right((Ok(()), _)) => {
            Err(Failure::permanent(TIMEOUT, format!("timed out after {duration:?}")))
        }
        // The cancellation that failed the timer also fails the operations that `work` has open. Keep
        // polling `work`, so that it sees the cancellation and cleans up. Stop if the flow stalls, because
        // work that awaits something else, such as a channel, never sees the cancellation.
        Either::Right((Err(cancelled), work)) if cancelled.is_cancelled() => {
            match select(work, pin!(executor::stalled())).await {
                Either::Left((Err(mut failure), _)) => {
                    failure.keep_cancellation(&cancelled);
                    Err(failure)
                }
                _ => Err(cancelled),
            }
        }
        Either::Right((Err(failure), _)) => Err(failure),
    }
}
