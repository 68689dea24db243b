//! The HTTP API, its streams, and the command line through it.

use std::os::unix::fs::PermissionsExt;

use serde_json::{Value, json};

use crate::support::{assert_has, ops::*, project::Project, until};

#[test]
fn a_first_start_makes_a_token_that_only_its_owner_can_read_and_no_log_holds() {
    let project = Project::bare();
    let server = project.serve(&[]);
    assert_eq!(server.with_token("").get("/healthz").status, 200);
    assert_eq!(project.path(".loom/token").metadata().unwrap().permissions().mode() & 0o777, 0o600);
    assert_eq!(server.get("/v1/whoami").ok()["grant"], json!({"actions": ["operate"]}));
    let token = server.token.clone();
    assert!(!server.process.kill().err.contains(&token));
    let stored: String = project.sql("SELECT value FROM keyed");
    assert!(!stored.contains(token.rsplit('_').next().unwrap()));

    let again = project.serve(&[]);
    assert_eq!((&again.token, again.get("/v1/tokens").ok().as_array().unwrap().len()), (&token, 1));
    project
        .loom(&["serve", "--listen", again.url.trim_start_matches("http://")])
        .exits(2)
        .says("cannot listen");
}

#[test]
fn an_execution_is_started_joined_and_awaited_with_every_digit() {
    let project = Project::new();
    let server = project.serve(&[]);
    let value = r#"{"z":123456789012345678901234567890,"\u0000":1.10}"#;
    let body = format!("\u{feff}{{\"flow\": \"echo\", \"id\": \"é ?%\",\r\n \"input\": {value}}}");
    for joined in ["", r#","joined":true"#] {
        let reply = server.send("POST", "/v1/executions?wait=3m", &[], body.as_bytes());
        assert_eq!(
            reply.text,
            format!(r#"{{"executionId":"é ?%","status":"completed","output":{value}{joined}}}"#)
        );
    }
    assert_eq!(server.loom(&["run", "echo", "--id", "é ?%", "--input", value]).exits(0).out.trim(), value);
    assert_eq!(server.loom(&["run", "echo"]).exits(0).out, "null\n");

    for (body, status, why) in [
        (json!({"flow": "echo", "id": "é ?%"}), 409, "another input"),
        (json!({"flow": "ech"}), 404, "did you mean `echo`"),
        (json!({"flow": "echo", "inptu": 1}), 400, "unknown field `inptu`"),
        (json!({"look at line 3": 1}), 400, "unknown field `look at line 3`, expected"),
        (json!({"flow": "echo", "id": "a/b"}), 400, "holds `/`"),
        (json!({"flow": "echo", "id": ".."}), 400, "no URL can hold"),
        (json!({"flow": "echo", "wait": "soon"}), 400, "is not a duration"),
        (json!([]), 400, "the body is not right"),
    ] {
        server.post("/v1/executions", body).refused(status, why);
    }
    server.get("/v1/executions?status=asleep").refused(400, "unknown variant");
    server.get("/v1/executions/nobody").refused(404, "there is no execution");
    server.get("/v1/nothing").refused(404, "openapi.json");
    let parked =
        server.post("/v1/executions?wait=1ms", json!({"flow": "script", "input": [call(gate("g"))]})).ok();
    assert!(["pending", "running", "suspended"].contains(&parked["status"].as_str().unwrap()));
}

#[test]
fn an_answer_that_follows_a_start_at_once_finds_its_gate() {
    let project = Project::new();
    let server = project.serve(&[]);
    for id in ["a", "b", "c", "d"] {
        let ops = json!([call(ask("once", id)), call(gate("g"))]);
        server.post("/v1/executions", json!({"flow": "script", "id": id, "input": ops})).ok();
        server.post(&format!("/v1/executions/{id}/resume"), json!({"gate": "g"})).ok();
        assert_eq!(server.result(id)["status"], "completed");
    }
}

#[test]
fn every_command_works_with_a_server() {
    let project = Project::new();
    let server = project.serve(&[]);
    let loom = |line: &str| server.loom(&line.split(' ').collect::<Vec<_>>());
    let ops =
        json!([open(child("c", json!([call(gate("g"))]))), NEXT, call(receive("t")), call(ask("once", "x"))]);
    project.mock.answer("x", [crate::support::mock::Answer::HangUp]);
    loom(&format!("run script --id e --input {ops}"))
        .exits(3)
        .says(&format!("loom --server {} resume e/c 'g#0'", server.url));
    loom("resume e/c g --payload 1").exits(0).says("delivered");
    loom("send e t --payload 2").exits(3).says("in doubt");
    assert_eq!(loom("resolve e x --output 3").output(), json!([[1], 2, 3]));
    assert_eq!(loom("logs e --follow --json").exits(0).lines(), project.events("e"));
    assert_eq!(loom("show e --json").output(), project.show("e"));
    assert_eq!(loom("ls --json --limit 1").exits(0).lines()[0]["executionId"], "e/c");
    loom("replay e --module v2.wasm").exits(0);
    project.write("s.json", loom("record e").exits(0).out);
    loom("test s.json").exits(0);

    let held = json!([call(gate("g"))]);
    loom("pause --flow script").exits(0);
    assert_eq!(loom(&format!("start script --id f --input {held}")).exits(0).out, "f\n");
    loom("cancel f --force").exits(1);
    loom("retry f").exits(2).says("is cancelled");
    for line in
        ["unpause", "check", "deploy", "deployed", "recover", "doctor", "stats", "token ls", "backup copy"]
    {
        loom(line).exits(0);
    }
    loom("surface e").exits(2).says("has not published");
    loom("serve").exits(2).says("works on a data folder");
    assert!(!project.path("nowhere/loom.db").exists());
    server.loom_as(&server.with_token("wrong"), &["ls"]).exits(2).says("not valid");
}

#[test]
fn a_module_is_uploaded_and_lists_come_in_pages() {
    let project = Project::bare();
    let server = project.serve(&[]);
    server.send("POST", "/v1/modules", &[], b"text").refused(400, "not a WebAssembly component");
    assert_has(server.send("POST", "/v1/modules", &[], &crate::support::script(1)).text, "\"echo\"");
    let mut ids: Vec<_> =
        (0..7).map(|n| server.run(&n.to_string(), json!([]))["executionId"].take()).collect();
    ids.reverse();
    let mut listed = Vec::new();
    let mut path = "/v1/executions?limit=3".to_owned();
    loop {
        let page = server.get(&path).ok();
        listed.extend(page["executions"].as_array().unwrap().iter().map(|it| it["executionId"].clone()));
        let Some(next) = page["next"].as_str() else { break };
        path = format!("/v1/executions?limit=3&cursor={next}");
    }
    assert_eq!(listed, ids);
}

#[test]
fn a_stream_carries_committed_events_across_a_rollover_and_resumes_where_it_stopped() {
    let project = Project::new();
    let server = project.serve(&[]);
    server.run(
        "e",
        json!([call(gate("a")), continue_as(json!([call(gate("b")), emit("line\u{2028}data: x")]))]),
    );
    let mut stream = server.stream("/v1/executions/e/stream", &[]);
    let is_on_disk = |event: &Value| {
        let id = event["executionId"].as_str().unwrap();
        assert!(project.events(if id == "e" { "e~0" } else { id }).contains(event), "{event}");
    };
    let mut seen: Vec<_> = stream.by_ref().take(3).collect();
    server.post("/v1/executions/e/resume", json!({"gate": "a"})).ok();
    seen.extend(stream.take(4).inspect(|message| is_on_disk(&message.data)));
    let last = seen.last().unwrap().id.clone();
    assert_eq!(last, "1:1");

    let resumed = server.stream("/v1/executions/e/stream", &[("last-event-id", &last)]);
    // Resume from another process, so the server can learn of the answer only through the store.
    project.loom(&["resume", "e", "b"]).exits(0);
    seen.extend(resumed);
    assert_eq!(seen.pop().unwrap().kind, "end");
    assert_eq!(
        Vec::from_iter(seen.into_iter().map(|it| it.data)),
        [project.events("e~0"), project.events("e~1")].concat()
    );
    server
        .send("GET", "/v1/executions/e/stream", &[("last-event-id", "7")], b"")
        .refused(400, "Last-Event-ID");
}

const PUBLISHER: &str = r#"import { Failure, flow, tool } from "loom";
export const talk = tool("talk", (ctx) => {
    ctx.progress(`try ${ctx.attempt.number}`);
    if (ctx.attempt.number < 2) throw Failure.transient("busy", "");
});
export const chat = flow("chat", async (ctx, round) => {
    ctx.surface().increment("turns");
    ctx.surface().append("ids", 2n ** 64n + BigInt(round));
    await ctx.gate("go", { view: round, correlationKey: `ticket-${round}` });
    if (round < 2) return ctx.continueAsNew(round + 1);
    await ctx.step(talk);
    ctx.surface("other").set("", "done");
});
export const bad = flow("bad", (ctx) => ctx.surface().merge("a", 1));"#;

#[test]
fn surfaces_and_progress_are_read_and_streamed_without_waking_the_flow() {
    let project = Project::bare();
    project.write("flow.ts", PUBLISHER);
    project.loom(&["run", "flow.ts", "--flow", "chat", "--id", "e", "--input", "1"]).exits(3);
    let server = project.serve(&[]);
    let tip = project.events("e").len();
    assert_has(
        server.get("/v1/executions/e/surfaces/ui").text,
        r#""state":{"ids":[18446744073709551617],"turns":1}"#,
    );
    let mut surface = server.stream("/v1/executions/e/surfaces/ui/stream", &[]);
    assert_eq!(surface.next().unwrap().data["state"]["turns"], 1);
    assert_eq!(project.events("e").len(), tip);

    let events = server.stream("/v1/executions/e/stream", &[]);
    server.loom(&["answer", "ticket-1"]).exits(3);
    assert_eq!(surface.next().unwrap().data["state"]["turns"], 2);
    assert_eq!(
        server.post("/v1/answers?wait=3m", json!({"correlationKey": "ticket-2"})).ok()["delivery"],
        "delivered"
    );
    server.post("/v1/answers", json!({"correlationKey": "ticket-2"})).refused(404, "no open gate");
    assert_eq!(Vec::from_iter(surface.map(|it| it.kind)), ["end"]);
    assert_eq!(project.loom(&["surface", "e", "other"]).output(), "done");
    let progress: Vec<_> = events.filter(|it| it.kind == "progress").map(|it| it.data).collect();
    let delta = |attempt| json!({"executionId": "e~1", "step": "talk", "attempt": attempt, "delta": format!("try {attempt}")});
    assert_eq!(progress, [delta(1), delta(2)]);
    project.loom(&["run", "bad"]).exits(1).says("only an object can be merged");
}

#[test]
fn an_answer_fits_only_the_opening_of_the_gate_that_was_shown() {
    let project = Project::new();
    let server = project.serve(&[]);
    let ask = || call(with(gate("g"), "view", "the same"));
    let digest = |progress: Value| progress["waiting"][0]["viewDigest"].clone();
    let ops = json!([ask(), ask(), continue_as(json!([ask()]))]);
    let first = digest(server.run("e", ops.clone()));
    let other = digest(server.run("other", ops));
    let answer = |digest: &Value| {
        server.post("/v1/executions/e/resume?wait=3m", json!({"gate": "g", "viewDigest": digest}))
    };
    answer(&other).refused(409, "stale");
    assert_eq!(answer(&first).ok()["delivery"], "delivered");
    answer(&first).refused(409, "stale");
    answer(&digest(server.get("/v1/executions/e").ok())).ok();
    answer(&first).refused(409, "stale");
    assert_eq!(project.show("e")["executionId"], "e~1");
}

#[test]
fn each_event_shows_its_change_and_frames_come_with_their_attempts() {
    let project = Project::new();
    let server = project.serve(&[]);
    server.run("e", json!([echo(1), call(step("s", "act", json!({"fail": ["busy", "transient", 1]})))]));
    let state = server.get("/v1/executions/e?from=1&limit=5").ok();
    let attempts = state["frames"][0]["history"].as_array().unwrap().iter().map(|it| it["code"].clone());
    assert_eq!((&state["frameCount"], attempts.collect::<Value>()), (&json!(2), json!(["busy", null])));
    let changes = server.get("/v1/executions/e/changes/2").ok()["changes"].take();
    assert!(
        changes
            .as_array()
            .unwrap()
            .contains(&json!({"path": "frames.0.status", "before": "running", "after": "completed"}))
    );
    assert_has(server.get("/v1/executions/e/changes/0").text, r#"{"path":"status","after":"pending"}"#);
    server.get("/v1/executions/e/changes/18446744073709551615").refused(404, "has only events");
    assert_eq!(server.get("/v1/executions/e/events?from=18446744073709551615").ok()["events"], json!([]));
}

#[test]
fn json_rpc_is_the_same_api() {
    let project = Project::new();
    let server = project.serve(&[]);
    let call_of = |method: &str, params: Value| json!({"jsonrpc": "2.0", "id": method, "method": format!("execution.{method}"), "params": params});
    let input = json!([call(gate("g")), call(gate("h"))]);
    let replies = server.post(
        "/rpc",
        json!([
            call_of("start", json!({"flowId": "script", "executionId": "e", "input": input})),
            call_of("resume", json!({"executionId": "e", "gate": "g", "payload": u64::MAX, "wait": "3m"})),
            call_of("getState", json!({"executionId": "e"})),
            call_of("cancel", json!({"executionId": "e"})),
            call_of("getState", json!({"executionId": "nobody"})),
            call_of("start", json!({})),
            call_of("fly", json!({})),
            7,
        ]),
    );
    let replies = replies.ok();
    assert_eq!(
        (&replies[2]["id"], &replies[2]["result"]["frames"][0]["output"]),
        (&json!("getState"), &json!(u64::MAX))
    );
    assert_eq!(
        Vec::from_iter((4..8).map(|at| replies[at]["error"]["code"].clone())),
        [-32000, -32602, -32601, -32600]
    );
    assert_eq!(server.result("e")["status"], "cancelled");
    assert_eq!(server.send("POST", "/rpc", &[], b"{").ok()["error"]["code"], -32700);
    let notification =
        json!({"jsonrpc": "2.0", "method": "execution.start", "params": {"flow": "echo", "id": "n"}});
    assert_eq!(server.post("/rpc", notification).status, 204);
    let reader = server.token("reader", json!({"actions": ["read"]}));
    assert_eq!(reader.post("/rpc", call_of("cancel", json!({"id": "n"}))).ok()["error"]["data"], "forbidden");
}

#[test]
fn answers_fit_the_openapi_document() {
    let project = Project::new();
    project.append("[views.ui]\nflows = ['script']\nlayout = { type = 'button', label = 'Go', gate = 'g' }");
    let server = project.serve(&[]);
    server.run("e", json!([echo(1), call(with(gate("g"), "view", 1))]));
    server.post("/v1/schedules/ui", json!({"flow": "script", "cron": "@yearly", "input": []})).ok();
    let document = server.get("/v1/openapi.json").ok();
    let mut checked = 0;
    for (path, methods) in document["paths"].as_object().unwrap() {
        let mut schema = methods["get"]["responses"]["200"]["content"]["application/json"]["schema"].clone();
        if schema.is_object() {
            schema["components"] = document["components"].clone();
            let answer = server
                .get(
                    &path
                        .replace("/views/{name}", "/views/{name}?execution=e")
                        .replace("{id}", "e")
                        .replace("{sequence}", "1")
                        .replace("{name}", "ui")
                        .replace("{other}", "e"),
                )
                .ok();
            jsonschema::validate(&schema, &answer).unwrap_or_else(|error| panic!("{path}: {error}"));
            checked += 1;
        }
    }
    assert!(checked > 8);
    let page = std::fs::read_to_string(crate::support::repository().join("docs/http-api.md")).unwrap();
    for (path, methods) in document["paths"].as_object().unwrap() {
        methods
            .as_object()
            .unwrap()
            .keys()
            .for_each(|method| assert_has(&page, &format!("`{} {path}`", method.to_uppercase())));
    }
}

#[test]
fn sigterm_lets_a_running_step_finish_and_leaves_the_rest() {
    let project = Project::new();
    let server = project.serve(&[]);
    project.mock.hold("slow");
    server.post("/v1/executions", json!({"flow": "script", "id": "e", "input": [call(ask("once", "slow")), call(ask("once", "next"))]})).ok();
    let mut stream = server.stream("/v1/executions/e/stream", &[]);
    // A stream that has not begun when the server stops sends nothing.
    stream.next().unwrap();
    project.mock.await_request("slow", 1);
    server.process.signal("TERM");
    assert!(stream.all(|message| message.kind != "end"));
    until("it stops listening", || server.get("/healthz").status != 200);
    project.mock.release("slow");
    server.process.wait().exits(0);
    assert_eq!((project.events_of("e", "STEP_COMPLETED").len(), project.mock.count("next")), (1, 0));
    assert_eq!(project.serve(&[]).result("e")["output"], json!(["slow", "next"]));
    assert_eq!(project.mock.names(), ["slow", "next"]);
}

#[test]
fn a_backup_taken_under_way_restores_paused_and_goes_on() {
    let project = Project::new();
    let server = project.serve(&[]);
    server.run("e", json!([echo(1), call(gate("g"))]));
    server.loom(&["backup", "remote.db"]).exits(0);
    project.loom(&["backup", "local.db"]).exits(0);
    project.loom(&["backup", "local.db"]).exits(2).says("exists already");
    project.loom(&["restore", "local.db"]).exits(2).says("has a database already");
    let whole = std::fs::read(project.path("local.db")).unwrap();
    project.write("cut.db", &whole[..whole.len() / 2]);
    for file in ["cut.db", "loom.toml", "missing"] {
        project.loom(&["restore", file, "--data", "bad"]).exits(2).says("cannot restore");
    }
    assert!(!project.path("bad/loom.db").exists());
    for name in ["remote", "local"] {
        let file = format!("{name}.db");
        let loom = |args: &[&str]| project.loom(&[args, &["--data", name]].concat());
        assert_eq!(project.path(&file).metadata().unwrap().permissions().mode() & 0o777, 0o600);
        loom(&["restore", &file]).exits(0);
        loom(&["resume", "e", "g", "--payload", "2"]).exits(3).says("paused");
        loom(&["unpause"]).exits(0);
        loom(&["recover"]).exits(0);
        assert_eq!(loom(&["show", "e", "--json"]).output()["output"], json!([1, 2]));
    }
}
