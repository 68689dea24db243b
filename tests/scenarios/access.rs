//! Tokens, their scopes, and tenants.

mod every_route;

use loom_engine::{
    Config,
    commands::{self, Placement, StartRequest},
};
use loom_journal::{Json, Status};
use serde_json::{Value, json};

use crate::support::{assert_has, mock::Answer, ops::*, project::Project, sim::*};

const ACTIONS: [&str; 7] = ["start", "read", "watch", "answer", "send", "cancel", "resolve"];

fn with_tenants() -> Project {
    let project = Project::new();
    project.edit("[flows.echo]", "[tenants.a]\n[tenants.b]\n[flows.echo]");
    project
}

#[test]
fn lists_and_bulk_commands_leave_out_other_tenants_and_flows() {
    let project = with_tenants();
    let server = project.serve(&[]);
    let token_for = |tenant| server.token(tenant, json!({"actions": ACTIONS, "tenant": tenant}));
    let owner = token_for("a");
    let stranger = token_for("b");
    let other_flow = server.token("flow", json!({"actions": ACTIONS, "flows": ["relay"]}));
    owner.run("e", json!([call(gate("g"))]));
    for client in [&stranger, &other_flow] {
        for list in
            ["/v1/executions", "/v1/executions?waitingOn=g", "/v1/executions?cursor=9999999999999:a~~e"]
        {
            assert_eq!(client.get(list).ok()["executions"], json!([]));
        }
        assert_eq!(client.get("/v1/stats").ok()["flows"], json!([]));
        assert_eq!(
            client.post("/v1/bulk/cancel", json!({"filter": {"status": "suspended"}})).ok()["results"],
            json!([])
        );
    }
    project.line("hold a~~e").exits(0);
    assert_eq!(owner.get("/v1/executions/e").ok()["hold"], Value::Null);
    owner.get("/v1/executions?held=true").refused(403, "operate");
    other_flow.post("/v1/executions", json!({"flow": "script"})).refused(403, "only for the flows relay");
    let taken = other_flow.post("/v1/executions", json!({"flow": "relay", "id": "e", "tenant": "a"}));
    assert!(taken.status == 409 && !taken.text.contains("script"));
    let blind = server.token("blind", json!({"actions": ["cancel", "start"]}));
    blind.post("/v1/bulk/cancel", json!({"filter": {"flow": "script"}, "dryRun": true})).refused(403, "read");
    std::fs::remove_file(project.path("loom.toml")).unwrap();
    server.loom_as(&blind, &["run", "script", "--input", "7"]).exits(1).says("not_a_script");
    owner.post("/v1/executions/e/retry", json!({"package": {"modules": {}}})).refused(403, "operate");
}

