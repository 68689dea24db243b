//! Entities: one request at a time, queries, renewal, pruning, cycles and the protection of their state.

use serde_json::json;

use crate::support::{assert_has, project::Project, until};

#[test]
fn concurrent_requests_each_count_once_through_renewals_and_a_crash() {
    let project = Project::services();
    let server = project.serve(&[]);
    let add = |client: &crate::support::server::Client, no: u32| {
        client.entity("counter/a%2Fb/add", json!({"payload": 1, "requestId": format!("r{no}"), "wait": "3m"}))
    };
    let client = server.client.clone();
    let mut replies = std::thread::scope(|scope| {
        let callers = Vec::from_iter((0..4).map(|caller| {
            let client = &client;
            scope.spawn(move || {
                Vec::from_iter((0..60).map(|no| add(client, caller * 60 + no).ok()["output"].as_u64()))
            })
        }));
        Vec::from_iter(callers.into_iter().flat_map(|caller| caller.join().unwrap()))
    });
    server.process.kill();

    let server = project.serve(&[]);
    for no in [0, 77, 239] {
        assert_eq!(add(&server, no).ok()["output"].as_u64(), replies[no as usize]);
    }
    replies.sort();
    assert!(replies.into_iter().flatten().eq(1..=240));
    assert_eq!(server.entity_output("counter/a%2Fb/add", json!(1)), 241);
    let ids = server.ids(&[]);
    assert!(ids.split(' ').count() >= 3, "{ids}");
    for id in ids.split(' ') {
        assert!(project.events(id).len() < 410);
        project.loom(&["replay", id]).exits(0);
        project.loom(&["audit", "verify", id]).exits(0);
    }
}

#[test]
fn a_query_reads_committed_state_and_waits_for_nothing() {
    let project = Project::services();
    let server = project.serve(&[]);
    assert_eq!(server.entity_output("counter/k/get", json!(null)), 0);
    server.entity("counter/k/add", json!({"payload": "one"})).refused(400, "does not fit its schema");
    server.entity("counter/k/ad", json!({})).refused(404, "did you mean `add`");
    server.entity("desk/k/count", json!({})).refused(400, "not an entity");
    server.post("/v1/executions", json!({"flow": "counter"})).refused(400, "its first request starts it");
    server.post("/v1/executions", json!({"flow": "bill", "id": "counter:k"})).refused(400, "reserved");
    assert_eq!(server.ids(&[]), "");

    server.entity_output("counter/k/add", json!(1));
    let slow = json!({"requestId": "s", "wait": "200ms"});
    until("it has begun", || server.entity("counter/k/slow", slow.clone()).ok()["status"] == "running");
    server.await_reason("counter:k", "gate");
    assert_eq!(server.entity_output("counter/k/get", json!(null)), 1);
    assert_eq!(
        server.entity("counter/k/add", json!({"payload": 5, "wait": "200ms"})).ok()["status"],
        "expired"
    );

    // A cancellation stops the handler, and the entity goes on from its state.
    server.post("/v1/executions/counter:k/cancel", json!({})).ok();
    assert_eq!(server.result("counter:k")["status"], "cancelled");
    assert_eq!(server.entity("counter/k/slow", slow).ok()["error"]["code"], "loom.cancelled");
    assert_eq!(server.entity_output("counter/k/add", json!(1)), 2);

    let acme = server.token("acme", json!({"actions": ["call"], "tenant": "acme", "flows": ["counter"]}));
    assert_eq!(acme.entity_output("counter/k/add", json!(7)), 7);
    acme.entity("vault/k/peek", json!({})).refused(403, "only for the flows counter");
}

#[test]
fn an_entity_takes_up_new_code_between_requests_and_its_past_is_pruned() {
    let project = Project::services();
    project.edit("#COUNTER", "history = \"1ms\"");
    project.set_limits("payload = \"64KiB\"");
    let server = project.serve(&[]);
    let add = |id: &str| {
        server.entity("counter/k/add", json!({"payload": 1, "requestId": id})).ok()["output"].take()
    };
    for version in 1..4 {
        assert_eq!(add(&format!("r{version}")), version);
        let code = project
            .read("flows.ts")
            .replace(&format!("VERSION-{version}"), &format!("VERSION-{}", version + 1));
        project.write("flows.ts", code);
        server.loom(&["deploy"]).exits(0);
    }
    assert_eq!(server.entity_output("counter/k/version", json!(null)), "VERSION-4");
    assert_eq!(add("r4"), 4);
    until("the past is pruned", || project.sql("SELECT count(*) FROM requests") == "1");
    until("the past is pruned", || server.ids(&[]).split(' ').count() == 2);
    assert_eq!(add("r4"), 4);

    let too_large = server.entity("counter/k/grow", json!({"payload": 70_000})).ok();
    assert_eq!(too_large["error"]["code"], "loom.limit");
    assert!(server.entity("counter/k/hog", json!({})).ok()["error"].is_object());
    assert_eq!(add("r5"), 5);
    // A reader that starts at the first execution gets past the gap.
    let mut events = server.stream("/v1/executions/counter:k~0/stream", &[]);
    assert!(events.any(|event| event.data["payload"]["requestId"] == "r5"));
    project.line("cancel counter:k");
    server.result("counter:k");
    project.line("delete counter:k").exits(0);
    assert_eq!(project.sql("SELECT count(*) FROM requests"), "0");
}

