//! Several real servers on one real PostgreSQL.

use std::{
    sync::atomic::{AtomicUsize, Ordering::SeqCst},
    thread,
    time::Duration,
};

use serde_json::{Value, json};

use crate::support::{
    assert_has,
    ops::*,
    postgres::{Postgres, SHARED, psql},
    project::{MASTER_KEY, Project},
    server::{Client, Server},
    until,
};

fn clustered(url: &str) -> Project {
    let project = Project::new();
    project.set_variable("LOOM_DATABASE_URL", url);
    project.set_variable("LOOM_MASTER_KEY", MASTER_KEY);
    project
}

fn start(node: &Client, id: &str, ops: Value) {
    node.post("/v1/executions", json!({"flow": "script", "id": id, "input": ops})).ok();
}

/// The process that owns an execution.
fn owner(url: &str, id: &str) -> String {
    psql(
        url,
        &format!(
            "SELECT pid FROM loom.nodes JOIN loom.executions AS it ON owner = nodes.id WHERE it.id = '{id}'"
        ),
    )
}

fn audit(node: &Client, id: &str) -> Value {
    let audit = node.get(&format!("/v1/executions/{}/audit", id.replace('/', "%2F"))).ok();
    assert_eq!(audit["ok"], true, "{audit}");
    audit
}

/// Repeats a request at one node after another, until `is_done` accepts the status of the response.
fn post_until(nodes: &[Client], path: &str, body: Value, is_done: impl Fn(u16) -> bool) {
    static TURN: AtomicUsize = AtomicUsize::new(0);
    until(path, || {
        let status = nodes[TURN.fetch_add(1, SeqCst) % nodes.len()].post(path, body.clone()).status;
        is_done(status) || {
            thread::sleep(Duration::from_millis(100));
            false
        }
    });
}

