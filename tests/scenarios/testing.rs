//! `loom test` and `loom record`.

use serde_json::{Value, json};

use crate::support::{assert_has, mock::Answer, ops::*, project::Project};

/// The problems that `loom test` finds with a scenario for the flow `script`.
fn play(project: &Project, mut scenario: Value) -> String {
    scenario["flow"] = "script".into();
    project.write("s.json", format!("\u{feff}{scenario:#}").replace('\n', "\r\n"));
    let ran = project.loom(&["test", "s.json", "--json"]);
    let problems: Vec<String> = serde_json::from_value(ran.lines()[0]["problems"].clone()).unwrap();
    ran.exits(i32::from(!problems.is_empty()));
    problems.join("\n")
}

#[test]
fn mocks_and_actions_drive_a_flow_that_touches_nothing() {
    let project = Project::new();
    let worker = child("c", json!([call(ask("once", "a")), call(gate("g"))]));
    let input = json!([
        call(ask("once", "a")),
        call(ask("once", "a")),
        call(with(ask("safe", "slow"), "attempts", 1)),
        echo(u64::MAX),
        open(worker),
        NEXT,
        open(receive("x")),
        open(sleep(5000)),
        NEXT,
        call(sleep(9_000_000_000)),
    ]);
    let mocks = json!({
        "once": [{"error": {"code": "busy", "kind": "transient"}}, {"output": null}],
        "c/a": [{"output": {"b": 1.0, "a": "é"}, "takes": "1s"}],
        "slow": [{"error": {"code": "no", "message": "m", "data": [1]}}],
    });
    let then = json!([{"send": "x", "payload": "early", "at": "10ms"}, {"resume": "g", "to": "c", "payload": 2}, {"skip": "1y"}]);
    let output = json!([null, null, {"code": "no", "message": "m", "data": [1]}, u64::MAX, [{"a": "é", "b": 1}, 2], "early", null]);
    let expect = json!({"output": output, "steps": ["a", "a#1", "slow", "echo"]});
    assert_eq!(play(&project, json!({"input": input, "mocks": mocks, "then": then, "expect": expect})), "");
    assert!(project.mock.accepts() == 0 && !project.path(".loom/loom.db").exists());
}

#[test]
fn case_a_scenario_starts_at_a_date() {
    let project = Project::bare();
    project.write("now.ts", "import { flow } from 'loom'; export const now = flow('now', () => Date.now());");
    let scenario = |started_at: Value| {
        json!({"flow": "now", "startedAt": started_at, "expect": {"output": 1_767_225_600_000_u64}})
            .to_string()
    };
    let same_time = [
        json!(1_767_225_600_000_u64),
        json!("2026-01-01"),
        json!("2026-01-01T00:00"),
        json!("2026-01-01T01:00:00+01:00"),
        json!("2025-12-31T19:00[America/New_York]"),
    ];
    std::fs::create_dir(project.path("tests")).unwrap();
    for (number, time) in same_time.into_iter().enumerate() {
        project.write(&format!("tests/{number}.json"), scenario(time));
    }
    project.line("test --project now.ts").exits(0).says("5 of 5 passed");
    project.write("tests/0.json", scenario(json!("2026-02-30")));
    project.line("test --project now.ts").exits(2).says("`startedAt` is \"2026-02-30\"");
}

