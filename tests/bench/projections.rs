//! The workloads of projections.

use std::{fs, time::Duration};

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::{
    Figures, WARM_UP_SECONDS, median,
    node::{Connection, Node, guests, new_id, scratch},
    workloads::{CLIENTS, Load, outputs, percentile, timed},
};

const RUST: &str = "build/bench_flows.wasm";

/// Copies `manifest` to `folder`, and adds the projection `sales` from `module`, if that is given.
fn copy_manifest(folder: &TempDir, manifest: &str, module: Option<&str>) -> String {
    let mut text = format!("name = \"bench\"\n{}", fs::read_to_string(guests().join(manifest)).unwrap());
    if let Some(module) = module {
        text += &format!(
            "[projections.sales]\nmodule = \"{module}\"\nflows = [\"serial\"]\nindex = [\"plan\", \"cents\"]"
        );
    }
    let path = folder.path().join("loom.toml");
    fs::write(&path, text.replace("module = \"", &format!("module = \"{}/", guests().display()))).unwrap();
    path.to_str().unwrap().into()
}

async fn query(connection: &mut Connection, query: &Value) -> Value {
    serde_json::from_str(connection.request("POST", "/v1/projections/sales/query", &query.to_string()).await)
        .unwrap()
}

/// Compares the throughput of the flows in `manifest` without a projection, and with the one in `module`.
pub async fn throughput(manifest: &str, module: &str) -> Figures {
    let load = Load::three_steps();
    let plain = Node::start(manifest, None);
    let projected = Node::start(&copy_manifest(&scratch(), manifest, Some(module)), None);
    load.run(&plain, WARM_UP_SECONDS).await;
    load.run(&projected, WARM_UP_SECONDS).await;
    let mut connection = projected.connect().await;
    median(async || {
        query(&mut connection, &json!({"count": true})).await;
        let without = load.run(&plain, 5.0).await["flows_per_s"];
        let with = load.run(&projected, 5.0).await["flows_per_s"];
        // Whatever the projection has yet to fold counts against it.
        let lag = timed(async { drop(query(&mut connection, &json!({"count": true})).await) }).await;
        let with = with * 5.0 / (5.0 + lag);
        [
            ("flows_per_s_without", without),
            ("flows_per_s", with),
            ("ratio", with / without),
            ("lag_ms", 1000.0 * lag),
        ]
        .into()
    })
    .await
}

pub async fn rust_throughput() -> Figures {
    throughput("loom.toml", RUST).await
}

/// Builds a projection over a million executions, and queries it.
pub async fn million() -> Figures {
    const ROWS: u64 = 1_000_000;
    let folder = scratch();
    let node = Node::start(&copy_manifest(&folder, "loom.toml", None), None);
    let ids = Vec::from_iter((0..ROWS).map(|_| new_id()));
    let output = outputs(1);
    node.for_each(&ids, CLIENTS, async |connection, id| connection.run("serial", id, "1", &output).await)
        .await;
    let mut connection = node.connect().await;
    let build = timed(async {
        node.deploy(copy_manifest(&folder, "loom.toml", Some(RUST)).as_ref());
        while !connection.request("GET", "/v1/projections", "").await.contains(r#""status":"live""#) {
            tokio::time::sleep(Duration::from_millis(100)).await;
        }
        assert_eq!(query(&mut connection, &json!({"count": true})).await["total"]["count"], ROWS);
    });
    let mut figures = Figures::from([("build_seconds", build.await)]);

    let deep =
        query(&mut connection, &json!({"sort": "cents", "where": {"cents": {"gte": 5000}}})).await["next"]
            .take();
    for (name, request) in [
        ("equal_ms", json!({"where": {"cents": 7}})),
        ("common_value_ms", json!({"where": {"plan": "plan-3"}})),
        ("two_fields_ms", json!({"where": {"plan": "plan-3", "cents": {"gte": 9950}}})),
        ("sorted_ms", json!({"where": {"plan": "plan-3"}, "sort": "-cents"})),
        ("deep_page_ms", json!({"sort": "cents", "cursor": deep})),
        ("totals_by_group_ms", json!({"groupBy": "plan", "sum": ["cents"]})),
        ("totals_of_5000_ms", json!({"groupBy": "plan", "sum": ["cents"], "where": {"cents": {"lt": 50}}})),
        ("totals_of_half_ms", json!({"groupBy": "plan", "sum": ["cents"], "where": {"cents": {"lt": 5000}}})),
    ] {
        let mut seconds = Vec::new();
        for _ in 0..9 {
            let ask = async {
                let answer = query(&mut connection, &request).await;
                assert!(answer["rows"][0].is_object() || answer["groups"][6].is_object(), "{name}: {answer}");
            };
            seconds.push(timed(ask).await);
        }
        figures.insert(name, percentile(&mut seconds, 0.5));
    }
    figures
}
