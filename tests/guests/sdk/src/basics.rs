//! Payloads, records, time, gates and continue-as-new.

use std::hash::{BuildHasher, RandomState};
use std::time::{Duration, SystemTime};

use loom::{Ending, Result};
use serde_json::value::{RawValue, to_raw_value};
use serde_json::{Value, json};

use crate::tools::{echo, whoami};

/// Passes JSON through a tool, byte for byte.
#[loom::flow]
pub async fn raw(input: Box<RawValue>) -> Result<Box<RawValue>> {
    echo::step(&input).await
}

/// Passes an integer through a tool and a decision.
#[loom::flow]
pub async fn big(n: u64) -> Result<u64> {
    let echoed: u64 = loom::step("echo", &n).await?;
    Ok(loom::decide("n", echoed))
}

/// Uses every call that does not wait, and repeats a step's name.
#[loom::flow]
pub async fn records() -> Result<Value> {
    let carrier = loom::decide_with("carrier", "post".to_owned(), "it is the cheapest");
    let route = if loom::patched("new-route") { "new" } else { "old" };
    loom::emit("probe.routed", &json!({ "carrier": carrier, "route": route }));
    let steps = [whoami::step().await?, whoami::step().await?, whoami::step().id("third").await?];
    Ok(json!([loom::execution_id(), carrier, route, steps]))
}

/// Patches a surface in every way.
#[loom::flow]
pub async fn publish() -> Result<()> {
    let ui = loom::surface("ui");
    ui.set("title", "Order");
    ui.merge("totals", &json!({ "items": 1 }));
    ui.append("log", "packed");
    ui.increment("totals.items", 2);
    ui.remove("title");
    Ok(())
}

/// Sleeps in three ways, and reports whether the clock moved at least as far each time.
#[loom::flow]
pub async fn clock() -> Result<[bool; 3]> {
    let start = SystemTime::now();
    let pause = Duration::from_millis(20);
    loom::sleep(pause).await?;
    let relative = start.elapsed()? >= pause;
    loom::sleep_until(start + 3 * pause).await?;
    let absolute = start.elapsed()? >= 3 * pause;
    std::thread::sleep(pause);
    Ok([relative, absolute, start.elapsed()? >= 4 * pause])
}

/// Reads a random number, a UUID and the time around a sleep.
#[loom::flow]
pub async fn entropy() -> Result<Box<RawValue>> {
    let random = || RandomState::new().hash_one(0) as f64 / u64::MAX as f64;
    let before = random();
    let uuid = uuid::Uuid::new_v4().to_string();
    let start = SystemTime::now();
    std::thread::sleep(Duration::from_millis(50));
    echo::step(&to_raw_value(&(before, uuid, start.elapsed()?.as_millis(), random()))?).await
}

/// Asks for a number, and gives `null` after this many milliseconds.
#[loom::flow]
pub async fn ask(timeout_ms: u64) -> Result<Option<u32>> {
    let gate = loom::gate("number").view("Pick a number").correlation_key("ticket-7");
    match gate.timeout(Duration::from_millis(timeout_ms)).await {
        Ok(number) => Ok(Some(number)),
        Err(failure) if failure.is_timeout() => Ok(None),
        Err(failure) => Err(failure),
    }
}

/// Continues as new this many times, and returns the last execution's id.
#[loom::flow]
pub async fn countdown(left: u32) -> Result<Ending<String, u32>> {
    Ok(match left {
        0 => Ending::Done(loom::execution_id()),
        _ => Ending::Continue(left - 1),
    })
}

/// Has an id and a version of its own.
#[loom::flow(id = "other-name", version = "2.1.0")]
pub async fn renamed(flag: bool) -> Result<bool> {
    Ok(!flag)
}