#[test]
fn three_nodes_under_load_lose_and_double_nothing_through_a_kill_a_stall_and_a_database_crash() {
    const CLIENTS: usize = 6;
    let postgres = Postgres::start("", &[]);
    let url = postgres.database();
    let project = clustered(&url);
    let killed = project.serve(&["--lease", "3s"]);
    let stalled = project.serve(&["--lease", "3s"]);
    let third = project.serve(&["--lease", "3s"]);
    let mock = &project.mock;
    let nodes = [&killed, &stalled, &third].map(|node| node.client.clone());
    let ops = |id: &str| {
        let name = |tool: &str, no: u8| {
            call(step(&format!("{tool}{no}"), tool, json!({"name": format!("{id}-{tool}{no}")})))
        };
        json!([
            name("once", 1),
            name("safe", 1),
            call(receive("t")),
            open(child("c", json!([name("once", 2), call(sleep(20))]))),
            NEXT,
            name("safe", 2)
        ])
    };
    for (id, node) in [("k", &killed), ("s", &stalled)] {
        mock.hold(id);
        start(
            node,
            id,
            json!([
                call(ask("safe", id)),
                call(gate("g")),
                call(step("after", "once", json!({"name": format!("{id}-after")})))
            ]),
        );
        mock.await_request(id, 1);
    }

    // Clients keep starting flows and sending them messages until the faults stop.
    let started = AtomicUsize::new(0);
    let limit = AtomicUsize::new(usize::MAX);
    let load = || {
        while let Ok(no) =
            started.fetch_update(SeqCst, SeqCst, |no| (no < limit.load(SeqCst)).then_some(no + 1))
        {
            let id = format!("e{no}");
            post_until(
                &nodes,
                "/v1/executions",
                json!({"flow": "script", "id": id, "input": ops(&id)}),
                |status| status == 200,
            );
            let message = json!({"topic": "t", "payload": no, "messageId": "m"});
            post_until(&nodes, &format!("/v1/executions/{id}/messages"), message, |status| status == 200);
            thread::sleep(Duration::from_millis(150));
        }
    };
    let more_load = || {
        let before = started.load(SeqCst);
        until("more flows start", || started.load(SeqCst) >= before + 2 * CLIENTS);
    };
    thread::scope(|scope| {
        (0..CLIENTS).for_each(|_| drop(scope.spawn(load)));
        let troubles = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| {
            more_load();
            killed.process.signal("KILL");
            mock.await_request("k", 2);
            more_load();
            stalled.process.signal("STOP");
            mock.await_request("s", 2);
            ["k", "s"].iter().for_each(|id| mock.release(id));
            stalled.process.signal("CONT");
            stalled.process.await_stderr("this node's lease has run out");
            more_load();
            postgres.crash();
            thread::sleep(Duration::from_secs(4));
            postgres.restart();
            more_load();
        }));
        limit.store(0, SeqCst);
        troubles.unwrap();
    });
    for id in ["k", "s"] {
        post_until(
            &nodes[1..],
            &format!("/v1/executions/{id}/resume"),
            json!({"gate": "g", "payload": 1}),
            |status| status == 200,
        );
    }

    // A step that was cut off is in doubt, and the mock knows whether it happened.
    until("everything has ended", || {
        let sql = "SELECT id, step FROM loom.executions WHERE reason = 'in-doubt' AND wake_at IS NULL";
        for (id, step) in psql(&url, sql).lines().filter_map(|line| line.split_once('|')) {
            let name = format!("{}-{step}", id.split('/').next().unwrap());
            let verdict = if mock.count(&name) > 0 {
                ["--output".into(), json!(name).to_string()].to_vec()
            } else {
                vec!["--retry".into()]
            };
            third.loom(
                &[&["resolve", id, step], &*Vec::from_iter(verdict.iter().map(String::as_str))].concat(),
            );
        }
        psql(&url, "SELECT count(*) FROM loom.executions WHERE status <> 'completed'") == "0"
    });
    for no in 0..started.load(SeqCst) {
        let name = |step: &str| format!("e{no}-{step}");
        let output = &stalled.result(&format!("e{no}"))["output"];
        assert_eq!(*output, json!([name("once1"), name("safe1"), no, [name("once2"), null], name("safe2")]));
        assert_eq!([mock.count(&name("once1")), mock.count(&name("once2"))], [1, 1], "e{no}");
        for keys in [mock.keys(&name("safe1")), mock.keys(&name("safe2"))] {
            assert!(keys.iter().all(|key| *key == keys[0]) && !keys.is_empty());
        }
        audit(&third, &format!("e{no}"));
        audit(&third, &format!("e{no}/c"));
        assert_eq!(third.post(&format!("/v1/executions/e{no}/replay"), json!({})).ok()["matches"], true);
    }
    for id in ["k", "s"] {
        assert_eq!((&audit(&third, id)["ok"], mock.count(&format!("{id}-after"))), (&json!(true), 1));
    }
    assert_eq!(psql(&url, "SELECT count(*) FROM loom.mail"), "0");
    assert_eq!(psql(&url, "SELECT count(*) FROM loom.events WHERE payload LIKE '%store failed%'"), "0");
}

#[test]
fn case_duplicate_effect() {
    let project = clustered(&SHARED.database());
    let first = project.serve(&["--lease", "1s"]);
    let second = project.serve(&["--lease", "1s"]);
    project.mock.hold("slow");
    start(&first, "e", json!([call(ask("safe", "slow"))]));
    project.mock.await_request("slow", 1);
    thread::sleep(Duration::from_secs(5));
    project.mock.release("slow");
    assert_eq!((&second.result("e")["output"], project.mock.count("slow")), (&json!(["slow"]), 1));
}

#[test]
fn case_ownership_race() {
    let url = SHARED.database();
    let project = clustered(&url);
    let ops = |name: &str| json!([call(ask("once", name))]);
    let runs = Vec::from_iter(
        (0..6).map(|no| project.spawn_run(&format!("e{}", no / 2), &ops(&format!("n{}", no / 2)))),
    );
    let second = project.serve(&[]);
    runs.into_iter().for_each(|run| drop(run.wait().exits(0)));
    assert_eq!([0, 1, 2].map(|no| project.mock.count(&format!("n{no}"))), [1; 3]);

    // The lease is so long that the node does not learn that it was expelled, so it tries to append.
    let first = project.serve(&["--lease", "1h"]);
    project.mock.hold("slow");
    start(&first, "e", json!([call(ask("safe", "slow")), call(ask("once", "next"))]));
    project.mock.await_request("slow", 1);
    first.process.signal("STOP");
    psql(
        &url,
        &format!("UPDATE loom.nodes SET expires_at = 1, suspected_at = 1 WHERE pid = {}", first.process.id()),
    );
    project.mock.await_request("slow", 2);
    project.mock.release("slow");
    assert_eq!(second.result("e")["status"], "completed");
    let before = audit(&second, "e");
    first.process.signal("CONT");
    first.process.await_stderr("e was taken over by another node");
    assert_eq!((audit(&first, "e"), project.mock.count("next")), (before, 1));
}

