//! Ways to run work side by side that keep failures and cancellation intact.

use std::pin::pin;
use std::time::Duration;

use futures_util::future::{Either, select};
use futures_util::stream::FuturesUnordered;
use futures_util::{FutureExt, StreamExt};

use crate::failure::TIMEOUT;
use crate::{Failure, Result, executor, sleep, unheard};

/// Runs `work` with at most `limit` items in flight, and returns the results in input order.
///
/// After a failure nothing new starts, but the items in flight run to their end, so that no effect goes
/// unseen. The failure that came first is then returned. A `limit` of zero fails with `loom.invalid`.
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
                        failure.supersede(&later);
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

/// Drops `work` and fails with `loom.timeout` if it takes longer than `duration`.
///
/// A [`saga`](crate::saga) inside `work` compensates before this returns.
pub async fn timeout<T>(duration: Duration, work: impl Future<Output = Result<T>>) -> Result<T> {
    // The work is dropped at the end of this statement.
    let result = race(duration, work).await;
    result.map_err(unheard::add_compensations)
}

async fn race<T>(duration: Duration, work: impl Future<Output = Result<T>>) -> Result<T> {
    match select(pin!(work), sleep(duration)).await {
        Either::Left((result, _)) => result,
        Either::Right((Ok(()), _)) => {
            Err(Failure::permanent(TIMEOUT, format!("timed out after {duration:?}")))
        }
        // The work's own waits were cancelled with the timer. Let it see that, and clean up. If it awaits
        // something else, such as a channel, it will never see that.
        Either::Right((Err(cancelled), work)) if cancelled.is_cancelled() => {
            match select(work, pin!(executor::standstill())).await {
                Either::Left((Err(mut failure), _)) => {
                    failure.supersede(&cancelled);
                    Err(failure)
                }
                _ => Err(cancelled),
            }
        }
        Either::Right((Err(failure), _)) => Err(failure),
    }
}
