//! Projections: queries, their equality with the logs, rebuilds, faults, tenants, erasure and deletion.

use std::{collections::BTreeMap, sync::mpsc, time::Duration};

use rand::{RngExt, SeedableRng, rngs::StdRng};
use serde_json::{Value, json};

use crate::support::{assert_has, ops::*, project::Project, script, server::Client, until};

const TALLY: &str = r#"
[projections.tally]
module = "script.wasm"
flows = ["script"]
index = ["cents", "plan", "count"]

[tenants.acme]
"#;

fn tallied() -> Project {
    let project = Project::new();
    project.append(TALLY);
    project
}

fn event(event_type: &str, payload: Value) -> Value {
    json!({"emit": [event_type, {"json": payload}]})
}

fn paid(cents: i64, plan: &str) -> Value {
    event("PAID", json!({"cents": cents, "plan": plan}))
}

fn query(client: &Client, query: Value) -> Value {
    client.post("/v1/projections/tally/query", query).ok()
}

/// The ids of every row that `filter` finds, read two at a time.
fn ids(client: &Client, mut filter: Value) -> String {
    let mut ids = Vec::new();
    filter["limit"] = 2.into();
    loop {
        let page = query(client, filter.clone());
        ids.extend(
            page["rows"]
                .as_array()
                .unwrap()
                .iter()
                .map(|row| row["executionId"].as_str().unwrap().to_owned()),
        );
        if page["next"].is_null() {
            return ids.join(" ");
        }
        filter["cursor"] = page["next"].clone();
    }
}

fn revenue(client: &Client) -> Value {
    let groups = query(client, json!({"groupBy": "plan", "sum": ["cents"]}))["groups"].take();
    let brief = |group: &Value| json!([group["key"], group["count"], group["sums"]["cents"]]);
    groups.as_array().unwrap().iter().map(brief).collect()
}

fn start(client: &Client, id: &str, ops: Value, more: Value) {
    let mut request = json!({"flow": "script", "id": id, "input": ops, "wait": "3m", "until": "parked"});
    request.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    client.post("/v1/executions", request).ok();
}

#[test]
fn a_query_filters_sorts_pages_and_sums_within_the_callers_tenant() {
    let project = tallied();
    let server = project.serve(&[]);
    server.run("a", json!([paid(5, "pro"), paid(2, "pro")]));
    server.run("b", json!([paid(9_007_199_254_740_993, "max")]));
    server.run("c", json!([]));
    server.run("d", json!([paid(-3, "pro"), call(gate("g")), paid(10, "<b>\u{1b}")]));
    start(&server, "a", json!([paid(7, "pro")]), json!({"tenant": "acme"}));

    assert_eq!(ids(&server, json!({})), "acme~~a d c b a");
    assert_eq!(ids(&server, json!({"where": {"cents": 7}})), "acme~~a a");
    assert_eq!(ids(&server, json!({"where": {"cents": 9_007_199_254_740_992_i64}})), "");
    assert_eq!(ids(&server, json!({"where": {"plan": null}})), "c");
    assert_eq!(ids(&server, json!({"sort": "cents"})), "d c a acme~~a b");
    assert_eq!(
        ids(&server, json!({"sort": "-plan", "where": {"cents": {"gt": -3, "ne": 0}}})),
        "acme~~a a b"
    );
    assert_eq!(ids(&server, json!({"where": {"plan": {"lt": "pro"}}})), "b");
    assert_eq!(ids(&server, json!({"execution": "d"})), "d");
    assert_eq!(
        revenue(&server),
        json!([[null, 1, 0], ["max", 1, 9_007_199_254_740_993_i64], ["pro", 3, 11]])
    );
    let total =
        query(&server, json!({"where": {"plan": "pro", "count": 1}, "sum": ["cents"]}))["total"].take();
    assert_eq!(total, json!({"count": 2, "sums": {"cents": 4}}));

    server.post("/v1/executions/d/resume", json!({"gate": "g", "wait": "3m"})).ok();
    assert_eq!(
        server
            .loom(&["query", "tally", "--where", "cents=7", "--group-by", "plan", "--sum", "cents"])
            .exits(0)
            .out,
        "PLAN         COUNT  CENTS\n\"<b>\\u001b\"  1      7\n\"pro\"        2      14\ntotal        3      21\n"
    );
    let line = "query tally --where cents>=7 --where plan!=max --sort -count --limit 1 --json";
    assert_eq!(project.line(line).output()["rows"][0]["state"]["trace"], "d@1,d@5,");

    start(&server, "c", json!([]), json!({"ifEnded": "anew"}));
    assert_eq!(ids(&server, json!({"execution": "c"})), "c~1 c~0");

    let acme = server.token("acme", json!({"actions": ["read"], "tenant": "acme"}));
    assert_eq!(ids(&acme, json!({"sort": "cents"})), "acme~~a");
    assert_eq!(revenue(&acme), json!([["pro", 1, 7]]));
    assert_eq!(acme.get("/v1/projections").ok()["projections"][0]["rows"], Value::Null);
    let path = "/v1/projections/tally/query";
    acme.post(path, json!({"execution": "b"})).refused(404, "no execution");
    server
        .token("echo", json!({"actions": ["read"], "flows": ["echo"]}))
        .post(path, json!({}))
        .refused(404, "no projection");

    server.post("/v1/projections/taly/query", json!({})).refused(404, "did you mean `tally`");
    let cursor = query(&server, json!({"limit": 1}))["next"].take();
    for (wrong, cause) in [
        (json!({"where": {"trace": ""}}), "`trace` is not in the projection's `index`"),
        (json!({"where": {"cents": {"over": 1}}}), "unknown variant `over`"),
        (json!({"where": {"cents": [1]}}), "must be a string, a number"),
        (json!({"sum": ["plan"]}), "`plan` cannot be added up"),
        (json!({"count": true, "sort": "cents"}), "takes no `sort`"),
        (json!({"limit": 1001}), "from 1 to 1000"),
        (json!({"sort": "cents", "cursor": cursor}), "invalid cursor"),
    ] {
        server.post(path, wrong).refused(400, cause);
    }
}

