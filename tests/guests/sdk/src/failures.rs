//! Failures on their way between tools, children and flows.

use std::time::Duration;

use loom::{Result, Retry};
use serde_json::{Value, json};

use crate::tools::{Declined, decline, flaky, nap};

pub fn code<T>(result: Result<T>) -> Option<String> {
    result.err().map(|failure| failure.root().code)
}

/// A step that recovers, one that runs out of attempts, and one that runs out of time.
#[loom::flow]
pub async fn retries() -> Result<Value> {
    let quick = Retry { backoff: Duration::from_millis(10), ..Retry::attempts(3) };
    let recovered = flaky::step(&3).id("warm-up").retry(quick).timeout(Duration::from_secs(5)).await?;
    let exhausted = flaky::step(&4).retry(quick).await;
    let slow = nap::step(&2000).retry(Retry::attempts(1)).timeout(Duration::from_millis(50)).await;
    Ok(json!([recovered, code(exhausted), code(slow)]))
}

/// Recovers a tool's error enum, first directly and then through a child.
#[loom::flow]
pub async fn typed() -> Result<Vec<(String, u64)>> {
    let mut found = Vec::new();
    for result in [decline::step().await, declining::child().await] {
        if let Err(failure) = result
            && let Some(Declined::OverLimit { limit }) = failure.data_as()
        {
            found.push((failure.root().code, limit));
        }
    }
    Ok(found)
}

/// Fails with its tool's failure.
#[loom::flow]
pub async fn declining() -> Result<()> {
    decline::step().await
}

/// The codes for a wrong input, a wrong output, a tool that is not granted, and an ordinary error.
#[loom::flow]
pub async fn mismatches() -> Result<[Option<String>; 4]> {
    Ok([
        code(loom::step::<u64>("double", "two").await),
        code(loom::step::<String>("double", &2).await),
        code(loom::step::<()>("missing", &()).await),
        code("two".parse::<u64>().map_err(Into::into)),
    ])
}

/// Panics.
#[loom::flow]
pub async fn panics() -> Result<()> {
    panic!("the probe panicked on purpose")
}
