//! The benchmark's workloads. `flows.ts` and `flows.py` have the first of them too.

use std::time::{Duration, UNIX_EPOCH};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Serialize, Deserialize, JsonSchema)]
struct Item {
    i: u32,
}

#[derive(Serialize, Deserialize, JsonSchema)]
struct Signal {
    go: bool,
}

#[derive(Serialize)]
struct Script {
    script: &'static str,
    input: Item,
}

async fn in_turn<T: Serialize>(tool: &str, steps: u32, input: fn(Item) -> T) -> loom::Result<Vec<Item>> {
    let mut outputs = Vec::new();
    for i in 0..steps {
        outputs.push(loom::step(tool, &input(Item { i })).await?);
    }
    Ok(outputs)
}

#[loom::flow]
async fn serial(steps: u32) -> loom::Result<Vec<Item>> {
    in_turn("echo", steps, |item| item).await
}

#[loom::flow]
async fn pure(steps: u32) -> loom::Result<Vec<Item>> {
    in_turn("pure", steps, |item| item).await
}

#[loom::flow]
async fn scripts(steps: u32) -> loom::Result<Vec<Item>> {
    in_turn("loom.sandbox", steps, |input| Script { script: "return input", input }).await
}

#[loom::flow]
async fn fanout(steps: u32) -> loom::Result<Vec<Item>> {
    loom::parallel(usize::MAX, (0..steps).map(|i| echo::step(&Item { i }))).await
}

#[loom::flow]
async fn waiter() -> loom::Result<Signal> {
    loom::receive("signal").await
}

/// Sleeps until a time, in milliseconds since 1970.
#[loom::flow]
async fn alarm(time: u64) -> loom::Result<()> {
    loom::sleep_until(UNIX_EPOCH + Duration::from_millis(time)).await
}

#[loom::flow]
async fn carry(text: String) -> loom::Result<String> {
    relay::step(&text).await
}

/// Waits for a signal after many steps.
#[loom::flow]
async fn veteran(steps: u32) -> loom::Result<Signal> {
    in_turn("pure", steps, |item| item).await?;
    loom::receive("signal").await
}

#[derive(Serialize, Deserialize, JsonSchema)]
struct Order {
    url: String,
    item: Item,
}

#[loom::flow]
async fn posts(url: String) -> loom::Result<Vec<Item>> {
    let mut outputs = Vec::new();
    for i in 0..3 {
        outputs.push(post::step(&Order { url: url.clone(), item: Item { i } }).await?);
    }
    Ok(outputs)
}

/// Sends the item in a body of 4 KB, and reads it from the answer.
#[loom::tool]
fn post(order: Order) -> loom::Result<Item> {
    let token = std::env::var("TOKEN")?;
    let request = loom::http::post(&order.url).header("authorization", &format!("Bearer {token}"));
    let notes = vec!["Please leave the parcel with a neighbour, or \"behind the gate\" at No. 7."; 54];
    let (item, _): (Item, Vec<String>) = request.json(&(order.item, notes)).send()?.success()?.json()?;
    Ok(item)
}

#[loom::tool]
fn echo(item: Item) -> loom::Result<Item> {
    Ok(item)
}

#[loom::tool]
fn relay(text: String) -> loom::Result<String> {
    Ok(text)
}

/// Folds every step. The execution's id, which is random, stands in for a plan and a price.
#[derive(Default, Serialize, Deserialize)]
struct Sales {
    plan: String,
    cents: u32,
}

#[loom::projection]
impl Sales {
    #[on("STEP_COMPLETED")]
    fn sold(&mut self, event: loom::Event<serde::de::IgnoredAny>) {
        let hash =
            event.execution_id.bytes().fold(0_u32, |hash, byte| hash.wrapping_mul(31) ^ u32::from(byte));
        self.plan = format!("plan-{}", hash % 7);
        self.cents += hash % 10_000;
    }
}

loom::export!(
    flows: [serial, pure, scripts, fanout, waiter, alarm, carry, veteran, posts],
    tools: [echo, relay, post],
    projections: [Sales]
);