#[test]
fn a_wrong_entry_is_refused_at_deployment() {
    let project = tallied();
    let manifest = project.read("loom.toml");
    for (from, to, cause) in [
        ("[projections.tally]", "[projections.taly]", "has no projection `taly`"),
        ("flows = [\"script\"]", "flows = [\"scrip\"]", "there is no [flows.scrip]"),
        ("\"count\"]", "\"cents\"]", "`cents` twice"),
        ("[tenants.acme]", "[flows.tally]\nmodule = \"script.wasm\"", "has no flow `tally`"),
    ] {
        project.write("loom.toml", manifest.replace(from, to));
        project.line("deploy").exits(2).says(cause);
    }
}

#[test]
fn a_projection_that_traps_is_set_aside_and_harms_no_flow() {
    let project = tallied();
    project.set_limits("cpu = \"500ms\"");
    let server = project.serve(&[]);
    let acme = server.token("acme", json!({"actions": ["read"], "tenant": "acme"}));
    let path = "/v1/projections/tally/query";
    server.run("good", json!([paid(1, "pro")]));
    start(
        &server,
        "bad",
        json!([paid(2, "pro"), event("BOOM", json!("needle")), echo(1)]),
        json!({"subject": "ann"}),
    );
    server.post(path, json!({})).refused(409, "at event 2 (BOOM) of bad: ");
    acme.post(path, json!({})).refused(409, "an operator can see why");
    assert_eq!(server.result("bad")["output"], json!([1]));
    assert_eq!(server.run("later", json!([paid(4, "pro"), echo(2)]))["output"], json!([2]));
    server.loom(&["projection", "ls"]).exits(0).says("boom: \"needle\"");
    assert_has(&server.get("/v1/doctor").ok()["warnings"], "the projection `tally` is set aside");
    project.assert_nowhere("needle", &[&server.process.stderr()]);

    server.loom(&["subject", "erase", "ann"]).exits(0);
    assert_eq!(revenue(&server), json!([["pro", 2, 5]]));

    server.run("spins", json!([emit("SPIN")]));
    server.post(path, json!({})).refused(409, "(SPIN) of spins");
    server.loom(&["delete", "spins"]).exits(0);
    assert_eq!(ids(&server, json!({})), "later good");
}