#[test]
fn each_way_of_being_wrong_fails_a_scenario() {
    let project = Project::new();
    let waits = json!([call(gate("g"))]);
    let fails =
        json!([call(step("s", "act", json!({"fail": ["no", "permanent", 1]}))), on_failure(json!([]))]);
    let cases = [
        (
            json!({"input": [echo(u64::MAX)], "expect": {"output": [u64::MAX - 1]}}),
            "actual:   [18446744073709551615]",
        ),
        (json!({"input": [], "expect": {"output": null}}), "expected: null"),
        (json!({"input": [echo(1)], "expect": {"steps": []}}), "actual:   echo"),
        (json!({"input": waits, "expect": {}}), "suspended, on `g`"),
        (json!({"input": waits, "expect": {"waitingOn": "h"}}), "actual:   g"),
        (json!({"input": waits, "then": [{"resume": "h"}], "expect": {}}), "item 1 of `then`"),
        (json!({"input": fails, "expect": {"error": "yes"}}), "actual:   no"),
        (json!({"input": [call(ask("once", "a"))], "expect": {}}), "needs a mock for `once`"),
        (
            json!({"input": [call(step("s", "writer", json!({"append": "/out/a"})))], "expect": {}}),
            "needs a mock for `writer`",
        ),
        (json!({"input": [], "mocks": {"onec": [{"output": 1}]}, "expect": {}}), "`onec` was never used"),
    ];
    for (scenario, problem) in cases {
        assert_has(play(&project, scenario), problem);
    }
    assert!(project.mock.accepts() == 0 && !project.path("out/a").exists());
    assert_eq!(
        play(
            &project,
            json!({"input": waits, "then": [{"cancel": "stop"}], "expect": {"status": "cancelled"}})
        ),
        ""
    );

    project.loom(&["test"]).exits(2).says("there is no scenario in tests");
    let malformed = [
        (r#""expcet": {}"#, "unknown field `expcet`"),
        (r#""then": [{}], "expect": {}"#, "exactly one of"),
        (r#""mocks": {"a": [{}]}, "expect": {}"#, "the mock `a`"),
    ];
    for (keys, complaint) in malformed {
        project.write("s.json", format!(r#"{{"flow": "script", {keys}}}"#));
        project.loom(&["test", "s.json"]).exits(2).says("s.json").says(complaint);
    }
}

#[test]
fn a_recorded_execution_plays_again_and_catches_a_change() {
    let project = Project::new();
    project.mock.answer("a", [Answer::Http(503, "", String::new())]);
    project.mock.answer("lost", [Answer::HangUp]);
    let later = json!([
        call(receive("x")),
        version(json!([]), json!([echo(0)])),
        call(step("key", "act", "attempt")),
        call(gate("g")),
        call(ask("once", "undo"))
    ]);
    let ops = json!([
        call(ask("once", "a")),
        call(ask("once", "lost")),
        open(child("c", json!([call(gate("g")), call(ask("once", "b"))]))),
        NEXT,
        continue_as(later)
    ]);
    project.run("e", &ops).exits(3);
    project.loom(&["resolve", "e", "lost", "--output", "1"]).exits(3);
    project.loom(&["resume", "e/c", "g"]).exits(0);
    project.loom(&["send", "e", "x", "--payload", "3"]).exits(3);
    project.write("parked.json", project.loom(&["record", "e"]).exits(0).out);
    project.loom(&["cancel", "e"]).exits(1);
    project.write("cancelled.json", project.loom(&["record", "e"]).exits(0).out);
    project.loom(&["record", "e/c"]).exits(2).says("record e instead");

    let requests = project.mock.names();
    project.loom(&["test", "parked.json", "cancelled.json"]).exits(0);
    project.write("script.wasm", crate::support::script(2));
    assert_has(project.loom(&["test", "cancelled.json"]).exits(1).out, "actual:   a, lost, echo, key, undo");
    assert_eq!(project.mock.names(), requests);
}

#[test]
fn a_recording_keeps_abandoned_attempts_slow_and_messages_early() {
    let project = Project::bare();
    let source = r#"import { tool } from "loom";
        export const slow = tool("slow", (_, ms) => new Promise((resolve) => setTimeout(resolve, ms, ms)));
        export default async (ctx) => {
            await ctx.step(slow, 1);
            const late = await ctx.timeout(50, ctx.step(slow, 100_000)).catch((failure) => failure.code);
            await ctx.gate("go");
            return [late, await ctx.select({ note: ctx.receive("note"), none: ctx.sleep(0) })];
        };"#;
    project.write("flow.ts", source);
    project.loom(&["run", "flow.ts", "--id", "e"]).exits(3);
    project.loom(&["send", "e", "note"]).exits(3);
    assert_eq!(
        project.loom(&["resume", "e", "go"]).output(),
        json!(["loom.timeout", {"name": "note", "value": null}])
    );
    project.write("s.json", project.loom(&["record", "e"]).exits(0).out);
    project.loom(&["test", "s.json", "--project", "flow.ts"]).exits(0);
}