#[test]
fn case_store_fault_in_the_middle_of_a_recovery() {
    let postgres = Postgres::start("", &[]);
    let url = postgres.database();
    let project = clustered(&url);
    let first = project.serve(&["--lease", "1s"]);
    let mock = &project.mock;
    mock.hold("slow");
    (0..10).for_each(|no| {
        start(
            &first,
            &format!("e{no}"),
            json!([call(ask("safe", "slow")), call(ask("once", &format!("n{no}")))]),
        )
    });
    mock.await_request("slow", 10);
    first.process.kill();
    let second = project.serve(&[]);
    mock.await_request("slow", 11);
    postgres.crash();
    mock.release("slow");
    second.process.await_stderr("trying again");
    assert_eq!(second.get("/v1/executions").status, 503);
    postgres.restart();
    until("it answers", || second.get("/v1/executions").status == 200);
    for no in 0..10 {
        assert_eq!(second.result(&format!("e{no}"))["output"], json!(["slow", format!("n{no}")]));
        assert_eq!(mock.count(&format!("n{no}")), 1);
    }
    assert_eq!(psql(&url, "SELECT count(*) FROM loom.events WHERE payload LIKE '%store%'"), "0");
}

#[test]
fn a_draining_node_hands_over_with_no_wait_for_its_lease() {
    let url = SHARED.database();
    let project = clustered(&url);
    let first = project.serve(&["--lease", "1h"]);
    let second = project.serve(&["--lease", "1h"]);
    project.mock.hold("slow");
    start(&first, "e", json!([call(ask("once", "slow")), call(ask("once", "next"))]));
    first.run("parked", json!([call(gate("g"))]));
    project.mock.await_request("slow", 1);
    first.process.signal("TERM");
    first.process.await_stderr("running steps are finishing");
    project.mock.release("slow");
    first.process.wait().exits(0);
    second.post("/v1/executions/parked/resume", json!({"gate": "g", "payload": 1})).ok();
    assert_eq!(
        [&second.result("e")["output"], &second.result("parked")["output"]],
        [&json!(["slow", "next"]), &json!([1])]
    );
    assert_eq!((project.mock.names().len(), project.events_of("e", "EXECUTION_RECOVERED").len()), (2, 0));
    assert_eq!(psql(&url, "SELECT count(*) FROM loom.nodes"), "1");
}

#[test]
fn work_spreads_and_a_label_chooses_the_node() {
    let url = SHARED.database();
    let project = clustered(&url);
    project.edit("[flows.echo]", "[flows.heavy]\nmodule = 'script.wasm'\nexport = 'script'\ntools = ['once']\nlabel = 'gpu'\n[flows.echo]");
    let plain = project.serve(&[]);
    project.mock.hold("slow");
    let slow = json!([call(ask("once", "slow"))]);
    start(&plain, "parent", json!([open(with(child("c", slow.clone()), "flow", "heavy")), NEXT]));
    plain.post("/v1/executions", json!({"flow": "heavy", "id": "e", "input": slow})).ok();
    until("the doctor sees it", || plain.loom(&["doctor"]).out.contains("no process with --label gpu"));
    start(&plain, "unwanted", json!([open(with(child("c", slow.clone()), "flow", "heavy")), NEXT]));
    project.await_event("unwanted", "CHILD_STARTED");
    plain.loom(&["cancel", "unwanted", "--force"]).exits(1);
    assert_eq!(
        (&plain.result("unwanted%2Fc")["status"], project.mock.count("slow")),
        (&json!("cancelled"), 0)
    );

    let labelled = project.serve(&["--label", "eu,gpu"]);
    project.mock.await_request("slow", 2);
    assert_eq!(
        ["e", "parent/c"].map(|id| owner(&url, id)),
        [(); 2].map(|()| labelled.process.id().to_string())
    );
    start(
        &plain,
        "wide",
        Value::from_iter(
            (0..160).map(|no| open(child(&format!("c{no}"), slow.clone()))).chain([DRAIN.into()]),
        ),
    );
    project.mock.await_request("slow", 162);
    assert_eq!(psql(&url, "SELECT count(DISTINCT owner) FROM loom.executions WHERE id LIKE 'wide/%'"), "2");
    project.mock.release("slow");
    ["wide", "parent"].iter().for_each(|id| assert_eq!(plain.result(id)["status"], "completed"));

    project.line("serve --label GPU").exits(2).says("lower-case");
    project.edit("label = 'gpu'", "label = 'a,b'");
    project.line("deploy").exits(2).says("[flows.heavy]: a label is");
}

