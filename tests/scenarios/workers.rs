//! The protocol of workers: claims, heartbeats, results, cancellation, limits and tokens.

use serde_json::{Value, json};

use crate::support::{
    assert_has,
    ops::*,
    project::Project,
    server::{Client, Reply},
    until,
};

/// A project whose tool `job` has these further keys.
fn project(keys: &str) -> Project {
    let project = Project::new();
    project.add_tool("job", &format!("worker = \"q\"\n{keys}"));
    project
}

fn job(input: impl Into<Value>) -> Value {
    step("job", "job", input)
}

fn claim(client: &Client) -> Value {
    client.post("/v1/tasks/claim", json!({"queue": "q", "wait": "3m"})).ok()
}

fn claim_now(client: &Client) -> Vec<Value> {
    let claimed = client.post("/v1/tasks/claim-many", json!({"queue": "q", "limit": 100, "wait": "0s"})).ok();
    claimed["tasks"].as_array().unwrap().clone()
}

fn tell(client: &Client, route: &str, task: &Value, mut body: Value) -> Reply {
    body["attempt"] = task["attempt"].clone();
    client.post(&format!("/v1/tasks/{route}"), body)
}

#[test]
fn a_claim_survives_a_crash_and_only_its_holder_completes_it() {
    let project = project("concurrency = 1");
    project.add_tool("other", "worker = \"r\"");
    assert_has(project.line("check").exits(0).out, "outside the sandbox");
    let server = project.serve(&[]);
    let worker = server.token("worker", json!({"actions": ["work"], "queues": ["q"]}));
    let stranger = server.token("stranger", json!({"actions": ["work"], "queues": ["r"]}));
    server
        .post("/v1/tokens", json!({"name": "wide", "grant": {"actions": ["work"]}}))
        .refused(400, "needs `queues`");
    server.start("script", "e", json!([call(job(9_007_199_254_740_993_u64))]));
    server.await_reason("e", "worker");
    server.start("script", "behind", json!([call(job(2))]));
    stranger.post("/v1/tasks/claim", json!({"queue": "q"})).refused(403, "only for the queues r");
    worker.get("/v1/executions/e").refused(403, "lacks the action `read`");
    server.post("/v1/tasks/claim", json!({"queue": "qq"})).refused(404, "no tool has `worker");
    let request = json!({"queue": "q", "claimId": "c"});
    let task = worker.post("/v1/tasks/claim", request.clone()).ok();
    assert_eq!((&task["tool"], &task["input"]), (&json!("job"), &json!(9_007_199_254_740_993_u64)));
    server.process.kill();

    let server = project.serve(&[]);
    let worker = server.with_token(&worker.token);
    assert_eq!(worker.post("/v1/tasks/claim", request).ok(), task);
    // The claim still holds the tool's only place.
    server.await_reason("behind", "queued");
    assert_eq!(claim_now(&worker), [""; 0]);
    tell(&server.with_token(&stranger.token), "complete", &task, json!({}))
        .refused(403, "only for the queues r");
    let forged = json!({"attempt": format!("{}0", task["attempt"].as_str().unwrap().split_at(20).0)});
    tell(&worker, "complete", &forged, json!({})).refused(409, "that attempt is over");
    tell(&worker, "complete", &json!({"attempt": "?"}), json!({})).refused(400, "must be the handle");
    tell(&worker, "complete", &task, json!({"output": "done"})).ok();
    assert_eq!(server.result("e")["output"], json!(["done"]));
    tell(&worker, "complete", &task, json!({"output": "again"})).refused(409, "that attempt is over");
    tell(&worker, "complete", &claim(&worker), json!({})).ok();
    server.result("behind");
    assert_eq!(project.sql("SELECT count(*) FROM tasks"), "0");
}

#[test]
fn a_missed_heartbeat_is_an_unknown_result() {
    let project = project("heartbeat = \"300ms\"");
    project.add_tool("safe-job", "worker = \"q\"\nheartbeat = \"1s\"\nidempotent = true");
    let server = project.serve(&[]);
    server.start("script", "e", json!([call(job(1))]));
    let task = claim(&server);
    server.await_reason("e", "in-doubt");
    assert_has(server.get("/v1/executions/e").text, "missed its heartbeat of 300ms");
    tell(&server, "complete", &task, json!({})).refused(409, "that attempt is over");
    assert_eq!(claim_now(&server), [""; 0]);

    server.start("script", "safe", json!([call(step("s", "safe-job", 1))]));
    // A slow machine may lose an attempt before its first heartbeat.
    let mut first = claim(&server);
    while tell(&server, "heartbeat", &first, json!({"progress": {"frame": 40}})).status != 200 {
        first = claim(&server);
    }
    let second = claim(&server);
    assert_eq!(second["progress"], json!({"frame": 40}));
    assert_eq!(second["idempotencyKey"], first["idempotencyKey"]);
    assert!(second["number"].as_u64() > first["number"].as_u64());
    tell(&server, "heartbeat", &first, json!({})).refused(409, "that attempt is over");
}