#[test]
fn erasure_and_deletion_reach_the_rows_and_a_subjects_text_is_sealed() {
    let project = tallied();
    let server = project.serve(&[]);
    start(
        &server,
        "ann",
        json!([paid(77, "needle"), continue_as(json!([paid(3, "needle")]))]),
        json!({"subject": "ann"}),
    );
    start(&server, "bob", json!([paid(1, "pro")]), json!({"subject": "bob"}));
    server.run("plain", json!([paid(2, "pro")]));
    assert_eq!(revenue(&server), json!([["needle", 1, 80], ["pro", 2, 3]]));
    assert_eq!(ids(&server, json!({"where": {"plan": "pro"}})), "plain bob");
    assert_eq!(ids(&server, json!({"where": {"plan": {"ne": "pro"}}, "sort": "-cents"})), "ann");
    server.post("/v1/projections/tally/query", json!({"sort": "plan"})).refused(400, "has no order");
    project.assert_nowhere("needle", &[]);
    project.assert_nowhere("ann@1", &[]);

    server.loom(&["backup", "copy.db"]).exits(0);
    let backup = rusqlite::Connection::open(project.path("copy.db")).unwrap();
    assert_eq!(backup.query_row("SELECT count(*) FROM projection_rows", [], |row| row.get(0)), Ok(0));

    server.loom(&["subject", "erase", "ann"]).exits(0);
    server.loom(&["delete", "plain"]).exits(0);
    assert_eq!(project.sql("SELECT count(*) FROM projection_rows"), "1");
    assert_eq!(revenue(&server), json!([["pro", 1, 1]]));
    server.loom(&["projection", "rebuild", "tally"]).exits(0);
    assert_eq!(revenue(&server), json!([["pro", 1, 1]]));
}

#[test]
fn a_damaged_log_sets_a_projection_aside() {
    let project = tallied();
    project.run("e", &json!([paid(7, "pro")])).exits(0);
    project.sql("UPDATE events SET payload = '{' WHERE type = 'PAID'");
    project.line("query tally --count").exits(2).says("It failed to read e: event 1 is damaged");
}

#[test]
fn a_projection_sees_masked_events() {
    let project = Project::new();
    let schema = r#"output-schema = { properties = { card = { x-sensitive = true } } }"#;
    project.edit("[tools.echo]", &format!("[tools.echo]\n{schema}"));
    project.append("[projections.inputs]\nmodule = \"script.wasm\"\nflows = [\"script\"]");
    project.run("e", &json!([echo(json!({"card": "4242", "name": "Ada"}))])).exits(0);
    let state = project.line("query inputs --reveal --json").output()["rows"][0]["state"].take();
    assert_eq!(state, json!({"output": {"card": "[masked]", "name": "Ada"}}));
}

#[test]
fn new_code_rebuilds_a_projection_unless_its_version_is_the_same() {
    let project = tallied();
    project.append("[projections.inputs]\nmodule = \"script.wasm\"\nflows = [\"script\"]");
    project.run("e", &json!([paid(7, "pro")])).exits(0);
    let builds = || {
        assert_has(project.line("projection ls").exits(0).out, "tally   live    1");
        project.sql("SELECT min(id) * 10 + max(id) FROM projections WHERE signature IS NOT NULL")
    };
    assert_eq!(builds(), "12");
    project.write("script.wasm", script(2));
    project.line("deploy").exits(0);
    assert_eq!(builds(), "13");
    assert_eq!(project.sql("SELECT count(*) FROM projection_rows"), "2");

    project.edit("flows = [\"script\"]\nindex", "flows = [\"echo\"]\nindex");
    project.line("deploy").exits(0);
    assert_eq!(project.line("query tally --count --json").output()["total"]["count"], 0);
    project.line("deploy --rollback").exits(0);
    assert_eq!(project.line("query tally --sum cents --json").output()["total"]["sums"]["cents"], 7);
}

#[test]
fn a_projected_entity_has_one_row_and_keeps_the_history_that_a_rebuild_needs() {
    let project = Project::services();
    let code = r#"
        import { projection } from "loom";
        export const uses = projection("uses", { initial: { n: 0 }, on: { HANDLER_STARTED: ({ n }) => ({ n: n + 1 }) } });
    "#;
    project.write("flows.ts", project.read("flows.ts") + code);
    project.append("[projections.uses]\nmodule = \"flows.ts\"\nflows = [\"counter\"]");
    let server = project.serve(&[]);
    for _ in 0..220 {
        server.entity_output("counter/k/add", json!(1));
    }
    server.loom(&["cancel", "counter:k"]);
    server.entity_output("counter/k/add", json!(1));
    let expected = json!([{"executionId": "counter:k", "flow": "counter", "state": {"n": 221}}]);
    assert_eq!(server.post("/v1/projections/uses/query", json!({})).ok()["rows"], expected);

    project.sql("UPDATE executions SET prune_at = 1 WHERE prune_at IS NOT NULL");
    server.start("desk", "wakes-the-server", json!(null));
    until("pruning has been considered", || {
        project.sql("SELECT count(*) FROM executions WHERE prune_at = 1") == "0"
    });
    server.post("/v1/projections/uses/rebuild", json!({})).ok();
    assert_eq!(server.post("/v1/projections/uses/query", json!({})).ok()["rows"], expected);
}

