//! The workloads of entities, workers and run-time schedules.

use std::{
    cell::RefCell,
    process::Command,
    time::{Duration, Instant},
};

use futures_util::future::join_all;

use crate::{
    Figures, WARM_UP_SECONDS, median,
    node::{Connection, Node, cpu, guests, new_id, syncs},
    throughput_and_serial,
    workloads::{CLIENTS, percentile, timed},
};

const MANIFEST: &str = "applications.toml";
const KEYS: u64 = 1000;

/// Makes a request of the counter `key`, and returns its output.
async fn call(connection: &mut Connection, key: &str, name: &str) -> u64 {
    let body = format!(r#"{{"payload":1,"requestId":"{:032x}"}}"#, rand::random::<u128>());
    let reply = connection.request("POST", &format!("/v1/entities/counter/{key}/{name}"), &body).await;
    let output =
        reply.split_once(r#""status":"completed","output":"#).map(|(_, rest)| rest.trim_end_matches('}'));
    output.and_then(|output| output.parse().ok()).unwrap_or_else(|| panic!("a wrong reply: {reply}"))
}

/// Calls `name` on random keys for `seconds`. Returns the figures, and how many requests there were.
async fn call_many(node: &Node, name: &str, seconds: f64) -> (Figures, u64) {
    let latencies = RefCell::new(Vec::new());
    let started = Instant::now();
    let client = async |_| {
        let mut connection = node.connect().await;
        while started.elapsed().as_secs_f64() < seconds {
            let key = rand::random_range(0..KEYS).to_string();
            let latency = timed(async { _ = call(&mut connection, &key, name).await }).await;
            latencies.borrow_mut().push(latency);
        }
    };
    join_all((0..CLIENTS).map(client)).await;
    let mut latencies = latencies.take();
    let figures = [
        ("requests_per_s", latencies.len() as f64 / started.elapsed().as_secs_f64()),
        ("p50_ms", percentile(&mut latencies, 0.5)),
        ("p99_ms", percentile(&mut latencies, 0.99)),
    ];
    (figures.into(), latencies.len() as u64)
}

/// Makes `count` requests of one key, one after another.
async fn call_in_turn(node: &Node, key: &str, count: u32) -> Figures {
    let mut connection = node.connect().await;
    let mut latencies = Vec::new();
    let synced = syncs();
    for _ in 0..count {
        latencies.push(timed(async { _ = call(&mut connection, key, "add").await }).await);
    }
    let syncs_per_request = (syncs() - synced) / f64::from(count);
    [("ms_per_request", percentile(&mut latencies, 0.5)), ("syncs_per_request", syncs_per_request)].into()
}

pub async fn entity() -> Figures {
    let node = Node::start("entities.toml", None);
    let (_, mut total) = call_many(&node, "add", WARM_UP_SECONDS).await;
    let mut figures = median(async || {
        let (figures, count) = call_many(&node, "add", 5.0).await;
        total += count;
        figures
    })
    .await;
    let mut connection = node.connect().await;
    for key in 0..KEYS {
        total -= call(&mut connection, &key.to_string(), "get").await;
    }
    assert_eq!(total, 0, "the counters lack requests");
    figures.insert("queries_per_s", call_many(&node, "get", 5.0).await.0["requests_per_s"]);
    figures.extend(median(async || call_in_turn(&node, "alone", 1000).await).await);
    figures
}

/// The time of the first request to `key` after a restart, once the entity's code has been loaded.
async fn wake(node: &mut Node, key: &str) -> f64 {
    let mut seconds = Vec::new();
    for _ in 0..5 {
        node.restart();
        call_in_turn(node, &new_id(), 20).await;
        let mut connection = node.connect().await;
        seconds.push(timed(async { _ = call(&mut connection, key, "add").await }).await);
    }
    percentile(&mut seconds, 0.5)
}

/// Compares one entity's millionth request with its tenth. Its `history` is two seconds.
pub async fn old_entity() -> Figures {
    let mut node = Node::start(MANIFEST, None);
    call_in_turn(&node, "warm", 200).await;
    let tenth = call_in_turn(&node, "k", 10).await["ms_per_request"];
    let mut figures = Figures::from([("tenth_ms", tenth), ("tenth_wake_ms", wake(&mut node, "k").await)]);
    for name in ["mib_at_half", "mib_at_million"] {
        let requests = vec![String::new(); 500_000];
        node.for_each(&requests, CLIENTS, async |connection, _| _ = call(connection, "k", "add").await).await;
        let bytes = std::fs::metadata(node.data.path().join("loom.db")).unwrap().len();
        figures.insert(name, bytes as f64 / f64::from(1 << 20));
    }
    tokio::time::sleep(Duration::from_secs(3)).await;
    figures.insert("millionth_ms", call_in_turn(&node, "k", 10).await["ms_per_request"]);
    figures.insert("millionth_wake_ms", wake(&mut node, "k").await);
    figures
}

/// Measures the usual flows, with each step on a Node worker.
pub async fn worker() -> Figures {
    let package = guests().join("../../../clients/ts");
    for arguments in [&["ci", "--silent"][..], &["exec", "tsc"]] {
        assert!(Command::new("npm").args(arguments).current_dir(&package).status().unwrap().success());
    }
    let node = Node::start(MANIFEST, None);
    let mut worker =
        Command::new("node").arg(guests().join("worker.mjs")).envs(node.variables()).spawn().unwrap();
    let figures = throughput_and_serial(&node).await;
    worker.kill().unwrap();
    worker.wait().unwrap();
    figures
}

/// Compares an idle server's CPU with no schedule and with 100,000 that are not due.
pub async fn schedules() -> Figures {
    let node = Node::start(MANIFEST, None);
    let idle_cores = async || {
        tokio::time::sleep(Duration::from_secs(2)).await;
        let before = cpu(node.process.id());
        tokio::time::sleep(Duration::from_secs(20)).await;
        (cpu(node.process.id()) - before) / 20.0
    };
    let without = idle_cores().await;
    let names = Vec::from_iter((0..100_000).map(|_| new_id()));
    let set = async |connection: &mut Connection, name: &str| {
        let body = r#"{"flow":"serial","cron":"0 0 29 2 *","input":0}"#;
        connection.request("POST", &format!("/v1/schedules/{name}"), body).await;
    };
    let seconds = timed(node.for_each(&names, CLIENTS, set)).await;
    [
        ("set_per_s", names.len() as f64 / seconds),
        ("idle_cores_without", without),
        ("idle_cores", idle_cores().await),
        ("rss_mib", node.rss_mib()),
    ]
    .into()
}
