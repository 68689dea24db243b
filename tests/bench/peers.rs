//! Compares Loom's figures with those of other engines, which are read from files of JSON lines.

use std::collections::BTreeMap;

use serde_json::Value;

use crate::Figures;

/// Each row names Loom's workload, the peers' workload, and the figure to compare.
const ROWS: [(&str, &str, &str); 11] = [
    ("serial", "serial", "ms_per_step"),
    ("throughput", "throughput", "flows_per_s"),
    ("throughput", "throughput", "p99_ms"),
    ("fanout", "fanout", "seconds"),
    ("wake", "wake", "p50_ms"),
    ("parked", "parked", "rss_mib"),
    ("javascript", "throughput", "flows_per_s"),
    ("python", "throughput", "flows_per_s"),
    ("postgres", "throughput", "flows_per_s"),
    ("worker", "throughput", "flows_per_s"),
    ("entity", "entity", "requests_per_s"),
];

/// Each line is `{"engine", "workload", …figures}`.
pub fn read(path: &str) -> Vec<Value> {
    // Cargo runs a benchmark in its package's folder.
    let path = std::path::Path::new(&std::env::var("PWD").unwrap_or_default()).join(path);
    let text = std::fs::read_to_string(&path).unwrap_or_else(|error| panic!("{}: {error}", path.display()));
    let lines = serde_json::Deserializer::from_str(text.trim_start_matches('\u{feff}')).into_iter();
    lines.map(|line| line.unwrap_or_else(|error| panic!("{}: {error}", path.display()))).collect()
}

pub fn compare(loom: &BTreeMap<String, Figures>, peers: &[Value]) {
    println!(
        "\n| Workload | Figure | Loom | Peer | Its figure | Loom is better by |\n|---|---|---|---|---|---|"
    );
    for (ours, theirs, figure) in ROWS {
        let Some(own) = loom.get(ours).map(|figures| figures[figure]) else { continue };
        for peer in peers.iter().filter(|peer| peer["workload"] == theirs) {
            let engine = peer["engine"].as_str().unwrap();
            let other = peer[figure].as_f64().unwrap();
            let engine =
                peer["variant"].as_str().map_or(engine.into(), |variant| format!("{engine} ({variant})"));
            let ratio = if figure.ends_with("_per_s") { own / other } else { other / own };
            println!("| {ours} | {figure} | {own:.3} | {engine} | {other:.3} | {ratio:.1}x |");
        }
    }
}