#[test]
fn pruning_waits_for_the_fold_and_a_rebuild_finds_what_pruning_has_spared() {
    let project = Project::services();
    let code = r#"
        import { projection } from "loom";
        const count = (n, { payload }) => {
          if (payload.payload < 0) throw new Error("negative");
          return n + 1;
        };
        export const uses = projection("uses", { initial: 0, on: { HANDLER_STARTED: count } });
    "#;
    project.write("flows.ts", project.read("flows.ts") + code);
    project.edit("#COUNTER", "history = \"1h\"");
    project.append("[projections.uses]\nmodule = \"flows.ts\"\nflows = [\"counter\"]");
    let server = project.serve(&[]);
    let ask = || server.post("/v1/projections/uses/query", json!({}));
    let prune = |spared: &str| {
        project.sql(&format!(
            "UPDATE executions SET prune_at = 1 WHERE prune_at IS NOT NULL AND id <> '{spared}'"
        ));
        server.start("desk", &format!("wakes-{}", spared.len()), json!(null));
        until("pruning has been considered", || {
            project.sql("SELECT count(*) FROM executions WHERE prune_at = 1") == "0"
        });
    };
    server.entity_output("counter/bad/add", json!(-1));
    ask().refused(409, "negative");
    // Each cancellation begins another execution of the entity.
    for _ in 0..6 {
        server.entity_output("counter/k/add", json!(1));
        server.loom(&["cancel", "counter:k"]);
    }
    prune("");
    server.loom(&["cancel", "counter:bad"]);
    server.loom(&["delete", "counter:bad"]).exits(0);
    assert_eq!(ask().ok()["rows"][0]["state"], 6);

    prune("counter:k~2");
    server.post("/v1/projections/uses/rebuild", json!({})).ok();
    assert_eq!(ask().ok()["rows"][0]["state"], 3);
}

fn random_script(random: &mut StdRng, depth: u32) -> Value {
    let mut ops = Vec::new();
    for no in 0..random.random_range(0..7) {
        match random.random_range(0..12) {
            0..5 => ops
                .push(paid(random.random_range(-5..100), ["pro", "max", "free"][random.random_range(0..3)])),
            5..8 => ops.push(call(sleep(random.random_range(1..40)))),
            8 => ops.extend(std::iter::repeat_n(paid(1, "bulk"), 140)),
            9 if depth < 2 => ops.push(call(child(&format!("c{no}"), random_script(random, depth + 1)))),
            _ => ops.push(emit("OTHER")),
        }
    }
    if depth < 2 && random.random_bool(0.4) {
        ops.push(continue_as(random_script(random, depth + 1)));
    }
    ops.into()
}

fn without_first_generation(id: &str) -> &str {
    id.trim_end_matches("~0")
}

/// Folds every whole log as `tally` does. The result has each run's state, by the id of its first execution.
fn fold_of_the_logs(client: &Client) -> BTreeMap<String, Value> {
    let listed = client.get("/v1/executions?limit=1000").ok()["executions"].take();
    let mut ids =
        Vec::from_iter(listed.as_array().unwrap().iter().map(|row| row["executionId"].as_str().unwrap()));
    let parts =
        |id: &str| match id.rsplit_once('~').and_then(|(chain, no)| Some((chain, no.parse::<u32>().ok()?))) {
            Some((chain, generation)) => (chain.to_owned(), generation),
            None => (id.to_owned(), 0),
        };
    ids.sort_by_key(|id| parts(id));
    let mut states = BTreeMap::new();
    let mut run = None;
    for id in ids.into_iter().map(without_first_generation) {
        let (chain, generation) = parts(id);
        let path = format!("/v1/executions/{}~{generation}/events?archived=true", chain.replace('/', "%2F"));
        let page = client.get(&path).ok();
        assert_eq!(page["ended"], true, "{id}");
        let events = page["events"].as_array().unwrap();
        let first = run.take().unwrap_or(id);
        let state = states
            .entry(first.to_owned())
            .or_insert(json!({"count": 0, "cents": 0, "plan": null, "trace": ""}));
        for event in events.iter().filter(|event| event["eventType"] == "PAID") {
            *state = json!({
                "count": state["count"].as_i64().unwrap() + 1,
                "cents": state["cents"].as_i64().unwrap() + event["payload"]["cents"].as_i64().unwrap(),
                "plan": event["payload"]["plan"],
                "trace": format!("{}{id}@{},", state["trace"].as_str().unwrap(), event["sequence"]),
            });
        }
        if events.last().unwrap()["eventType"] == "EXECUTION_CONTINUED" {
            run = Some(first);
        }
    }
    states
}

