//! Measures how time grows with size. Each kind of work is timed at one size and at ten times that size.

use std::time::{Duration, Instant, SystemTime, UNIX_EPOCH};

use crate::{
    Figures,
    node::{Node, new_id},
    workloads::{CLIENTS, one_flow, outputs, start_many, timed},
};

/// The kinds of work, each with the smaller of its two sizes.
pub const KINDS: [(&str, u32); 5] =
    [("steps", 3000), ("handles", 10_000), ("stored", 10_000), ("timers", 3000), ("payload", 3 << 20)];

pub async fn measure(kind: &str, size: u32) -> Figures {
    let small = seconds(kind, size).await;
    let large = seconds(kind, 10 * size).await;
    [("size", size.into()), ("seconds", small), ("tenfold_seconds", large), ("ratio", large / small)].into()
}

async fn seconds(kind: &str, size: u32) -> f64 {
    let node = Node::rust();
    one_flow(&node, "serial", 1000, "").await;
    match kind {
        "steps" => one_flow(&node, "serial", size, "").await["seconds"],
        "handles" => one_flow(&node, "fanout", size, "").await["seconds"],
        "stored" => stored(&node, size).await,
        "timers" => timers(&node, size).await,
        _ => {
            let text = noise(size);
            let mut connection = node.connect().await;
            timed(connection.run("carry", &new_id(), &text, &text)).await
        }
    }
}

async fn stored(node: &Node, count: u32) -> f64 {
    let started = Instant::now();
    let output = outputs(3);
    let ids = start_many(node, "serial", "3", count, CLIENTS).await;
    let seconds = started.elapsed().as_secs_f64();
    node.finish_all(&ids, &output).await;
    seconds
}

/// Sets `count` timers for the same moment. Returns the seconds from that moment until their flows end.
async fn timers(node: &Node, count: u32) -> f64 {
    let lead = Duration::from_millis(1000 + u64::from(count) / 2);
    let due = Instant::now() + lead;
    let time = (SystemTime::now() + lead).duration_since(UNIX_EPOCH).unwrap();
    let ids = start_many(node, "alarm", &time.as_millis().to_string(), count, CLIENTS).await;
    assert!(Instant::now() < due, "the timers were due before all were set");
    tokio::time::sleep_until(due.into()).await;
    node.until_none(&["suspended", "running"]).await;
    let seconds = due.elapsed().as_secs_f64();
    node.finish_all(&ids, "null").await;
    seconds
}

/// Returns a JSON string of `bytes` random letters, which neither repeats nor compresses well.
pub fn noise(bytes: u32) -> String {
    let letters = String::from_iter((0..bytes).map(|_| rand::random_range('a'..='z')));
    format!("\"{letters}\"")
}
