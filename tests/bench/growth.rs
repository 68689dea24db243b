//! What ten times as much costs. Each workload gives the seconds that it took at one size.

use std::time::{Duration, Instant, SystemTime, UNIX_EPOCH};

use crate::{
    Figures,
    node::{Node, new_id},
    workloads::{CLIENTS, one_flow, start_many, timed},
};

/// Each with its smaller size.
pub const KINDS: [(&str, u32); 5] =
    [("steps", 3000), ("handles", 10_000), ("stored", 10_000), ("timers", 3000), ("payload", 3 << 20)];

pub async fn measure(kind: &str, size: u32) -> Figures {
    let (small, large) = (seconds(kind, size).await, seconds(kind, 10 * size).await);
    [("size", size.into()), ("seconds", small), ("tenfold_seconds", large), ("ratio", large / small)].into()
}

async fn seconds(kind: &str, size: u32) -> f64 {
    let node = Node::rust();
    one_flow(&node, "serial", 1000, "").await;
    let seconds = match kind {
        "steps" => one_flow(&node, "serial", size, "").await["seconds"],
        "handles" => one_flow(&node, "fanout", size, "").await["seconds"],
        "stored" => timed(async { drop(start_many(&node, "serial", "3", size, CLIENTS).await) }).await,
        "timers" => timers(&node, size).await,
        _ => {
            let (text, mut connection) = (noise(size), node.connect().await);
            timed(connection.run("carry", &new_id(), &text, &text)).await
        }
    };
    node.assert_sound().await;
    seconds
}

/// From the moment at which `count` timers are all due, until their flows have ended.
async fn timers(node: &Node, count: u32) -> f64 {
    let lead = Duration::from_millis(1000 + u64::from(count) / 5);
    let (due, time) = (Instant::now() + lead, (SystemTime::now() + lead).duration_since(UNIX_EPOCH).unwrap());
    start_many(node, "alarm", &time.as_millis().to_string(), count, CLIENTS).await;
    assert!(Instant::now() < due, "the timers were due before all were set");
    tokio::time::sleep_until(due.into()).await;
    node.until_none(&["suspended", "running"]).await;
    due.elapsed().as_secs_f64()
}

/// A JSON string of `bytes` letters, which neither repeat nor compress well.
pub fn noise(bytes: u32) -> String {
    let letters = String::from_iter((0..bytes).map(|_| rand::random_range('a'..='z')));
    format!("\"{letters}\"")
}
