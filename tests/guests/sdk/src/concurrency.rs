//! The executor under the usual combinators.

use std::cell::{Cell, RefCell};
use std::time::Duration;

use loom::futures::future::{pending, try_join_all};
use loom::futures::stream::{FuturesUnordered, TryStreamExt};
use loom::{Failure, Result};

use crate::tools::double;

async fn after(ms: u64) -> Result<u64> {
    loom::sleep(Duration::from_millis(ms)).await?;
    Ok(ms)
}

/// Joins two steps and a timer.
#[loom::flow]
pub async fn joined() -> Result<[u64; 3]> {
    let (a, b, c) = loom::try_join!(double::step(&1), double::step(&2), after(10))?;
    Ok([a, b, c])
}

/// Races a gate against a timer of this many milliseconds, then goes on without the loser.
#[loom::flow]
pub async fn race(ms: u64) -> Result<(String, u64)> {
    let winner = loom::select! {
        answer = loom::gate::<String>("go") => answer?,
        timer = loom::sleep(Duration::from_millis(ms)) => timer.map(|()| "timer".to_owned())?,
    };
    Ok((winner, double::step(&21).await?))
}

/// Lets the pseudo-random `select!` order pairs of calls, which a replay must repeat.
#[loom::flow]
pub async fn unbiased() -> Result<u64> {
    let mut total = 0;
    for n in 1..=8 {
        total += loom::futures::select! {
            doubled = double::step(&n) => doubled?,
            never = loom::gate::<u64>("never") => never?,
        };
    }
    Ok(total)
}

/// Lists timers in the order that they fire.
#[loom::flow]
pub async fn unordered() -> Result<Vec<u64>> {
    [300, 100, 200].map(after).into_iter().collect::<FuturesUnordered<_>>().try_collect().await
}

/// Opens this many steps at once, and sums their outputs.
#[loom::flow]
pub async fn wide(steps: u64) -> Result<u64> {
    Ok(try_join_all((1..=steps).map(|n| double::step(&n))).await?.iter().sum())
}

/// Returns the results of `parallel`, and the most items that were ever in flight.
#[loom::flow]
pub async fn bounded() -> Result<(Vec<u64>, u32)> {
    let running = Cell::new(0);
    let peak = Cell::new(0);
    let item = async |ms| {
        running.set(running.get() + 1);
        peak.set(peak.get().max(running.get()));
        let result = after(ms).await;
        running.set(running.get() - 1);
        result
    };
    Ok((loom::parallel(3, [60, 10, 40, 20, 50, 30].map(item)).await?, peak.get()))
}

/// Returns the failure of `parallel`, and what each item did.
#[loom::flow]
pub async fn bounded_failure() -> Result<(Option<String>, Vec<String>)> {
    let trace = RefCell::new(Vec::new());
    let item = async |ms| {
        trace.borrow_mut().push(format!("start {ms}"));
        after(ms).await?;
        trace.borrow_mut().push(format!("end {ms}"));
        Err::<(), _>(Failure::permanent(format!("failed_{ms}"), "on purpose"))
    };
    let result = loom::parallel(2, [200, 10, 20].map(item)).await;
    Ok((result.err().map(|failure| failure.code), trace.take()))
}

/// Waits for nothing that can happen.
#[loom::flow]
pub async fn deadlock() -> Result<()> {
    pending().await
}
