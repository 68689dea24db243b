//! The benchmark: `cargo bench -- [WORKLOAD…] [PEERS.jsonl…]`. `docs/performance.md` describes the method.
//!
//! Each workload starts a fresh server, warms up, checks its results, and prints the median of
//! three rounds as a line of JSON. Some also measure a floor, which is the time that the same work
//! takes without any of Loom's code.
//!
//! To add a workload:
//!
//! 1. Add any flow that it needs to `tests/guests/bench`.
//! 2. Write a function that drives a [`Node`], checks the outputs and returns [`Figures`].
//! 3. Call that function from [`measure`], inside [`median`].
//! 4. Add the workload's name to [`DEFAULT_WORKLOADS`], or to [`LONG_WORKLOADS`] if it takes minutes.

mod applications;
mod bare;
mod counts;
mod floors;
mod growth;
mod node;
mod packages;
mod peers;
#[path = "../support/postgres.rs"]
#[expect(dead_code, reason = "the tests use the rest")]
mod postgres;
mod projections;
mod realistic;
mod soak;
mod waiting;
mod workloads;

use std::{collections::BTreeMap, hint::black_box, process::Command, time::Instant};

use node::{Node, guests, new_id};
use serde_json::json;
use workloads::{CLIENTS, Load, one_flow, outputs, parked, timed, wake};

/// This is the allocator that `loom` uses, so a slower allocator does not inflate the floors.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// Measurements, by their key in the JSON output.
type Figures = BTreeMap<&'static str, f64>;

const ROUNDS: usize = 3;
const WARM_UP_SECONDS: f64 = 3.0;
/// These workloads run if the command names none.
const DEFAULT_WORKLOADS: [&str; 20] = [
    "serial",
    "throughput",
    "fanout",
    "wake",
    "parked",
    "pure",
    "sandbox",
    "replay",
    "protection",
    "javascript",
    "python",
    "postgres",
    "growth",
    "http",
    "sealed",
    "long-wake",
    "cold-start",
    "entity",
    "worker",
    "projection",
];
/// These workloads take minutes, and run only if the command names them.
const LONG_WORKLOADS: [&str; 13] = [
    "counts",
    "counts-javascript",
    "counts-python",
    "browse",
    "packages",
    "million",
    "soak",
    "slow-calls",
    "backlog",
    "deployments",
    "old-entity",
    "schedules",
    "million-rows",
];

