//! Runs every kind of work at once for ten minutes, to show that nothing grows except the database.

use std::{
    cell::Cell,
    time::{Duration, Instant, SystemTime, UNIX_EPOCH},
};

use futures_util::future::{join, join_all};
use tokio::time::{MissedTickBehavior, interval, sleep};

use crate::{
    Figures, growth,
    node::{Connection, Node, new_id},
    report,
    workloads::{await_waiter, outputs, signal, wake_all},
};

const MINUTES: u64 = 10;
const CLIENTS: u64 = 32;
/// The interval between a client's actions. It keeps the database to a few gigabytes.
const PACE: Duration = Duration::from_millis(20);

/// The flows whose results are checked only at the end.
#[derive(Default)]
struct Unfinished {
    alarms: Vec<String>,
    waiters: Vec<String>,
}

async fn act(connection: &mut Connection, turn: u64, unfinished: &mut Unfinished) {
    let id = new_id();
    match turn % 50 {
        0 => connection.run("fanout", &id, "50", &outputs(50)).await,
        1 => connection.run("scripts", &id, "3", &outputs(3)).await,
        2 => {
            let text = growth::noise(40_000);
            connection.run("carry", &id, &text, &text).await;
        }
        3..6 => connection.run("pure", &id, "20", &outputs(20)).await,
        6..9 => {
            let time = SystemTime::now().duration_since(UNIX_EPOCH).unwrap().as_millis() + 5000;
            connection.start("alarm", &id, &time.to_string()).await;
            unfinished.alarms.push(id);
        }
        9..12 => {
            connection.start("waiter", &id, "null").await;
            unfinished.waiters.push(id);
        }
        12..18 => {
            connection.start("waiter", &id, "null").await;
            signal(connection, &id).await;
            await_waiter(connection, &id).await;
        }
        18 => drop(connection.request("GET", "/v1/executions?status=suspended", "").await),
        _ => connection.run("serial", &id, "3", &outputs(3)).await,
    }
}

/// Prints the peaks of each minute but the last, and returns the peaks of the last minute.
pub async fn run() -> Figures {
    let node = Node::rust();
    let started = Instant::now();
    let done = Cell::new(0.0);
    let client = async |first| {
        let mut connection = node.connect().await;
        let mut pace = interval(PACE);
        let mut unfinished = Unfinished::default();
        pace.set_missed_tick_behavior(MissedTickBehavior::Skip);
        for turn in (first..).take_while(|_| started.elapsed().as_secs() < 60 * MINUTES) {
            pace.tick().await;
            act(&mut connection, turn, &mut unfinished).await;
            done.set(done.get() + 1.0);
        }
        unfinished
    };
    let minute = async || {
        let mut peaks = Figures::new();
        for _ in 0..600 {
            sleep(Duration::from_millis(99)).await;
            for (name, now) in
                [("rss_mib", node.rss_mib()), ("open_files", node.open_files()), ("wal_mib", node.wal_mib())]
            {
                peaks.entry(name).and_modify(|peak| *peak = peak.max(now)).or_insert(now);
            }
        }
        peaks.insert("flows_per_s", done.take() / 60.0);
        peaks
    };
    let watch = async {
        for no in 1..MINUTES {
            report(&format!("soak-minute-{no}"), &minute().await);
        }
        minute().await
    };
    let (unfinished, last) = join(join_all((0..CLIENTS).map(client)), watch).await;
    for Unfinished { alarms, waiters } in unfinished {
        node.finish_all(&alarms, "null").await;
        wake_all(&node, &waiters).await;
    }
    last
}