fn assert_equals_the_logs(client: &Client) {
    let expected = fold_of_the_logs(client);
    let rows = query(client, json!({"limit": 1000}))["rows"].take();
    let rows = rows.as_array().unwrap().iter();
    assert_eq!(
        BTreeMap::from_iter(rows.map(|row| (
            without_first_generation(row["executionId"].as_str().unwrap()).to_owned(),
            row["state"].clone()
        ))),
        expected
    );
    let cents: i64 = expected.values().map(|state| state["cents"].as_i64().unwrap()).sum();
    let total = query(client, json!({"groupBy": "plan", "sum": ["cents"]}))["total"].take();
    assert_eq!(total, json!({"count": expected.len(), "sums": {"cents": cents}}));
}

/// `SEEDS=a..b` chooses other seeds.
#[test]
fn under_crashes_compaction_two_nodes_and_rebuilds_a_projection_equals_the_fold_of_the_logs() {
    let seeds = std::env::var("SEEDS").unwrap_or("0..1".into());
    let (first, end) = seeds.split_once("..").unwrap();
    for seed in first.parse::<u64>().unwrap()..end.parse().unwrap() {
        println!("seed {seed}");
        let mut random = StdRng::seed_from_u64(seed);
        let project = Project::new();
        let mut nodes = vec![project.serve(&["--lease", "2s"]), project.serve(&["--lease", "2s"])];
        let mut started = Vec::new();
        for round in 0..4 {
            // The projection arrives while executions are under way.
            if round == 1 {
                project.append(TALLY);
                project.line("deploy").exits(0);
            }
            let reader = nodes[0].client.clone();
            std::thread::scope(|scope| {
                // Dropping the sender ends the thread, even after a panic.
                let (_keep_asking, stop) = mpsc::channel::<()>();
                // Each query folds, so that the nodes race for the same batches, and a crash can cut one off.
                scope.spawn(move || {
                    while stop.recv_timeout(Duration::from_millis(5)) == Err(mpsc::RecvTimeoutError::Timeout)
                    {
                        reader.post("/v1/projections/tally/query", json!({"count": true}));
                    }
                });
                for no in 0..12 {
                    let node = &nodes[random.random_range(0..2)];
                    let earlier: String =
                        started.get(random.random_range(0..=started.len())).cloned().unwrap_or("none".into());
                    // These are refused if the execution is in the wrong state, and that does not matter here.
                    match random.random_range(0..9) {
                        0..3 => node.post(&format!("/v1/executions/{earlier}/compact"), json!({})),
                        3 => node.post(&format!("/v1/executions/{earlier}/delete"), json!({})),
                        4 | 5 => {
                            let input = random_script(&mut random, 1);
                            node.post(
                                "/v1/executions",
                                json!({"flow": "script", "id": earlier, "input": input, "ifEnded": "anew"}),
                            )
                        }
                        6 if round == 2 => node.post("/v1/projections/tally/rebuild", json!({})),
                        _ => node.post("/v1/projections/tally/query", json!({"count": true})),
                    };
                    let id = format!("e{round}-{no}");
                    node.start("script", &id, random_script(&mut random, 0));
                    started.push(id);
                }
                nodes.remove(random.random_range(0..2)).process.kill();
            });
            nodes.push(project.serve(&["--lease", "2s"]));
        }
        let open = "SELECT count(*) FROM executions WHERE status IN ('pending', 'running', 'suspended')";
        until("every execution has ended", || project.sql(open) == "0");
        assert_ne!(project.sql("SELECT count(*) FROM executions WHERE compacted > 0"), "0");
        assert_equals_the_logs(&nodes[0]);
        nodes[1].post("/v1/projections/tally/rebuild", json!({})).ok();
        assert_equals_the_logs(&nodes[1]);
    }
}

#[test]
fn a_server_folds_without_being_asked() {
    let project = tallied();
    let server = project.serve(&[]);
    // The log is too long for one batch.
    server.run("e", json!([{"repeat": [5000, [paid(1, "pro")]]}]));
    until("the marks are gone", || {
        project.sql("SELECT count(*) FROM projection_rows WHERE (SELECT count(*) FROM projection_marks) = 0")
            == "1"
    });
    assert_eq!(revenue(&server), json!([["pro", 1, 5000]]));
}