fn report(workload: &str, figures: &Figures) {
    let round =
        |(name, value): (&&str, &f64)| format!(r#", "{name}": {}"#, json!((value * 1e4).round() / 1e4));
    println!(
        r#"{{"engine": "loom", "workload": "{workload}"{}}}"#,
        String::from_iter(figures.iter().map(round))
    );
}

/// Runs several rounds, and returns the median of each figure.
async fn median(mut round: impl AsyncFnMut() -> Figures) -> Figures {
    let mut samples = BTreeMap::<_, Vec<f64>>::new();
    for _ in 0..ROUNDS {
        round().await.into_iter().for_each(|(name, value)| samples.entry(name).or_default().push(value));
    }
    samples.values_mut().for_each(|values| values.sort_by(f64::total_cmp));
    samples.into_iter().map(|(name, values)| (name, values[ROUNDS / 2])).collect()
}

/// Measures one flow of `steps` steps. Each round measures the floor too, because a machine's speed drifts.
async fn flow_with_floor(flow: &str, steps: u32, floor: impl Fn() -> Figures) -> Figures {
    let node = Node::rust();
    let started = Instant::now();
    while started.elapsed().as_secs_f64() < WARM_UP_SECONDS {
        one_flow(&node, flow, 200, "").await;
    }
    median(async || one_flow(&node, flow, steps, "").await.into_iter().chain(floor()).collect()).await
}

async fn warm_throughput(node: &Node, load: &Load) -> Figures {
    load.run(node, WARM_UP_SECONDS).await;
    median(async || load.run(node, 5.0).await).await
}

/// Measures throughput, and then the cost of a step in a single flow.
async fn throughput_and_serial(node: &Node) -> Figures {
    let mut figures = warm_throughput(node, &Load::three_steps()).await;
    let serial = median(async || one_flow(node, "serial", 200, "").await).await;
    figures.extend(["ms_per_step", "syncs_per_step"].map(|name| (name, serial[name])));
    figures
}

async fn fresh_parked(flows: u32, clients: usize) -> Figures {
    let node = Node::rust();
    wake(&node, 3).await;
    parked(&node, flows, clients).await
}

/// Starts a server and runs one flow of `steps` steps. Returns the server and the execution's id.
async fn node_with_log(flow: &str, steps: u32) -> (Node, String) {
    let node = Node::rust();
    let id = new_id();
    node.connect().await.run(flow, &id, &steps.to_string(), &outputs(steps)).await;
    (node, id)
}

async fn replay() -> Figures {
    let (node, id) = node_with_log("pure", 100_000).await;
    let mut connection = node.connect().await;
    median(async || {
        let replay = async {
            let answer = connection.request("POST", &format!("/v1/executions/{id}/replay"), "").await;
            assert!(answer.contains(r#""calls":100000,"matches":true"#), "{answer}");
        };
        let read = async { floors::read_rows(node.data.path(), &id, |record| drop(black_box(record))) };
        [
            ("seconds", timed(replay).await),
            ("floor_seconds", timed(read).await),
            ("guest_seconds", bare::flow_alone(100_000)),
        ]
        .into()
    })
    .await
}

async fn protection() -> Figures {
    let (node, id) = node_with_log("serial", 5000).await;
    let mut events = Vec::new();
    floors::read_rows(node.data.path(), &id, |record| events.push(record));
    // Skip the last event. It holds the flow's output, which is so large that it is stored elsewhere.
    let events = Vec::from_iter(events[..events.len() - 1].iter().map(|record| record.decode().unwrap()));
    median(async || {
        let mut figures = floors::protection(&events, 5000);
        for (name, fields) in [("ms_per_step", ""), ("sealed_ms_per_step", r#","subject":"s""#)] {
            figures.insert(name, one_flow(&node, "serial", 5000, fields).await["ms_per_step"]);
        }
        figures
    })
    .await
}

async fn measure(workload: &str) -> Figures {
    match workload {
        "serial" => {
            let figures = flow_with_floor("serial", 200, floors::commits).await;
            assert!(
                figures["syncs_per_step"] >= 0.99 * figures["floor_syncs"],
                "a step was not synced: {figures:?}"
            );
            figures
        }
        "fanout" => flow_with_floor("fanout", 1000, Figures::new).await,
        "pure" => flow_with_floor("pure", 10_000, bare::fresh_stores).await,
        "sandbox" => flow_with_floor("scripts", 5000, Figures::new).await,
        "throughput" => throughput_and_serial(&Node::rust()).await,
        "javascript" | "python" => {
            throughput_and_serial(&Node::start(&format!("{workload}.toml"), None)).await
        }
        "postgres" => {
            let server = postgres::Postgres::start("", &[]);
            throughput_and_serial(&Node::start("loom.toml", Some(&server.database()))).await
        }
        "wake" => {
            let node = Node::rust();
            wake(&node, 15).await;
            median(async || wake(&node, 30).await.into_iter().chain(floors::cold_commits()).collect()).await
        }
        "parked" => median(async || fresh_parked(2000, 8).await).await,
        "million" => {
            report("ten-thousand", &fresh_parked(10_000, CLIENTS).await);
            fresh_parked(1_000_000, CLIENTS).await
        }
        "slow-calls" => {
            report("slow-typescript", &waiting::slow_calls("fetching", 2000, r#""output":7"#).await);
            report("slow-model", &waiting::slow_calls("agent", 2000, r#""7""#).await);
            waiting::slow_calls("slow", 10_000, r#""output":7"#).await
        }
        "backlog" => {
            report("backlog-ten-thousand", &waiting::backlog(10_000).await);
            waiting::backlog(1_000_000).await
        }
        "deployments" => waiting::deployments().await,
        "projection" => {
            report("projection-javascript", &projections::throughput("javascript.toml", "sales.ts").await);
            projections::rust_throughput().await
        }
        "million-rows" => projections::million().await,
        "entity" => applications::entity().await,
        "old-entity" => applications::old_entity().await,
        "worker" => applications::worker().await,
        "schedules" => applications::schedules().await,
        "packages" => packages::run().await,
        "http" => realistic::http().await,
        "sealed" => realistic::sealed().await,
        "long-wake" => realistic::long_wake().await,
        "cold-start" => realistic::cold_start().await,
        "browse" => realistic::browse().await,
        "counts" => counts::measure("loom.toml").await,
        "counts-javascript" => counts::measure("javascript.toml").await,
        "counts-python" => counts::measure("python.toml").await,
        "replay" => replay().await,
        "protection" => protection().await,
        "soak" => soak::run().await,
        _ => {
            let mut worst = 0.0;
            for (kind, size) in growth::KINDS {
                let figures = median(async || growth::measure(kind, size).await).await;
                report(&format!("growth-{kind}"), &figures);
                worst = figures["ratio"].max(worst);
            }
            [("worst_ratio", worst)].into()
        }
    }
}

#[tokio::main(flavor = "current_thread")]
async fn main() {
    let args = Vec::from_iter(std::env::args().skip(1).filter(|arg| arg != "--bench"));
    let known = [&DEFAULT_WORKLOADS[..], &LONG_WORKLOADS].concat();
    let (named, files): (Vec<_>, Vec<_>) =
        args.iter().map(String::as_str).partition(|arg| known.contains(arg));
    if let Some(unknown) = files.iter().find(|file| !file.contains('.')) {
        eprintln!("`{unknown}` is neither a file of JSON lines nor a workload: {}", known.join(", "));
        std::process::exit(2);
    }
    let peers = Vec::from_iter(files.into_iter().flat_map(peers::read));
    assert!(
        Command::new(guests().join("../../../scripts/build-guests"))
            .arg(guests())
            .status()
            .unwrap()
            .success()
    );

    let mut all = BTreeMap::new();
    for workload in if named.is_empty() { &DEFAULT_WORKLOADS[..] } else { &named } {
        let figures = measure(workload).await;
        report(workload, &figures);
        all.insert(workload.to_string(), figures);
    }
    if !peers.is_empty() {
        peers::compare(&all, &peers);
    }
}
