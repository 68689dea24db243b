//! Finding what is wrong, and mending many executions at once.

use serde_json::{Value, json};

use crate::support::{
    assert_has,
    mock::{Answer, Mock},
    ops::*,
    project::Project,
    until,
};

/// Two executions that failed, two in doubt, one at a gate and one that is done.
fn incident() -> Project {
    let project = Project::new();
    let strict = |name| json!([echo(1), call(ask("once", name)), on_failure(json!([]))]);
    project.mock.answer("charge", [(); 2].map(|()| Answer::Http(402, "", String::new())));
    project.mock.answer("ship", [(); 2].map(|()| Answer::HangUp));
    for (id, ops, exit) in [
        ("f1", strict("charge"), 1),
        ("f2", strict("charge"), 1),
        ("d1", strict("ship"), 3),
        ("d2", strict("ship"), 3),
        ("g", json!([call(gate("g"))]), 3),
    ] {
        project.run(id, &ops).exits(exit);
    }
    project.edit("script.wasm", "v2.wasm");
    project.run("ok", &strict("fine")).exits(0);
    project
}

#[test]
fn lists_filter_by_code_module_step_reason_and_age() {
    let project = incident();
    let module = project.show("ok")["codeFingerprint"].take();
    for (filters, expected) in [
        ("--code http.402", "f1 f2"),
        ("--step charge", "f1 f2"),
        ("--step ship --code loom.network", "d1 d2"),
        ("--parked in-doubt --flow script", "d1 d2"),
        ("--parked gate", "g"),
        ("--parked gate --step ship", ""),
        (&format!("--on-module {}", module.as_str().unwrap()), "ok"),
        ("--older-than 1h", ""),
        ("--older-than 0s --newer-than 1h --status failed", "f1 f2"),
    ] {
        assert_eq!(project.ids(filters), expected, "{filters}");
    }
}

#[test]
fn commands_take_the_same_filters_and_a_dry_run_changes_nothing() {
    let project = incident();
    let before = project.line("ls --json").out;
    for (command, expected) in [
        ("retry --flow script", "f2\nf1\n"),
        ("cancel --flow script", "g\nd2\nd1\n"),
        ("resolve --step ship --retry", "d2 ship\nd1 ship\n"),
    ] {
        assert_eq!(project.line(&format!("{command} --dry-run")).exits(0).says("dry run").out, expected);
    }
    for command in ["cancel", "retry --dry-run", "resolve --retry"] {
        project.line(command).exits(2).says("at least one filter");
    }
    for command in ["cancel g --flow script", "cancel g --dry-run"] {
        project.line(command).exits(2).says("cannot be used with");
    }
    assert_eq!(project.line("ls --json").out, before);

    project.line("retry --code http.402 --module v2.wasm").exits(0).says("2 accepted");
    project.line("resolve --parked in-doubt --output 7").exits(0);
    project.line("cancel --waiting-on g").exits(0);
    assert_eq!(project.ids("--status completed"), "f1 f2 d1 d2 ok");
    assert_eq!(
        project.ids(&format!("--on-module {}", project.show("ok")["codeFingerprint"].as_str().unwrap())),
        "f1 f2 ok"
    );
    assert_eq!((project.mock.count("ship"), &project.show("g")["status"]), (2, &json!("cancelled")));
}

#[test]
fn a_filter_finds_each_step_in_doubt_and_settles_no_other() {
    let project = Project::new();
    project.mock.hold("a");
    project.mock.answer("b", [Answer::HangUp]);
    project
        .run("e", &json!([open(with(ask("once", "a"), "timeoutMs", 300)), open(ask("once", "b")), DRAIN]))
        .exits(3);
    for filters in ["--step a", "--step b", "--code loom.network --step b --flow script"] {
        assert_eq!(project.ids(filters), "e", "{filters}");
    }
    assert_eq!(project.ids("--code loom.network --step a"), "");
    assert_eq!(project.line("resolve --code loom.network --output 1").exits(0).out, "e b\n");
    assert_eq!(project.line("resolve --flow script --retry --dry-run").exits(0).out, "e a\n");
}

#[test]
fn the_doctor_says_what_is_stuck_and_its_command_mends_it() {
    let project = incident();
    project.start("queued", &json!([]));
    let report = project.line("doctor").exits(1).out;
    for part in [
        "2 of `script`: failed with http.402",
        "such as f1",
        "2 of `script`: in-doubt on `ship`",
        "no process is running it",
    ] {
        assert_has(&report, part);
    }
    let command = |verb: &str| report[report.find(verb).unwrap()..].lines().next().unwrap();
    assert_eq!(project.shell(&format!("{} --json", command("loom ls"))).exits(0).lines().len(), 2);
    project.shell(command("loom retry")).exits(0).says("2 accepted");
    project.line("resolve --step ship --retry").exits(0);
    assert_eq!(project.line("doctor").exits(0).out, "nothing is stuck\n");
}

