//! Requests, entities, topics, events and attributes in the Rust and C SDKs.
//!
//! Each scenario starts one server and runs several cases on it. The server rebuilds a flow at every syscall,
//! except in one run of the entity's cases, so each case also checks that its flow replays.

use std::{fs, sync::OnceLock, thread};

use serde_json::{Value, json};

use crate::support::{
    assert_has, built,
    project::Project,
    repository,
    server::{Client, Reply, Server},
    until,
};

const RUST: &str = "rust.wasm";
const C: &str = "c.wasm";

/// `MODULE` is the component under test. The entities and most tools always come from the Rust component.
const MANIFEST: &str = r#"
[flows]
fund = { module = "MODULE", tools = ["double"] }
desk = { module = "MODULE", tools = ["double", "undo"] }
hopeless = { module = "MODULE" }
nameless = { module = "MODULE" }
ballot = { module = "MODULE" }
donor = { module = "MODULE", tools = ["loom.call", "loom.publish"] }
count = { module = "MODULE", tools = ["loom.call"] }
lingering = { module = "MODULE", tools = ["linger"] }
big = { module = "rust.wasm", tools = ["echo"], on = ["fund.grew"] }
dominoes = { module = "rust.wasm" }
closing = { module = "rust.wasm", tools = ["double"] }
counter = { module = "rust.wasm", tools = ["double"] }
fragile_list = { module = "rust.wasm", tools = ["loom.call"] }

[tools]
double = { module = "rust.wasm" }
echo = { module = "rust.wasm" }
undo = { module = "rust.wasm" }

[tools.linger]
module = "MODULE"
interruptible = true
dirs = [{ host = "out", guest = "/out", writable = true }]

[limits]
payload = "64KiB"
"#;

fn c_component() -> &'static [u8] {
    static COMPONENT: OnceLock<Vec<u8>> = OnceLock::new();
    COMPONENT.get_or_init(|| {
        let project = Project::bare();
        fs::copy(repository().join("tests/guests/sdk-c/requests.c"), project.path("requests.c")).unwrap();
        let build = project.loom(&["build", "requests.c", "--json"]).output();
        fs::read(project.path(build["output"].as_str().unwrap())).unwrap()
    })
}

fn project(module: &str) -> Project {
    let project = Project::bare();
    fs::copy(built("tests/guests/sdk/build/sdk_probe.wasm"), project.path(RUST)).unwrap();
    project.write("loom.toml", MANIFEST.replace("MODULE", module));
    // A writable folder makes `linger` a tool with effects.
    fs::create_dir(project.path("out")).unwrap();
    if module == C {
        project.write(C, c_component());
        project.edit("[flows]\n", "[flows]\ninterrupted = { module = \"c.wasm\" }\n");
    }
    project
}

/// Starts a flow, and waits until it has ended or parked.
#[track_caller]
fn start(client: &Client, flow: &str, id: &str, input: Value) -> Value {
    client.post("/v1/executions?wait=3m&until=parked", json!({"flow": flow, "id": id, "input": input})).ok()
}

fn request(client: &Client, id: &str, name: &str, payload: Value) -> Reply {
    client.post(
        &format!("/v1/executions/{id}/requests"),
        json!({"name": name, "payload": payload, "wait": "3m"}),
    )
}

fn entity(client: &Client, path: &str, payload: Value) -> Reply {
    client.post(&format!("/v1/entities/{path}"), json!({"payload": payload, "wait": "3m"}))
}

#[track_caller]
fn output(reply: Reply) -> Value {
    let mut reply = reply.ok();
    assert_eq!(reply["status"], "completed", "{reply}");
    reply["output"].take()
}

#[track_caller]
fn error_code(reply: Reply) -> Value {
    let mut reply = reply.ok();
    assert_eq!(reply["status"], "failed", "{reply}");
    reply["error"]["code"].take()
}

fn count_events(server: &Server, id: &str, event_type: &str) -> usize {
    let events = server.loom(&["logs", id, "--json"]).lines();
    events.iter().filter(|event| event["eventType"] == event_type).count()
}

/// Makes a request on another thread, and returns once its handler has opened a gate in the execution `id`.
fn until_gate(
    server: &Server,
    id: &str,
    send: impl FnOnce(&Client) -> Reply + Send + 'static,
) -> thread::JoinHandle<Reply> {
    let before = count_events(server, id, "GATE_OPENED");
    let client = server.client.clone();
    let caller = thread::spawn(move || send(&client));
    until("the handler opens a gate", || count_events(server, id, "GATE_OPENED") > before);
    caller
}