#[test]
fn schedules_limits_pauses_streams_and_erasure_hold_across_nodes() {
    let url = SHARED.database();
    let project = clustered(&url);
    let mock = &project.mock;
    project.add_tool("scarce", &format!("url = '{}'\nconcurrency = 1", mock.url));
    project.write(
        "talk.ts",
        "import { tool } from 'loom'; export const talk = tool('talk', (ctx) => ctx.progress('live'));",
    );
    project.add_tool("talk", "module = 'talk.ts'");
    let tick = "[schedules.tick]\nflow = 'script'\ncron = '* * * * * *'\noverlap = 'allow'\ninput = [{ call = { step = { id = 's', tool = 'once', input = { json = { name = 'tick' } } } } }]\n[flows.echo]";
    project.edit("[flows.echo]", tick);
    let nodes: [Server; 2] = [(); 2].map(|()| project.serve(&[]));
    let [a, b] = &nodes;

    mock.hold("one");
    nodes.iter().zip(["x", "y"]).for_each(|(node, id)| start(node, id, json!([call(ask("scarce", "one"))])));
    mock.await_request("one", 1);
    until("a few ticks", || {
        psql(&url, "SELECT count(*) > 2 FROM loom.executions WHERE id LIKE 'tick@%'") == "t"
    });
    assert_eq!(mock.count("one"), 1);
    mock.release("one");
    assert_eq!([&b.result("x")["status"], &a.result("y")["status"]], ["completed"; 2]);

    a.run("e", json!([call(gate("g")), call(step("s", "talk", 0)), call(ask("once", "held"))]));
    let mut stream = b.stream("/v1/executions/e/stream", &[]);
    assert_eq!(stream.next().unwrap().data["eventType"], "EXECUTION_STARTED");
    b.loom(&["pause", "--tool", "once"]).exits(0);
    b.post("/v1/executions/e/resume", json!({"gate": "g", "payload": 1})).ok();
    until("it is held", || a.get("/v1/executions/e").text.contains("__loom_paused__"));
    assert_eq!(mock.count("held"), 0);
    b.loom(&["unpause"]).exits(0);
    let rest = Vec::from_iter(stream);
    assert!(rest.iter().any(|it| it.data["delta"] == "live"), "{rest:?}");
    assert!(rest.iter().any(|it| it.data["eventType"] == "EXECUTION_COMPLETED"));

    let secret =
        json!({"flow": "script", "id": "s", "subject": "ada", "input": [echo("MARKER"), call(gate("g"))]});
    a.post("/v1/executions?wait=3m&until=parked", secret).ok();
    assert_has(b.get("/v1/executions/s").text, "MARKER");
    assert!(!crate::support::postgres::dump(&url).contains("MARKER"));
    until("it is erased", || {
        b.post("/v1/subjects/erase", json!({"subject": "ada", "cancel": true})).ok()["erased"] == true
    });
    assert!(!a.get("/v1/executions/s").ok().to_string().contains("MARKER"));

    a.loom(&["undeploy", "--schedule", "tick"]).exits(0);
    until("each tick has run once", || {
        let sql = "SELECT count(*) FILTER (WHERE status = 'completed'), count(*) FROM loom.executions WHERE id LIKE 'tick@%'";
        psql(&url, sql) == format!("{0}|{0}", mock.count("tick"))
    });
}