#[test]
fn stats_add_up_time_failures_cost_and_denials() {
    let project = incident();
    project.run("denied", &json!([call(ask("unlisted", "x"))])).exits(0);
    let spender = r#"import { tool } from "loom";
        export const model = tool("model", (ctx) => ctx.reportUsage(10, 0.25));
        export default async (ctx) => [await ctx.step(model), await ctx.step(model)];"#;
    project.write("agent.ts", spender);
    project.line("run agent.ts").exits(0);
    let report = project.line("stats --json").output();
    let agent = &report["flows"][0];
    let script = &report["flows"][1];
    assert_eq!(
        [&agent["total"]["usage"]["costUsd"], &agent["steps"][0][1]["usage"]["tokens"]],
        [&json!(0.5), &json!(20)]
    );
    assert_eq!([&script["total"]["count"], &script["total"]["failed"]], [7, 2]);
    let step =
        |name: &str| script["steps"].as_array().unwrap().iter().find(|it| it[0] == name).unwrap()[1].clone();
    assert_eq!([&step("charge")["failed"], &step("echo")["count"]], [2, 5]);
    assert!(step("charge")["p95Ms"].is_u64() && step("ship")["p95Ms"].is_null());
    assert_eq!([&report["denials"][0]["tool"], &report["denials"][0]["example"]], ["unlisted", "denied"]);
    assert_has(project.line("stats --flow agent").exits(0).out, "$0.5");
}

#[test]
fn a_rollback_goes_back_one_release_at_a_time_and_keeps_the_pauses() {
    let project = Project::new();
    let which = json!([version(json!([echo(1)]), json!([echo(2)]))]);
    project.line("deploy").exits(0);
    project.line("deploy --rollback").exits(2).says("no earlier deployment");
    for (from, to) in [("script.wasm", "v2.wasm"), ("64MiB", "32MiB")] {
        project.edit(from, to);
        [(); 2].iter().for_each(|()| drop(project.line("deploy").exits(0)));
    }
    project.line("pause --flow relay").exits(0);
    std::fs::remove_file(project.path("loom.toml")).unwrap();
    for (id, expected) in [("a", 2), ("b", 1)] {
        project.line("deploy --rollback").exits(0);
        assert_eq!(project.run(id, &which).output(), json!([expected]));
    }
    assert_eq!(project.line("deployed --json").output()["pauses"]["flows"], json!(["relay"]));
}

#[test]
fn metrics_traces_and_logs_tell_of_what_was_committed() {
    const TRACE: &str = "0af7651916cd43dd8448eb211c80319c";
    let project = Project::new();
    let collector = Mock::start();
    project.set_variable("OTEL_EXPORTER_OTLP_ENDPOINT", &collector.url);
    project.set_variable("OTEL_EXPORTER_OTLP_HEADERS", "x-team=a%20b");
    project.edit("[flows.relay]", "[flows.'a\"b\\c']\nexport = 'relay'");
    let server = project.serve(&[]);
    project.mock.answer("bad", [Answer::Http(400, "", String::new())]);
    let ops = json!([
        open(child("c", json!([call(ask("once", "good"))]))),
        NEXT,
        echo("private"),
        call(ask("once", "bad")),
        on_failure(json!([]))
    ]);
    let body = json!({"flow": "script", "id": "e", "input": ops}).to_string();
    let parent = format!("00-{TRACE}-b7ad6b7169203331-01");
    assert_eq!(
        server.send("POST", "/v1/executions?wait=3m", &[("traceparent", &parent)], body.as_bytes()).ok()["status"],
        "failed"
    );
    server.post("/v1/executions?wait=3m&until=parked", json!({"flow": "a\"b\\c", "input": []})).ok();
    server.run("g", json!([call(ask("made-up", "x")), call(gate("g"))]));

    let scraper = server.token("scraper", json!({"actions": ["metrics"]}));
    until("the failure is counted", || {
        scraper.get("/metrics").text.contains(r#"_count{flow="script",status="failed"} 1"#)
    });
    let metrics = scraper.get("/metrics").text;
    assert!(!metrics.contains("made-up"));
    for line in [
        r#"loom_attempt_seconds_count{tool="once",outcome="failed"} 1"#,
        r#"loom_step_seconds_count{flow="script",tool="echo",outcome="ok"} 1"#,
        r#"loom_open_executions{flow="script",state="gate"} 1"#,
        r#"loom_http_request_seconds_count{route="/v1/executions",status="200"} 3"#,
        r#"{flow="a\"b\\c","#,
    ] {
        assert_has(&metrics, line);
    }

    server.process.signal("TERM");
    until("it has logged the signal", || {
        server.process.log().iter().any(|line| line.to_string().contains("stopping"))
    });
    assert!(server.process.log().iter().any(|line| line["execution"] == "e" && line["code"] == "http.400"));
    server.process.wait().exits(0);
    let exports = collector.requests();
    let spans = exports.iter().flat_map(|request| {
        assert!(
            request.text.contains("POST /v1/traces")
                && request.text.contains("x-team: a b")
                && !request.text.contains("private")
        );
        let body: Value = serde_json::from_str(request.text.rsplit(" | ").next().unwrap()).unwrap();
        body["resourceSpans"][0]["scopeSpans"][0]["spans"].as_array().unwrap().clone()
    });
    let spans: Vec<_> = spans.filter(|span| span["traceId"] == TRACE).collect();
    let place = |id: &Value| spans.iter().position(|span| span["spanId"] == *id);
    let tree =
        spans.iter().map(|span| json!([span["name"], place(&span["parentSpanId"]), span["status"]["code"]]));
    let expected = json!([
        ["step once", 1, 0],
        ["flow script", 4, 0],
        ["step echo", 4, 0],
        ["step once", 4, 2],
        ["flow script", null, 2]
    ]);
    assert_eq!((tree.collect::<Value>(), &spans[4]["parentSpanId"]), (expected, &json!("b7ad6b7169203331")));
    assert_has(
        &project.mock.requests()[0].text,
        &format!("traceparent: 00-{TRACE}-{}-01", spans[0]["spanId"].as_str().unwrap()),
    );
}