/// Makes a request whose handler replies with the answer to `gate`.
fn ask(server: &Server, id: &'static str, gate: &'static str) -> thread::JoinHandle<Reply> {
    until_gate(server, id, move |client| request(client, id, "ask", json!(gate)))
}

fn answer(server: &Server, id: &str, gate: &str, payload: Value) {
    server.post(&format!("/v1/executions/{id}/resume"), json!({"gate": gate, "payload": payload})).ok();
}

fn send(server: &Server, id: &str, topic: &str, payload: Value) -> Reply {
    server.post(&format!("/v1/executions/{id}/messages"), json!({"topic": topic, "payload": payload}))
}

fn cancel(server: &Server, id: &str) {
    server.post(&format!("/v1/executions/{id}/cancel"), json!({})).ok();
    assert_eq!(server.result(id)["status"], "cancelled");
}

fn handlers_reply_and_a_bad_request_fails_alone(server: &Server) {
    start(server, "fund", "fund", json!(14));
    assert_eq!(output(request(server, "fund", "deposit", json!(2))), 4);
    request(server, "fund", "deposit", json!("two")).refused(400, "deposit");
    request(server, "fund", "withdraw", json!(2)).refused(404, "no handler `withdraw`");

    start(server, "donor", "donor", json!("fund"));
    let donated = server.result("donor")["output"].take();
    assert_eq!(donated[0], 14);
    assert_eq!(server.result(donated[1][0].as_str().unwrap())["output"], 14);
    assert_eq!(server.get("/v1/executions/donor").ok()["attributes"], json!({"fund": "fund"}));
    assert_eq!(server.result("fund")["output"], 14);

    start(server, "desk", "failures", json!(7));
    assert_eq!(error_code(request(server, "failures", "refuse", json!(null))), "refused");
    assert_eq!(output(request(server, "failures", "generation", json!(null))), 7);
    output(request(server, "failures", "end", json!("continue")));
    assert_eq!(output(request(server, "failures", "generation", json!(null))), 8);

    start(server, "nameless", "nameless", json!(null));
    assert_has(&server.result("nameless")["error"], "the handler's name");
    start(server, "count", "count", json!("k"));
    assert_eq!(server.result("count")["output"], 6);
}

fn declarations_reach_the_host(server: &Server) {
    let interfaces = server.get("/v1/interfaces").ok();
    let flow =
        |name: &str| interfaces["flows"].as_array().unwrap().iter().find(|it| it["name"] == name).unwrap();
    assert_eq!(flow("fund")["requests"]["deposit"]["inputSchema"]["type"], "integer");
    assert_eq!(flow("fund")["requests"]["deposit"]["outputSchema"]["type"], "integer");
    assert_eq!(flow("counter")["requests"]["add"]["inputSchema"]["type"], "integer");
    assert_eq!(flow("counter")["queries"]["total"]["outputSchema"]["type"], "integer");

    start(server, "ballot", "ballot", json!(null));
    send(server, "ballot", "votes", json!("yes")).refused(400, "votes");
    send(server, "ballot", "votes", json!(3)).ok();
    assert_eq!(server.result("ballot")["output"], 3);
}