#[test]
fn case_a_token_learns_only_what_its_grant_covers() {
    let project = with_tenants();
    project.edit("#FLOW", "mcp = true");
    let server = project.serve(&[]);
    let only = |action: &str| server.token(action, json!({"actions": [action]}));
    let starter = only("start");
    let waits = json!([call(with(gate("private-gate"), "view", "private-view"))]);
    let in_child = json!([open(child("c", waits.clone())), NEXT]);
    let parked = json!({"executionId": "e", "status": "suspended", "parked": true});
    assert_eq!(starter.run("e", waits.clone()), parked);
    assert_has(server.run("e", waits.clone()), "private-view");

    let start = json!({"flow": "script", "id": "parent", "input": in_child, "wait": "3m", "until": "parked"});
    let rpc = json!({"jsonrpc": "2.0", "id": 1, "method": "execution.start", "params": start});
    let call_tool = json!({"name": "script", "arguments": {"input": waits}});
    let mcp = json!({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": call_tool});
    let mcp_headers =
        [("content-type", "application/json"), ("accept", "application/json, text/event-stream")];
    for reply in [
        starter.post("/v1/executions?wait=1s", json!({"flow": "script", "id": "e", "input": waits})),
        starter.post("/rpc", rpc),
        starter.send("POST", "/mcp", &mcp_headers, mcp.to_string().as_bytes()),
    ] {
        assert_has(&reply.text, "executionId");
        assert!(!reply.text.contains("private") && !reply.text.contains("waiting"), "{}", reply.text);
    }

    // A join gives a result only to the token that started the execution.
    for _ in 0..2 {
        assert_eq!(starter.run("own", json!([echo(1)]))["output"], json!([1]));
    }
    server.run("other", json!([echo(2)]));
    let withheld = json!({"executionId": "other", "status": "completed", "joined": true, "withheld": true});
    assert_eq!(starter.run("other", json!([echo(2)])), withheld);

    let narrow = server.token("narrow", json!({"actions": ["read"], "tenant": "a"}));
    for (reply, message) in [
        (only("answer").post("/v1/executions/e/resume", json!({"gate": "x"})), "e has no open gate `x`"),
        (only("cancel").post("/v1/executions/other/cancel", json!({})), "too late: other has ended"),
        (starter.post("/v1/executions", json!({"flow": "x"})), "there is no flow `x`"),
        (narrow.get("/v1/executions?flow=x"), "there is no flow `x`"),
    ] {
        assert_eq!(serde_json::from_str::<Value>(&reply.text).unwrap()["error"]["message"], message);
    }
    starter.post("/v1/executions", json!({"flow": "echo", "id": "e"})).refused(409, "that id is taken");
    server.post("/v1/executions/e/resume", json!({"gate": "x"})).refused(404, "private-gate");
    let one_flow = server.token("one-flow", json!({"actions": ["read"], "flows": ["echo"]}));
    assert_eq!(one_flow.get("/v1/executions?subject=nobody").ok()["executions"], json!([]));

    std::fs::remove_file(project.path("loom.toml")).unwrap();
    let input = json!([echo(2)]).to_string();
    server.loom_as(&starter, &["run", "script", "--id", "other", "--input", &input]).exits(2).says("`read`");
    // The command repeats its own start request to learn the result. That does not count as a join.
    let fresh = server.loom_as(&starter, &["run", "script", "--input", &input, "--json"]).output();
    assert_eq!([&fresh["output"], &fresh["joined"]], [&json!([2]), &Value::Null]);
}

#[test]
fn tenants_may_use_the_same_ids_and_never_meet() {
    let project = with_tenants();
    let server = project.serve(&[]);
    let token_for = |tenant| server.token(tenant, json!({"actions": ACTIONS, "tenant": tenant}));
    let a = token_for("a");
    let b = token_for("b");
    let wait = |mark| {
        json!([echo(mark), open(child("c", json!([]))), NEXT, continue_as(json!([call(receive("t"))]))])
    };
    assert_eq!(a.run("7", wait(1))["executionId"], "a~~7");
    assert_eq!(b.run("7", wait(2))["executionId"], "b~~7");
    assert_eq!(server.run("7", wait(3))["executionId"], "7");
    b.post("/v1/executions", json!({"flow": "echo", "id": "a~~7"})).refused(400, "holds `~`");

    let send = |to| json!([call(step("s", "loom.send", json!({"to": to, "topic": "t", "payload": "hi"})))]);
    for client in [&b, &server.client] {
        assert_eq!(codes(&client.run("spy", send("a~~7"))["output"]), json!(["loom.undeliverable"]));
    }
    a.run("sender", send("7"));
    assert_eq!(a.result("7")["output"], json!(["hi"]));
    assert_eq!(a.get("/v1/executions/7%2Fc").ok()["parent"], "a~~7");
    assert_eq!(
        [&b, &server.client].map(|it| it.get("/v1/executions/7").ok()["status"].take()),
        ["suspended"; 2]
    );
    assert_eq!(server.loom(&["ls", "--tenant", "b", "--json"]).lines().len(), 4);
}

#[test]
fn whoever_starts_answers_resolves_retries_or_cancels_is_journaled() {
    let project = Project::new();
    let server = project.serve(&[]);
    let token = |action: &str| {
        server.token(&format!("may-{action}"), json!({"actions": [action], "flows": ["script"]}))
    };
    project.mock.answer("x", [Answer::HangUp]);
    let ops = json!([
        open(child("c", json!([call(gate("g"))]))),
        NEXT,
        call(ask("once", "x")),
        on_failure(json!([])),
        call(gate("h"))
    ]);
    token("start").run("e", ops);
    server.loom_as(&token("answer"), &["resume", "e/c", "g"]).exits(0).says("is not followed");
    let settled = || server.get("/v1/executions/e/result?wait=3m&until=parked").ok();
    let fixer = token("resolve");
    settled();
    fixer.post("/v1/executions/e/resolve", json!({"step": "x", "verdict": {"fail": "no"}})).ok();
    assert_eq!(settled()["status"], "failed");
    fixer.post("/v1/executions/e/retry", json!({})).ok();
    settled();
    token("cancel").post("/v1/executions/e/cancel", json!({})).ok();
    server.result("e");

    let signed = |id| {
        let events = project.events(id).into_iter().filter(|event| event["metadata"]["by"].is_string());
        events.map(|it| json!([it["eventType"], it["metadata"]["by"]])).collect::<Value>()
    };
    assert_eq!(signed("e/c"), json!([["EXECUTION_RESUMED", "may-answer"]]));
    assert_eq!(
        signed("e"),
        json!([
            ["EFFECT_RESOLVED", "may-resolve"],
            ["EXECUTION_RETRIED", "may-resolve"],
            ["CANCEL_REQUESTED", "may-cancel"]
        ])
    );
    assert_eq!(["e", "e/c"].map(|id| project.show(id)["owner"].take()), ["may-start"; 2]);
    project.run("here", &json!([])).exits(0);
    assert_has(&project.show("here")["owner"], "local:");
}

#[test]
fn a_revoked_token_stops_working_and_its_streams_end() {
    let project = with_tenants();
    let server = project.serve(&[]);
    server.run("e", json!([call(gate("g"))]));
    let made =
        project.loom(&["token", "create", "ci_bot", "--allow", "read,start", "--flow", "script"]).exits(0);
    let reader = server.with_token(made.out.trim());
    let stream = reader.stream("/v1/executions/e/stream", &[]);
    project.loom(&["token", "create", "ci_bot", "--allow", "read"]).exits(2).says("revoke it");
    assert!(!project.loom(&["token", "ls", "--json"]).exits(0).out.contains(&reader.token));
    project.loom(&["token", "revoke", "ci_bot"]).exits(0);
    reader.get("/v1/executions").refused(401, "revoked");
    assert_eq!(stream.count(), 3);
    project.loom(&["token", "revoke", "ci_bot"]).exits(2);
    project
        .loom(&["token", "create", "x", "--allow", "operate", "--tenant", "a"])
        .exits(2)
        .says("cannot be narrowed");
    project
        .loom(&["token", "create", "x", "--allow", "read", "--tenant", "c"])
        .exits(2)
        .says("no [tenants.c]");
    project.loom(&["token", "create", "local:root", "--allow", "read"]).exits(2).says("a token's name");
}

#[test]
fn a_busy_tenant_leaves_room_for_another() {
    for (tool, launch) in
        [("", Placement::Here), ("", Placement::Queued), ("rate = \"1/s\"", Placement::Here)]
    {
        simulate(async {
            let mut sim = Sim::new(Config { flow_slots: 8, tool_slots: 4, ..config() }, None).await;
            sim.deploy(tool, "[tenants.busy]\n[tenants.quiet]").await;
            let start = async |sim: &Sim, tenant: &str, id: usize, ms: u64| {
                let input = Json::of(&json!([call(step("s", "tool", json!({"name": tenant, "ms": ms})))]));
                let request = StartRequest {
                    tenant: Some(tenant.into()),
                    ..StartRequest::new("script", input, Some(&id.to_string()))
                };
                commands::start(&sim.engine, &request, None, launch).await.unwrap();
            };
            for id in 0..50 {
                start(&sim, "busy", id, if tool.is_empty() { 60_000 } else { 1 }).await;
            }
            sim.run_until(100).await;
            start(&sim, "quiet", 0, 1).await;
            sim.run_until(2500).await;
            assert_eq!(sim.state("quiet~~0").await.status, Status::Completed, "{tool} {launch:?}");
            sim.run_until(3_600_000).await;
            assert_eq!(sim.requests().len(), 51);
        });
    }
}
