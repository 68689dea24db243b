//! Attempts: retries, timeouts, the unknown-result rule, and what they cost in commits.

use serde_json::{Value, json};

use crate::support::{assert_has, mock::Answer, ops::*, project::Project, sim::*};

fn act(action: Value) -> Value {
    step("s", "act", action)
}

fn status(status: u16) -> Answer {
    Answer::Http(status, "", r#"{"why": "because"}"#.into())
}

#[test]
fn a_step_with_effects_costs_one_commit_and_a_pure_one_none() {
    let commits = |steps: u64, tool| {
        simulate(async {
            let mut sim = Sim::new(config(), None).await;
            sim.start("e", &json!([{"repeat": [steps, [call(ask(tool, "s"))]]}])).await;
            sim.run_until(1).await;
            assert_eq!((sim.output("e").await, sim.state("e").await.sequence.0), (json!([]), 2 * steps + 1));
            sim.commits()
        })
    };
    // The start shares the commit of a first step with effects.
    assert_eq!([commits(10, "once"), commits(100, "once")], [11, 101]);
    assert_eq!([commits(10, "echo"), commits(100, "echo")], [2, 2]);
}

#[test]
fn an_execution_is_listed_as_running_before_its_first_event() {
    simulate(async {
        let sim = Sim::new(config(), None).await;
        sim.start("e", &json!([call(step("s", "act", json!({"sleep": 5})))])).await;
        let row = sim.engine.history().head("e").await.unwrap();
        assert_eq!((row.tip.0, row.listing.status), (0, loom_journal::Status::Running));
    });
}

#[test]
fn retries_back_off_with_jitter_under_one_key() {
    simulate(async {
        let mut sim = Sim::new(config(), None).await;
        let flaky = json!({"each": [{"emit": "tried"}, {"fail": ["busy", "transient", 4]}, "attempt"]});
        sim.start("e", &json!([call(act(flaky.clone())), call(act(flaky))])).await;
        sim.run_until(60_000).await;
        let seen = sim.output("e").await;
        assert_eq!([&seen[0][0], &seen[0][1], &seen[1][0]], [&json!("s"), &json!(5), &json!("s#1")]);
        assert_ne!(seen[0][2], seen[1][2]);

        let log = sim.engine.store().events(&"e".into(), loom_journal::Sequence(0), 99).await.unwrap();
        let of = |kind: &'static str| log.iter().filter(move |record| record.event_type == kind);
        let waits: Vec<_> =
            of("STEP_RETRYING").zip(of("STEP_ATTEMPTED")).map(|(a, b)| b.timestamp - a.timestamp).collect();
        assert!(
            waits
                .iter()
                .zip([100, 200, 400, 800].repeat(2))
                .all(|(wait, full)| (full / 2..=full).contains(wait)),
            "{waits:?}"
        );
        assert_ne!(waits[..4], waits[4..]);
        assert_eq!(
            of("tried").map(|record| &*record.payload).collect::<Vec<_>>(),
            ["5", "5"],
            "only an outcome's events"
        );
    });
}

#[test]
fn how_a_pure_tool_fails_decides_whether_it_is_tried_again() {
    let project = Project::new();
    let ops = json!([
        call(act(json!({"fail": ["declined", "permanent", 1]}))),
        call(with(act(json!({"fail": ["busy", "transient", 9]})), "attempts", 2)),
        call(act(json!({"fail": ["lost", "unknown", 1]}))),
        call(with(with(act(json!({"mischief": "spin"})), "timeoutMs", 20), "attempts", 2)),
        call(act(json!({"mischief": {"panic": "oh no"}}))),
        call(act(json!({"fail": ["loom.cancelled", "permanent", 1]}))),
        call(act(json!({"text": "{oops"}))),
        call(with(act(json!("attempt")), "attempts", 0)),
        call(with(act(json!("attempt")), "options", json!({"colour": 1}))),
        call(step("s", "unlisted", 1)),
    ]);
    let seen = project.run("e", &ops).output();
    let expected = json!([
        "declined",
        "busy",
        2,
        "loom.timeout",
        "loom.trap",
        "loom.failed",
        "loom.trap",
        "loom.invalid",
        "loom.invalid",
        "loom.denied"
    ]);
    assert_eq!(codes(&seen), expected);
    assert_has(&seen[4]["message"], "oh no");
    let frames = project.show("e")["frames"].take();
    assert_eq!([0, 1, 2, 3, 4].map(|at| frames[at]["attempts"].clone()), [1, 2, 2, 2, 1]);
}

#[test]
fn a_url_tools_answer_decides_its_outcome() {
    let project = Project::new();
    let mock = &project.mock;
    mock.answer("empty", [Answer::Http(204, "", String::new())]);
    mock.answer("refused", [status(402)]);
    mock.answer("busy", [status(503), status(429)]);
    mock.answer("broken", [status(500), Answer::HangUp]);
    let once = ["empty", "refused", "busy"].map(|name| call(ask("once", name)));
    let seen = project.run("e", &json!([&once[..], &[call(ask("safe", "broken"))]].concat())).output();
    assert_eq!(codes(&seen), json!([null, "http.402", "busy", "broken"]));
    assert_eq!(seen[1]["data"], json!({"why": "because"}));
    assert_eq!(["refused", "busy", "broken"].map(|name| mock.count(name)), [1, 3, 3]);
}

#[test]
fn an_unknown_result_is_never_reported_as_a_failure() {
    let project = Project::new();
    project.mock.hold("silent");
    let cases = [
        ("error", ask("once", "error"), vec![status(500)], 1),
        ("moved", ask("once", "moved"), vec![Answer::Http(307, "location: /else\r\n", String::new())], 1),
        ("prose", ask("safe", "prose"), vec![Answer::Http(200, "", "OK".into())], 1),
        ("hang-up", ask("once", "hang-up"), vec![Answer::HangUp], 1),
        ("silent", with(ask("once", "silent"), "timeoutMs", 2000), vec![], 1),
        ("exhausted", with(ask("safe", "exhausted"), "attempts", 2), vec![status(502), status(504)], 2),
        // The later attempt did not take effect, but the first may have.
        ("then-busy", with(ask("safe", "then-busy"), "attempts", 2), vec![Answer::HangUp, status(503)], 2),
    ];
    for (name, step, answers, requests) in cases {
        project.mock.answer(name, answers);
        project.run(name, &json!([call(step)])).exits(3).says("in doubt");
        assert_eq!(project.mock.count(name), requests);
    }
    assert_eq!(project.loom(&["ls", "--waiting-on", "__loom_indoubt__", "--json"]).lines().len(), 7);
}

#[test]
fn a_request_that_was_never_sent_is_safe_to_repeat() {
    let project = Project::new();
    // Bound but not listening, so the port stays this test's and refuses connections.
    let closed = tokio::net::TcpSocket::new_v4().unwrap();
    closed.bind("127.0.0.1:0".parse().unwrap()).unwrap();
    project.edit(&project.mock.url, &format!("http://{}/", closed.local_addr().unwrap()));
    let seen = project.run("e", &json!([call(with(ask("once", "a"), "attempts", 3))])).output();
    assert_eq!(
        (codes(&seen), project.show("e")["frames"][0]["attempts"].take()),
        (json!(["loom.network"]), json!(3))
    );
}

#[test]
fn a_trap_is_in_doubt_only_once_the_tool_has_touched_its_folder() {
    let project = Project::new();
    let write = json!({"append": "/out/log"});
    let panic = json!({"mischief": {"panic": "oh no"}});
    let ops = json!([
        call(step("a", "writer", write.clone())),
        call(step("b", "writer", panic.clone())),
        call(step("c", "writer", json!({"each": [write, panic]})))
    ]);
    project.run("e", &ops).exits(3).says("the step `c` is unknown");
    assert_eq!(project.read("out/log"), "a\nc\n");
    assert_eq!(
        codes(&project.loom(&["resolve", "e", "c", "--output", "0"]).output()),
        json!([1, "loom.trap", 0])
    );
}

#[test]
fn retry_runs_the_failed_step_again_and_no_other() {
    let project = Project::new();
    project.mock.answer("b", [status(400)]);
    let ops = json!([
        call(ask("once", "a")),
        open(gate("g")),
        call(ask("once", "b")),
        on_failure(json!([{"abandon": 0}])),
        NEXT
    ]);
    project.run("e", &ops).exits(1).says("http.400");
    project.loom(&["retry", "e"]).exits(3);
    assert_eq!(project.loom(&["resume", "e", "g"]).output(), json!(["a", "b", null]));
    assert_eq!(project.mock.names(), ["a", "b", "b"]);
    project.loom(&["replay", "e"]).exits(0);

    // A retry cannot undo a failure that was compensated, because the compensation has had its effect.
    project.mock.answer("c", [status(400)]);
    project
        .run("undone", &json!([call(ask("once", "c")), on_failure(json!([call(ask("once", "undo"))]))]))
        .exits(1);
    project.loom(&["retry", "undone"]).exits(1);
    assert_eq!(["c", "undo"].map(|name| project.mock.count(name)), [1, 1]);
}

#[test]
fn tools_resolve_at_call_time() {
    let project = Project::new();
    project.run("e", &json!([echo(1), call(gate("g")), echo(2), on_failure(json!([]))])).exits(3);
    project.edit("tools = [\"echo\", ", "tools = [ ");
    project.loom(&["deploy"]).exits(0);
    project.loom(&["resume", "e", "g"]).exits(1).says("add it to `tools` under [flows.script]");
    project.edit("tools = [ ", "tools = [\"echo\", ");
    project.edit("[tools.echo]\nmodule = \"script.wasm\"", "[tools.echo]\nmodule = \"v2.wasm\"");
    project.loom(&["deploy"]).exits(0);
    assert_eq!(project.loom(&["retry", "e"]).output(), json!([1, null, 2]));
    let tools: Vec<_> = project
        .events_of("e", "STEP_STARTED")
        .iter()
        .map(|it| it["payload"]["attempt"]["toolFingerprint"].clone())
        .collect();
    assert!(tools.len() == 2 && tools[0] != tools[1], "{tools:?}");
}