fn a_cancellation_reaches_handlers_conditions_and_tools(server: &Server) {
    start(server, "desk", "cancelled", json!(7));
    let asked = ask(server, "cancelled", "never");
    cancel(server, "cancelled");
    assert_eq!(error_code(asked.join().unwrap()), "loom.cancelled");
    assert_eq!(server.project.domain_events("cancelled"), ["probe.undone 7"]);

    start(server, "desk", "idle", json!(8));
    cancel(server, "idle");
    assert_eq!(server.project.domain_events("idle"), ["probe.undone 8"]);

    start(server, "hopeless", "hopeless", json!(null));
    server.project.await_event("hopeless", "probe.early");
    cancel(server, "hopeless");
    let expected = [r#"probe.early "loom.timeout""#, r#"probe.late "loom.cancelled""#];
    assert_eq!(server.project.domain_events("hopeless"), expected);

    server.post("/v1/executions", json!({"flow": "lingering", "id": "lingering"})).ok();
    // The tool reports progress only after it has checked for a cancellation, which earns it time to clean
    // up.
    let mut messages = server.stream("/v1/executions/lingering/stream", &[]);
    assert!(messages.any(|message| message.kind == "progress"));
    cancel(server, "lingering");
    assert_eq!(server.project.domain_events("lingering"), ["probe.noticed true"]);
}

fn run_shared_cases(server: &Server) {
    handlers_reply_and_a_bad_request_fails_alone(server);
    declarations_reach_the_host(server);
    a_cancellation_reaches_handlers_conditions_and_tools(server);
}

#[test]
fn rust_flows_handle_requests() {
    let project = project(RUST);
    let server = &project.serve(&["--evict-always"]);
    run_shared_cases(server);

    // Handlers overlap, and a flow that continues waits for them. A later request goes to the successor.
    start(server, "desk", "busy", json!(0));
    let first = ask(server, "busy", "first");
    let second = ask(server, "busy", "second");
    let misused = until_gate(server, "busy", |client| request(client, "busy", "misuse", json!("third")));
    assert_eq!(output(request(server, "busy", "work", json!(2))), 4);
    answer(server, "busy", "third", json!("c"));
    assert_eq!(error_code(misused.join().unwrap()), "loom.invalid");
    assert_eq!(error_code(request(server, "busy", "work", json!(2.0))), "invalid_input");
    output(request(server, "busy", "end", json!("continue")));
    let client = server.client.clone();
    let late = thread::spawn(move || request(&client, "busy", "generation", json!(null)));
    answer(server, "busy", "second", json!("b"));
    assert_eq!(output(second.join().unwrap()), "b");
    answer(server, "busy", "first", json!("a"));
    assert_eq!(output(first.join().unwrap()), "a");
    assert_eq!(output(late.join().unwrap()), 1);

    // A flow that fails waits too, but not for a condition that nothing can meet any more.
    start(server, "desk", "failing", json!(0));
    let asked = ask(server, "failing", "last");
    let stuck = json!({"name": "stuck", "requestId": "stuck", "wait": "100ms"});
    let ask_stuck = || server.post("/v1/executions/failing/requests", stuck.clone());
    until("the handler starts", || ask_stuck().ok()["status"] == "running");
    output(request(server, "failing", "end", json!("fail")));
    answer(server, "failing", "last", json!("z"));
    assert_eq!(output(asked.join().unwrap()), "z");
    assert_eq!(server.result("failing")["error"]["code"], "gave_up");
    assert_eq!(error_code(ask_stuck()), "deadlock");

    // A cancellation ends the wait for handlers, and no successor starts.
    start(server, "desk", "ending", json!(0));
    let asked = ask(server, "ending", "never");
    output(request(server, "ending", "end", json!("continue")));
    cancel(server, "ending");
    assert_eq!(error_code(asked.join().unwrap()), "loom.cancelled");

    // After `finish_requests`, no handler starts, and the output includes what the running ones changed.
    start(server, "closing", "closing", json!(null));
    assert_eq!(error_code(request(server, "closing", "finish", json!(null))), "loom.invalid");
    let asked = ask(server, "closing", "last");
    let ask_stuck = || server.post("/v1/executions/closing/requests", stuck.clone());
    until("the handler starts", || ask_stuck().ok()["status"] == "running");
    output(request(server, "closing", "end", json!(null)));
    let too_late = server.post("/v1/executions/closing/requests", json!({"name": "end", "wait": "100ms"}));
    assert_eq!(too_late.ok()["status"], "expired");
    answer(server, "closing", "last", json!("z"));
    output(asked.join().unwrap());
    assert_eq!(server.result("closing")["output"], 2);

    start(server, "dominoes", "dominoes", json!(null));
    assert_eq!(server.result("dominoes")["output"], 4);

    // The schema allows 5.0 as an integer, but serde does not.
    start(server, "ballot", "spoilt", json!(null));
    send(server, "spoilt", "votes", json!(5.0)).ok();
    send(server, "spoilt", "votes", json!(6)).ok();
    assert_eq!(server.result("spoilt")["output"], 6);
    assert_eq!(project.events_of("spoilt", "message.refused")[0]["payload"]["topic"], "votes");

    for id in ["fund", "donor", "busy", "failing", "cancelled", "ending", "closing", "hopeless", "spoilt"] {
        server.loom(&["replay", id]).exits(0);
    }
}

#[test]
fn c_flows_handle_requests() {
    let project = project(C);
    let server = &project.serve(&["--evict-always"]);
    run_shared_cases(server);
    assert_eq!(project.domain_events("count"), [r#"probe.spliced "loom.invalid""#]);

    // The flow ends only once its handler has returned.
    start(server, "desk", "busy", json!(0));
    assert_eq!(error_code(request(server, "busy", "stuck", json!(null))), "deadlock");
    assert_eq!(error_code(request(server, "busy", "garble", json!(null))), "loom.invalid");
    let asked = ask(server, "busy", "first");
    let client = server.client.clone();
    let ended = thread::spawn(move || request(&client, "busy", "end", json!("continue")));
    answer(server, "busy", "first", json!("a"));
    assert_eq!(output(asked.join().unwrap()), "a");
    output(ended.join().unwrap());
    assert_eq!(output(request(server, "busy", "generation", json!(null))), 1);

    // The flow's race is decided while a handler waits. The message that loses the race is not consumed.
    start(server, "interrupted", "raced", json!(null));
    let asked = ask(server, "raced", "inner");
    answer(server, "raced", "first", json!("won"));
    send(server, "raced", "note", json!("kept")).ok();
    answer(server, "raced", "inner", json!("a"));
    assert_eq!(output(asked.join().unwrap()), "a");
    assert_eq!(server.result("raced")["output"], json!(["won", "kept"]));

    // Only the handler is waiting when the cancellation comes, but the flow's next operation still fails.
    start(server, "interrupted", "missed", json!(null));
    let asked = ask(server, "missed", "inner");
    answer(server, "missed", "first", json!("won"));
    project.await_event("missed", "EXECUTION_RESUMED");
    cancel(server, "missed");
    assert_eq!(error_code(asked.join().unwrap()), "loom.cancelled");
    assert_eq!(count_events(server, "missed", "MESSAGE_AWAITED"), 1);

    for id in ["fund", "donor", "busy", "cancelled", "hopeless", "raced", "missed"] {
        server.loom(&["replay", id]).exits(0);
    }
}

#[test]
fn a_rust_entity_keeps_only_the_changes_of_handlers_that_succeed() {
    let project = project(RUST);
    // Without eviction, a change that was wrongly kept in memory would show.
    for (key, options) in [("resident", &[][..]), ("evicted", &["--evict-always"])] {
        let server = &project.serve(options);
        let id = format!("fragile_list:{key}");
        let call = |name: &str, payload| entity(server, &format!("fragile_list/{key}/{name}"), payload);
        let push = |item: &str| call("push", json!(item));
        let assert_items = |items: Value| {
            assert_eq!(output(call("read", json!(null))), json!([key, items]));
            assert_eq!(output(call("readInTurn", json!(null)))["items"], items);
        };
        let push_and_wait = || {
            let path = format!("fragile_list/{key}/push");
            until_gate(server, &id, move |client| entity(client, &path, json!("wait")))
        };

        assert_items(json!([]));
        assert_eq!(output(push("a")), 1);
        assert_eq!(output(push("leak")), 1);
        assert_eq!(count_events(server, &id, "HANDLE_ABANDONED"), 1);
        let waiting = push_and_wait();
        assert_eq!(output(call("read", json!(null))), json!([key, ["a", "leak"]]));
        answer(server, &id, "go", json!(null));
        assert_eq!(output(waiting.join().unwrap()), 1);

        let waiting = push_and_wait();
        cancel(server, &id);
        assert_eq!(error_code(waiting.join().unwrap()), "loom.cancelled");
        for (item, code) in [
            ("fail", "refused"),
            ("huge", "loom.limit"),
            ("unreadable", "invalid_state"),
            ("misuse", "loom.invalid"),
            ("stuck", "deadlock"),
            ("pending", "deadlock"),
            ("cycle", "loom.cycle"),
            ("panic", "loom.trap"),
        ] {
            assert_eq!(error_code(push(item)), code, "{item}");
            assert_items(json!(["a", "leak", "wait"]));
        }
        call("push", json!(7)).refused(400, "push");
        assert_eq!(output(push("b")), 1);
        assert_items(json!(["a", "leak", "wait", "b"]));
        server.loom(&["replay", &id]).exits(0);
    }
}