#[test]
fn failures_guards_and_budgets_apply_as_to_any_tool() {
    let project = project("output-schema = { type = \"string\" }\ndeny-input = [\"forbidden\"]");
    project.edit("#FLOW", "budget = { tokens = 10 }");
    let server = project.serve(&[]);
    let fail = |error: Value| drop(tell(&server, "complete", &claim(&server), json!({"error": error})).ok());
    server.start("script", "e", json!([call(job("forbidden")), call(job(1)), call(job(2)), call(job(3))]));
    fail(json!({"code": "busy", "message": "later", "kind": "transient"}));
    fail(json!({"code": "declined", "message": "no", "kind": "permanent"}));
    tell(&server, "complete", &claim(&server), json!({"output": "ok", "usage": {"tokens": 11}})).ok();
    assert_eq!(codes(&server.result("e")["output"]), json!(["loom.blocked", "declined", "ok", "loom.quota"]));

    server.start("script", "unsaid", json!([call(job(1))]));
    fail(json!({"message": "an exception"}));
    server.await_reason("unsaid", "in-doubt");
    server.start("script", "misfit", json!([call(job(1))]));
    tell(&server, "complete", &claim(&server), json!({"output": 7})).ok();
    server.await_reason("misfit", "in-doubt");
}

#[test]
fn a_cancellation_withdraws_a_waiting_task_and_reaches_a_running_one() {
    let project = project("interruptible = true");
    let server = project.serve(&[]);
    server.start("script", "running", json!([call(job(1))]));
    let task = claim(&server);
    server.start("script", "waiting", json!([call(job(2))]));
    server.await_reason("waiting", "worker");
    assert_eq!(tell(&server, "heartbeat", &task, json!({"keepFor": "7d"})).ok()["cancelled"], false);
    for id in ["waiting", "running"] {
        server.post(&format!("/v1/executions/{id}/cancel"), json!({})).ok();
    }
    assert_eq!(server.result("waiting")["status"], "cancelled");
    assert_eq!(claim_now(&server), [""; 0]);
    until("the worker is told", || tell(&server, "heartbeat", &task, json!({})).ok()["cancelled"] == true);
    assert_eq!(project.show("running")["status"], "suspended");
    tell(&server, "complete", &task, json!({"error": {"message": "aborted"}})).ok();
    assert_eq!(server.result("running")["status"], "cancelled");
}

#[test]
fn a_rate_counts_from_the_claim_and_a_pause_stops_claims() {
    let project = project("rate = \"2/1h\"");
    let server = project.serve(&[]);
    server.start("script", "e", json!([open(job(1)), open(job(2)), open(job(3)), call(gate("g"))]));
    until("two tasks are offered", || project.sql("SELECT count(*) FROM tasks") == "2");
    // So a backlog that builds up while no worker runs cannot burst past the rate.
    assert_eq!(project.sql("SELECT count(*) FROM begins"), "0");
    server.loom(&["pause", "--tool", "job"]).exits(0);
    assert_eq!(claim_now(&server), [""; 0]);
    server.loom(&["unpause"]).exits(0);
    let tasks = claim_now(&server);
    let results = Vec::from_iter(tasks.iter().map(|task| json!({"attempt": task["attempt"]})));
    assert_eq!(
        server.post("/v1/tasks/complete-many", json!({"results": results})).ok(),
        json!({"results": [{}, {}]})
    );
    assert_eq!(project.sql("SELECT count(*) FROM begins"), "2");
    until("both have ended", || project.events_of("e", "STEP_COMPLETED").len() == 2);
    assert_eq!(claim_now(&server), [""; 0]);
}

#[test]
fn a_subjects_task_is_sealed_and_erased() {
    let project = project("");
    let server = project.serve(&[]);
    let start = json!({"flow": "script", "id": "e", "subject": "ann", "input": [call(job("needle-input"))]});
    server.post("/v1/executions", start).ok();
    let task = claim(&server);
    assert_eq!(task["input"], "needle-input");
    tell(&server, "heartbeat", &task, json!({"progress": "needle-progress"})).ok();
    project.assert_nowhere("needle-", &[]);
    server.loom(&["subject", "erase", "ann", "--force"]).exits(0);
    assert_eq!(project.sql("SELECT count(*) FROM tasks"), "0");
    tell(&server, "complete", &task, json!({})).refused(409, "that attempt is over");
}

#[test]
fn a_workers_entry_takes_no_key_that_the_host_cannot_enforce() {
    project("egress = [\"localhost\"]").line("check").exits(2).says("outside the sandbox");
}

#[test]
fn a_queue_that_nobody_serves_is_reported() {
    let project = project("");
    let server = project.serve(&[]);
    server.start("script", "e", json!([call(job(1))]));
    server.await_reason("e", "worker");
    assert_has(server.loom(&["queues"]).exits(0).out, "worker q");
    assert_has(server.get("/metrics").text, r#"loom_queue_depth{kind="worker",project="",name="q"} 1"#);
    let findings = || server.get("/v1/doctor").ok()["findings"].to_string();
    until("the doctor notices", || findings().contains("no worker is serving the queue `q`"));
    // The task stays in its queue, although no tool names that queue any more.
    project.edit("worker = \"q\"", "worker = \"r\"");
    server.loom(&["deploy"]).exits(0);
    assert_has(findings(), "the queue `q`");
    let task = claim(&server);
    assert_eq!(findings(), "[]");
    assert_eq!(server.get("/v1/queues").ok()["workers"][0], json!({"name": "q", "depth": 0, "running": 1}));
    tell(&server, "complete", &task, json!({})).ok();
    assert_eq!(server.result("e")["status"], "completed");
}