#[test]
fn a_cycle_of_calls_is_refused_with_its_path() {
    let project = Project::services();
    let server = project.serve(&[]);
    assert_eq!(server.entity_output("counter/a/relay", json!(["b", "c"])), "end");
    server.entity_output("counter/a/add", json!(3));
    assert_eq!(server.entity_output("counter/b/peek", json!("a")), 3);
    let cycle = server.entity("counter/a/relay", json!({"payload": ["b", "c", "a"]})).ok();
    assert_has(&cycle["error"], "counter:c -> counter:a -> counter:b -> counter:c");
    assert_has(server.entity("counter/a/viaChild", json!({})).text, "counter:a -> counter:a");
    assert_eq!(server.entity_output("counter/a/relay", json!(["c", "b"])), "end");
    assert_eq!(project.sql("SELECT count(*) FROM calls"), "0");
}

#[test]
fn a_command_with_no_server_runs_the_entity_that_its_flow_calls() {
    let project = Project::services();
    project.line("deploy").exits(0);
    assert_eq!(project.loom(&["run", "bump", "--input", "\"k\""]).output(), 1);
    assert_eq!(project.line("call counter/k add --payload 2").output(), 3);
}

#[test]
fn masking_and_erasure_reach_an_entitys_requests_and_state() {
    let project = Project::services();
    let server = project.serve(&[]);
    let revealing = server.token("revealing", json!({"actions": ["call", "reveal"]}));
    let swap = json!({"payload": {"pin": "pin-second"}, "requestId": "second"});
    server.entity_output("vault/ann/swap", json!({"pin": "pin-first"}));
    assert_eq!(server.entity("vault/ann/swap", swap.clone()).ok()["output"], json!({"pin": "[masked]"}));
    assert_eq!(revealing.entity("vault/ann/swap", swap).ok()["output"], json!({"pin": "pin-first"}));
    assert_eq!(server.entity_output("vault/ann/peek", json!(null)), json!({"pin": "[masked]"}));
    assert_eq!(revealing.entity_output("vault/ann/peek", json!(null)), json!({"pin": "pin-second"}));
    server
        .post("/v1/executions", json!({"flow": "rotate", "id": "r", "input": "ann", "subject": "bob"}))
        .ok();
    assert_eq!(server.result("r")["output"], json!({"pin": "pin-second"}));
    let steps = server.get("/v1/executions/r").ok()["frames"].to_string();
    let shown =
        ["", "/events"].map(|part| server.get(&format!("/v1/executions/vault:ann{part}")).ok().to_string());
    project.assert_nowhere("pin-", &[&steps, &shown[0], &shown[1]]);

    server.loom(&["subject", "erase", "ann", "--cancel"]).exits(0);
    assert_eq!(project.sql("SELECT count(*) FROM requests"), "0");
    revealing.entity("vault/ann/peek", json!({})).refused(409, "erased");
}

#[test]
fn a_long_backlog_of_calls_is_served_in_full() {
    let project = Project::services();
    let server = project.serve(&[]);
    until("it has begun", || {
        server.entity("counter/k/slow", json!({"requestId": "s", "wait": "100ms"})).ok()["status"]
            == "running"
    });
    server.await_reason("counter:k", "gate");
    for no in 0..120 {
        server.start("bump", &format!("b{no}"), json!("k"));
    }
    until("all have called", || {
        server.ids(&[("reason", "call"), ("limit", "200")]).split(' ').count() == 120
    });
    server.post("/v1/executions/counter:k/resume", json!({"gate": "go"})).ok();
    until("all have replies", || server.ids(&[("reason", "call")]).is_empty());
    assert_eq!(server.entity_output("counter/k/get", json!(null)), 220);
}

#[test]
fn a_deployments_check_looks_at_an_entitys_state_and_not_at_its_log() {
    let project = Project::services();
    let server = project.serve(&[]);
    server.entity_output("counter/k/add", json!(1));
    let code = project.read("flows.ts").replace("(state.n += by)", "(state.n -= by)");
    project.write("flows.ts", &code);
    server.loom(&["deploy", "--check"]).exits(0).says("1 would survive");
    project.write(
        "flows.ts",
        code.replace("initial: { n: 0 },", r#"initial: { n: 0, m: 0 }, stateSchema: { required: ["m"] },"#),
    );
    server.loom(&["deploy", "--check"]).exits(1).says("the entity's state does not fit");
}
