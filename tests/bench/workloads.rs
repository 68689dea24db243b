//! The five workloads that are also measured on other engines. Each step returns its input, `{"i": n}`.

use std::{
    cell::RefCell,
    time::{Duration, Instant},
};

use futures_util::future::{join, join_all};
use tokio::time::sleep;

use crate::{
    Figures,
    node::{Connection, Node, cpu, new_id, syncs},
};

pub const CLIENTS: usize = 64;
pub const SIGNAL: &str = r#"{"go":true}"#;

/// Returns the output that a flow of `steps` steps must produce.
pub fn outputs(steps: u32) -> String {
    format!("[{}]", Vec::from_iter((0..steps).map(|i| format!(r#"{{"i":{i}}}"#))).join(","))
}

pub async fn timed(work: impl Future<Output = ()>) -> f64 {
    let started = Instant::now();
    work.await;
    started.elapsed().as_secs_f64()
}

/// Returns a percentile of `seconds`, in milliseconds.
pub fn percentile(seconds: &mut [f64], fraction: f64) -> f64 {
    seconds.sort_by(f64::total_cmp);
    1000.0 * seconds[(seconds.len() as f64 * fraction).ceil() as usize - 1]
}

/// Measures one flow of `steps` steps. `fields` is appended to the JSON object that starts the flow.
pub async fn one_flow(node: &Node, flow: &str, steps: u32, fields: &str) -> Figures {
    let mut connection = node.connect().await;
    let output = outputs(steps);
    let fields = format!(r#""flow":"{flow}","input":{steps}{fields}"#);
    let synced = syncs();
    let seconds = timed(connection.run_with(&new_id(), &fields, &output)).await;
    let steps = f64::from(steps);
    [
        ("seconds", seconds),
        ("ms_per_step", 1000.0 * seconds / steps),
        ("syncs_per_step", (syncs() - synced) / steps),
    ]
    .into()
}

/// Running totals that are read before and after a measurement.
struct Counters {
    client_cpu: f64,
    server_cpu: f64,
    syncs: f64,
}

/// A flow that many clients run at once.
pub struct Load {
    /// The fields of the JSON object that starts the flow.
    pub fields: String,
    pub output: String,
}

impl Load {
    pub fn three_steps() -> Self {
        Self { fields: r#""flow":"serial","input":3"#.into(), output: outputs(3) }
    }

    /// Measures throughput for `seconds`. Each client repeatedly runs the flow to its end.
    pub async fn run(&self, node: &Node, seconds: f64) -> Figures {
        let latencies = RefCell::new(Vec::new());
        let counters = || Counters {
            client_cpu: cpu(std::process::id()),
            server_cpu: cpu(node.process.id()),
            syncs: syncs(),
        };
        let before = counters();
        let started = Instant::now();
        let client = async |_| {
            let mut connection = node.connect().await;
            while started.elapsed().as_secs_f64() < seconds {
                let latency = timed(connection.run_with(&new_id(), &self.fields, &self.output)).await;
                latencies.borrow_mut().push(latency);
            }
        };
        join_all((0..CLIENTS).map(client)).await;
        let elapsed = started.elapsed().as_secs_f64();
        let after = counters();
        let mut latencies = latencies.take();

        [
            ("flows_per_s", latencies.len() as f64 / elapsed),
            ("p50_ms", percentile(&mut latencies, 0.5)),
            ("p99_ms", percentile(&mut latencies, 0.99)),
            ("client_cores", (after.client_cpu - before.client_cpu) / elapsed),
            ("server_cores", (after.server_cpu - before.server_cpu) / elapsed),
            ("syncs_per_s", (after.syncs - before.syncs) / elapsed),
        ]
        .into()
    }
}

pub async fn await_waiter(connection: &mut Connection, id: &str) -> Instant {
    connection.run("waiter", id, "null", SIGNAL).await;
    Instant::now()
}

pub async fn signal(connection: &mut Connection, id: &str) {
    let body = format!(r#"{{"topic":"signal","payload":{SIGNAL}}}"#);
    connection.request("POST", &format!("/v1/executions/{id}/messages"), &body).await;
}

/// Measures the time from sending a parked flow its signal until the flow's result arrives.
pub async fn wake(node: &Node, flows: u32) -> Figures {
    let mut sender = node.connect().await;
    let mut latencies = Vec::new();
    for _ in 0..flows {
        let id = new_id();
        let mut waiter = node.connect().await;
        let send = async {
            while !sender.request("GET", "/v1/executions?status=suspended", "").await.contains(&id) {
                sleep(Duration::from_millis(10)).await;
            }
            sleep(Duration::from_millis(100)).await;
            let sent = Instant::now();
            signal(&mut sender, &id).await;
            sent
        };
        let (finished, sent) = join(await_waiter(&mut waiter, &id), send).await;
        latencies.push((finished - sent).as_secs_f64());
    }
    [("p50_ms", percentile(&mut latencies, 0.5))].into()
}

/// Starts `count` flows on `clients` connections. Returns their ids when all have parked or ended.
pub async fn start_many(node: &Node, flow: &str, input: &str, count: u32, clients: usize) -> Vec<String> {
    let ids = Vec::from_iter((0..count).map(|_| new_id()));
    node.for_each(&ids, clients, async |connection, id| connection.start(flow, id, input).await).await;
    node.until_none(&["pending", "running"]).await;
    ids
}

/// Signals parked flows, and checks their results.
pub async fn wake_all(node: &Node, ids: &[String]) {
    let wake = async |connection: &mut Connection, id: &str| {
        signal(connection, id).await;
        connection.finish(id, SIGNAL).await;
    };
    node.for_each(ids, CLIENTS, wake).await;
}

/// Measures the memory that `flows` parked flows take, and the CPU that the idle server uses.
pub async fn parked(node: &Node, flows: u32, clients: usize) -> Figures {
    sleep(Duration::from_secs(1)).await;
    let idle = node.rss_mib();
    let ids = start_many(node, "waiter", "null", flows, clients).await;
    sleep(Duration::from_secs(3)).await;
    let rss = node.rss_mib();
    // Wait until the server has emptied the WAL.
    sleep(Duration::from_secs(5)).await;
    let before = node.run_times();
    let mut after = before.clone();
    // Sample every second, because a thread's CPU time cannot be read after the thread ends.
    for _ in 0..10 {
        sleep(Duration::from_secs(1)).await;
        after.extend(node.run_times());
    }
    let since = |(thread, time): (_, f64)| time - before.get(&thread).unwrap_or(&0.0);
    let cores = after.into_iter().map(since).sum::<f64>() / 10.0;
    let mut connection = node.connect().await;
    let mut wakes = Vec::new();
    let (oldest, others) = ids.split_at(8);
    for id in oldest {
        sleep(Duration::from_millis(100)).await;
        let sent = Instant::now();
        signal(&mut connection, id).await;
        wakes.push((await_waiter(&mut connection, id).await - sent).as_secs_f64());
    }
    wake_all(node, others).await;
    [
        ("rss_mib", rss),
        ("idle_rss_mib", idle),
        ("idle_cpu_percent", 100.0 * cores),
        ("evicted_wake_ms", percentile(&mut wakes, 0.5)),
    ]
    .into()
}
