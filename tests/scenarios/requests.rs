//! What the host does with requests to flows: ids, refusals, deadlines, other processes and calls between flows.

use serde_json::{Value, json};

use crate::support::{
    project::Project,
    server::{Client, Reply},
};

fn request(client: &Client, id: &str, body: Value) -> Reply {
    client.post(&format!("/v1/executions/{id}/requests"), body)
}

#[test]
fn a_repeated_id_gets_the_first_reply_across_successors_crashes_and_the_end() {
    let project = Project::services();
    let server = project.serve(&[]);
    let first = json!({"name": "count", "requestId": "r1"});
    let started =
        server.post("/v1/executions", json!({"flow": "desk", "id": "d", "input": 0, "request": first})).ok();
    assert_eq!(started["reply"], json!({"requestId": "r1", "status": "completed", "output": 1}));
    let refuse = json!({"name": "refuse", "requestId": "r2"});
    assert_eq!(request(&server, "d", refuse.clone()).ok()["error"]["code"], "no");
    request(&server, "d", json!({"name": "finish", "payload": "continue"})).ok();
    assert_eq!(request(&server, "d", json!({"name": "count"})).ok()["output"], 2);
    server.process.kill();

    let server = project.serve(&[]);
    assert_eq!(request(&server, "d", first.clone()).ok()["output"], 1);
    assert_eq!(request(&server, "d", refuse).ok()["status"], "failed");
    request(&server, "d", json!({"name": "refuse", "requestId": "r1"})).refused(409, "with another handler");
    request(&server, "d", json!({"name": "refuse", "requestId": "r2", "payload": 1}))
        .refused(409, "with another payload");
    request(&server, "d", json!({"name": "finish", "payload": "end"})).ok();
    assert_eq!(server.result("d")["output"], 2);
    assert_eq!(request(&server, "d", first).ok()["output"], 1);
    request(&server, "d", json!({"name": "count"})).refused(409, "too late: d has ended");
    for id in ["d~0", "d~1"] {
        project.loom(&["replay", id]).exits(0);
    }
}

#[test]
fn bad_input_is_refused_and_leaves_no_event() {
    let project = Project::services();
    let server = project.serve(&[]);
    server.start("desk", "d", json!(0));
    server.await_reason("d", "request");
    let events = project.events("d").len();
    request(&server, "d", json!({"name": "cont"})).refused(404, "did you mean `count`");
    request(&server, "d", json!({"name": "count", "payload": 1}))
        .refused(400, "the payload of `count` does not fit");
    request(&server, "d", json!({"name": "count", "wait": "0s"})).refused(400, "cannot be 0");
    request(&server, "nobody", json!({"name": "count"})).refused(404, "there is no execution");
    let note = |payload: Value| {
        server.post("/v1/executions/d/messages", json!({"topic": "note", "payload": payload}))
    };
    note(json!(7)).refused(400, "the message on `note` does not fit");
    // The server owns the execution, so this process must post its requests.
    project.line("call d cont").exits(2).says("did you mean `count`");
    project.line("call d count --payload 1").exits(2).says("does not fit");
    let reader = server.token("reader", json!({"actions": ["read", "send"]}));
    request(&reader, "d", json!({"name": "count"})).refused(403, "lacks the action `call`");
    assert_eq!(project.events("d").len(), events);

    let start = json!({"flow": "desk", "id": "e", "input": 0, "message": {"topic": "note", "payload": 7}});
    server.post("/v1/executions", start).refused(400, "the message on `note` does not fit");
    assert_eq!(server.ids(&[]), "d");
    assert_eq!(project.line("call d count").output(), 1);
    let start = json!({"flow": "desk", "id": "f", "input": 0, "request": {"name": "cont"}});
    server.post("/v1/executions", start).refused(404, "f has been started, but it refused its first request");
}

#[test]
fn a_request_that_has_not_begun_in_time_never_runs_and_one_that_has_can_be_asked_again() {
    let project = Project::services();
    let server = project.serve(&[]);
    let start = json!({"flow": "desk", "id": "d", "input": 0, "message": {"topic": "note", "payload": "first", "messageId": "m"}});
    for _ in 0..2 {
        server.post("/v1/executions", start.clone()).ok();
    }
    assert_eq!(request(&server, "d", json!({"name": "note"})).ok()["output"], "first");
    let waiting = json!({"name": "note", "requestId": "n", "wait": "300ms"});
    crate::support::until("it has begun", || {
        request(&server, "d", waiting.clone()).ok()["status"] == "running"
    });
    server.post("/v1/executions/d/messages", json!({"topic": "note", "payload": "second"})).ok();
    assert_eq!(request(&server, "d", json!({"name": "note", "requestId": "n"})).ok()["output"], "second");

    server.loom(&["pause", "--flow", "desk"]).exits(0);
    let late = request(&server, "d", json!({"name": "count", "wait": "300ms"})).ok();
    assert_eq!((&late["status"], &late["error"]["kind"]), (&json!("expired"), &json!("transient")));
    server.loom(&["unpause"]).exits(0);
    assert_eq!(request(&server, "d", json!({"name": "count"})).ok()["output"], 1);
}

#[test]
fn a_flow_calls_another_and_learns_of_each_way_that_can_fail() {
    let project = Project::services();
    let server = project.serve(&[]);
    server.start("desk", "d", json!(0));
    let ask = |id: &str, to: &str, name: &str| server.start("ask", id, json!({"to": to, "name": name}));
    for (id, to, name, result) in [
        ("a", "d", "count", json!(1)),
        ("b", "d", "refuse", json!("no")),
        ("c", "d", "missing", json!("loom.undeliverable")),
        ("e", "nobody", "count", json!("loom.undeliverable")),
        ("f", "acme~~d", "count", json!("loom.undeliverable")),
    ] {
        ask(id, to, name);
        assert_eq!(server.result(id)["output"], result, "{id}");
    }
    ask("g", "d", "note");
    server.await_reason("g", "call");
    server.await_reason("d", "message");
    server.post("/v1/executions/d/cancel", json!({"force": true})).ok();
    assert_eq!(server.result("g")["output"], "loom.unanswered");
}

#[test]
fn a_flow_that_stops_waiting_for_a_call_ends_and_the_request_still_runs_once() {
    let project = Project::services();
    let server = project.serve(&[]);
    server.start("desk", "d", json!(0));
    server.start("impatient", "i", json!("d"));
    server.await_reason("d", "message");
    server.await_reason("i", "message");
    server.post("/v1/executions/i/messages", json!({"topic": "enough"})).ok();
    assert_eq!(server.result("i")["status"], "completed");
    server.post("/v1/executions/d/messages", json!({"topic": "note", "payload": "late"})).ok();
    request(&server, "d", json!({"name": "finish", "payload": "end"})).ok();
    assert_eq!(server.result("d")["status"], "completed");
    assert_eq!(project.events_of("d", "HANDLER_RETURNED").len(), 2);
    project.line("replay i").exits(0);
}
