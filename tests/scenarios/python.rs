//! What is particular to Python: asyncio, the snapshot, `loom.http` and the messages for mistakes.

use std::fs;

use serde_json::{Value, json};

use crate::support::{
    assert_has,
    languages::{Language, probe},
    mock::Answer,
    project::{CommandOutput, Project},
    repository,
};

fn run(project: &Project, flow: &str, id: &str, input: Value) -> CommandOutput {
    let input = input.to_string();
    project.loom(&["run", probe(Language::Python), "--flow", flow, "--id", id, "--input", &input])
}

/// A project whose flow `call` may call one tool of the probe, which has these grants.
fn granting(tool: &str, grants: impl Fn(&str) -> String) -> Project {
    let project = Project::bare();
    let module = format!("module = {:?}", probe(Language::Python));
    let grants = grants(&project.mock.url);
    project.write(
        "loom.toml",
        format!("[flows.call]\n{module}\ntools = [{tool:?}]\n[tools.{tool}]\n{module}\n{grants}"),
    );
    project
}

fn call(project: &Project, id: &str, tool: &str, input: Value) -> CommandOutput {
    project.loom(&["run", "call", "--id", id, "--input", &json!([tool, input]).to_string()])
}

/// `file:line:` for the line of the probe that holds `code`.
fn place(file: &str, code: &str) -> String {
    let source = fs::read_to_string(repository().join("tests/guests/sdk-python").join(file)).unwrap();
    format!("{file}:{}:", source.lines().position(|line| line.contains(code)).unwrap() + 1)
}

#[test]
fn a_cancelled_task_or_a_loser_swallows_no_message() {
    let project = Project::bare();
    run(&project, "cancelled_tasks", "e", json!(null)).exits(3);
    for note in ["\"a\"", "\"b\""] {
        project.loom(&["send", "e", "note", "--payload", note]).exits(3);
    }
    assert_eq!(project.loom(&["resume", "e", "go"]).output(), json!(["timed out", true, 1, "a", "b"]));
}

#[test]
fn a_loser_opens_again_with_the_same_deadline() {
    let project = Project::bare();
    project.write("loom.toml", format!("[flows.rematch]\nmodule = {:?}", probe(Language::Python)));
    let then = json!([
        {"skip": "20m"}, {"send": "round"}, {"skip": "20m"}, {"send": "round"}, {"skip": "81m"},
        {"resume": "go", "payload": "on"}, {"send": "note", "payload": "a"},
    ]);
    let scenario = json!({"flow": "rematch", "then": then, "expect": {"output": [60, 120, "on", "a"]}});
    project.write("rematch.json", scenario.to_string());
    project.loom(&["test", "rematch.json"]).exits(0);
}

#[test]
fn a_saga_takes_a_tool_as_undo_and_refuses_a_wrong_one_before_the_step() {
    let project = Project::bare();
    let refusal = "`undo` must be a `@loom.tool`, or a plain function that returns a `loom.step`";
    assert_eq!(run(&project, "wrong_undo", "e", json!(null)).output(), json!(vec![refusal; 4]));
    assert_eq!(project.events_of("e", "STEP_COMPLETED").len(), 2);
    assert_eq!(project.domain_events("e"), ["probe.undone 4"]);
}

#[test]
fn queues_groups_and_timeouts_work_and_cancelled_tasks_clean_up() {
    let project = Project::bare();
    assert_eq!(run(&project, "pipeline", "queue", json!(null)).output(), json!([0, 2, 4]));
    assert_eq!(project.domain_events("queue"), ["probe.undone 9"]);
    project.loom(&["replay", "queue"]).exits(0);

    run(&project, "failing_group", "group", json!(null)).exits(1).says("declined: the card was declined");
    run(&project, "timed_out_saga", "saga", json!(null)).exits(0);
    assert_eq!(project.domain_events("saga"), ["probe.undone 6"]);
    assert_eq!(run(&project, "call", "tool", json!(["drowsy", 1])).output(), json!([1, 2]));
}

#[test]
fn a_cancellation_reaches_the_flow_however_it_waits() {
    let project = Project::bare();
    for (how, heard) in [
        ("sleep", "loom.cancelled"),
        ("gate", "loom.cancelled"),
        ("event", "CancelledError"),
        ("task", "CancelledError"),
    ] {
        run(&project, "to_cancel", how, json!(how)).exits(3);
        project.loom(&["cancel", how]).exits(1).says("loom.cancelled");
        assert_eq!(project.domain_events(how), [format!("probe.report {heard:?}")], "{how}");
    }
}

#[test]
fn annotations_give_typed_values_and_schemas() {
    let project = Project::bare();
    let repack = |id, parcel: Value| run(&project, "call", id, json!(["repack", parcel])).output();
    let inside = |size| json!([{"size": size, "price": "2.00"}]);
    let parcel = json!({"size": "small", "price": "1.10", "sent": "2030-01-01T00:00:00Z", "tags": ["z", "b"], "inside": inside("large")});
    assert_eq!(
        repack("whole", parcel),
        json!({"size": "small", "price": "3.10", "sent": "2031-01-01T00:00:00+00:00", "speed": "slow", "tags": ["a", "b", "z"], "inside": []})
    );
    assert_eq!(repack("short", json!({"size": "small"}))["code"], "loom.blocked");
    let deep = repack("deep", json!({"size": "small", "price": "1", "inside": inside("huge")}));
    assert_eq!(deep["code"], "invalid_input");
    assert_has(&deep["message"], "at `inside`, at `0`, at `size`, expected one of");
}

#[test]
fn json_keeps_what_it_can_and_refuses_the_rest() {
    let project = Project::bare();
    assert_eq!(run(&project, "awkward_json", "kept", json!(null)).output(), json!([true, true, true]));
    let refused = run(&project, "not_a_number", "nan", json!(null)).exits(1);
    refused.says(&place("probe_runtime.py", "nan")).says("not JSON compliant");
}

#[test]
fn a_number_changes_type_only_if_it_stays_exact() {
    assert_eq!(
        run(&Project::bare(), "conversions", "e", json!(null)).output(),
        json!(["9007199254740993", "10000000000000000000", "invalid_output", "invalid_output", "5.0", "5"])
    );
}

#[test]
fn nothing_of_the_build_shows_through_the_snapshot() {
    let project = Project::bare();
    let seen = ["a", "b"].map(|id| run(&project, "snapshot", id, json!(null)).output());
    let seen: Vec<_> = seen.iter().flat_map(|it| it.as_array().unwrap()).collect();
    let draws = seen.iter().flat_map(|it| it["chance"].as_array().unwrap());
    assert_eq!(draws.collect::<std::collections::HashSet<_>>().len(), 18);
    let started = project.events("a")[0]["timestamp"].as_f64().unwrap();
    for it in seen {
        assert_eq!(it["environment"], json!([]));
        assert!((it["time"].as_f64().unwrap() * 1000.0).round() >= started);
    }
    let component = fs::read(probe(Language::Python)).unwrap();
    let path = repository().join("tests");
    assert!(!String::from_utf8_lossy(&component).contains(path.to_str().unwrap()));
}

#[test]
fn modules_can_be_imported_after_the_build() {
    assert_eq!(run(&Project::bare(), "late_imports", "e", json!(null)).output(), json!([42, 5, 2030, 130]));
}

#[test]
fn a_tool_reaches_its_folder() {
    let project =
        granting("save", |_| r#"dirs = [{ host = "out", guest = "/out", writable = true }]"#.into());
    fs::create_dir(project.path("out")).unwrap();
    assert_eq!(call(&project, "e", "save", json!("kept")).output(), "kept");
    assert_eq!(project.read("out/note.txt"), "kept");
}

#[test]
fn a_tool_gets_any_answer_from_the_hosts_that_it_is_granted() {
    let project = granting("fetch", |url| format!("egress = [{url:?}]\nidempotent = true"));
    let mock = &project.mock;
    let body = "é".repeat(50_000);
    mock.answer("/page", [Answer::HangUp, Answer::Http(404, "x-mood: calm\r\n", body.clone())]);
    let fetch = |id, url: String| call(&project, id, "fetch", url.into()).output();

    assert_eq!(fetch("e", format!("{}/page?n=1#top", mock.url)), json!([404, "calm", body]));
    assert_has(&mock.requests()[1].text, "GET /page?n=1&q=a+%C3%A9 ");
    assert_eq!(project.events_of("e", "STEP_COMPLETED")[0]["metadata"]["usage"]["tokens"], 3);

    let other = Project::empty().mock;
    assert_eq!(fetch("denied", other.url.clone())["code"], "http.denied");
    assert_eq!(fetch("malformed", mock.address.to_string())["code"], "http.malformed");
    assert_eq!(other.accepts(), 0);
}

#[test]
fn a_post_carries_a_secret_and_a_bug_after_it_leaves_the_step_in_doubt() {
    let project = granting("notify", |url| format!("egress = [{url:?}]\nsecrets = [\"CHAT_TOKEN\"]"));
    project.set_secret("CHAT_TOKEN", "dummy-7c1e");
    let mock = &project.mock;
    let text = "x".repeat(10_000);
    let answers = [(503, ""), (200, r#"{"id": 7}"#), (403, ""), (200, "{}")];
    mock.answer("/", answers.map(|(status, body)| Answer::Http(status, "", body.into())));
    let notify = |id| call(&project, id, "notify", json!({"url": mock.url, "text": text}));

    assert_eq!(notify("sent").output(), 7);
    assert_has(&mock.requests()[1].text, "authorization: Bearer dummy-7c1e");
    assert_has(&mock.requests()[1].text, &json!({"text": text}).to_string());
    assert_eq!(notify("refused").output()["code"], "http.403");
    notify("bug").exits(3).says("loom resolve");
    assert_has(&project.events_of("bug", "EFFECT_INDOUBT")[0], "KeyError: 'id'");
    assert_eq!(mock.count("/"), 4);
    project.assert_nowhere("dummy-7c1e", &[]);
}

#[test]
fn mistakes_at_run_time_name_the_file_the_line_and_the_fix() {
    let project = Project::bare();
    let failure = run(&project, "call", "bug", json!(["buggy", "x"])).output();
    assert_eq!(failure["code"], "error");
    assert_has(&failure["message"], &format!("{} KeyError: 'x'", place("probe_runtime.py", "[key]")));

    let url = json!(project.mock.url);
    let to_a_tool = "make the request in a tool";
    for (flow, place, fix) in [
        ("fetching_flow", place("probe_http.py", "get(url).status"), to_a_tool),
        ("urllib_flow", place("probe_http.py", "urlopen(url)"), to_a_tool),
        ("misused", place("probe_runtime.py", "attempt()"), "move it into a `@loom.tool`"),
        ("deadlock", "await asyncio.Event().wait()".into(), "the flow is deadlocked"),
    ] {
        run(&project, flow, flow, url.clone()).exits(1).says(&place).says(fix);
    }
    assert_eq!(project.mock.accepts(), 0);

    let wordy = run(&project, "wordy_sleep", "wordy", json!("3d")).exits(1);
    wordy.says("TypeError: a duration is a number of seconds or a `timedelta`, not '3d'");
}

#[test]
fn a_syntax_error_names_the_file_the_line_and_the_fix() {
    let project = Project::bare();
    project.write("app.py", "import helper\n");
    project.write("helper.py", "import loom\n\ndef broken()\n    pass\n");
    let built = project.loom(&["build", "app.py"]).exits(2);
    built.says("helper.py:3: SyntaxError: expected ':'; correct it").says("def broken()");
}

#[test]
fn a_missing_import_names_the_file_the_line_and_a_fix_that_works() {
    let project = Project::bare();
    project.write("app.py", "import loom\nimport shout\n\nloud = loom.tool(shout.loud)\n");
    let built = project.loom(&["build", "app.py"]).exits(2);
    built.says("app.py:2: ModuleNotFoundError: No module named 'shout'").says(".venv/bin/pip install shout");

    let packages = ".venv/lib/python3.12/site-packages";
    fs::create_dir_all(project.path(packages)).unwrap();
    project.write(&format!("{packages}/shout.py"), "def loud(text: str) -> str:\n    return text.upper()\n");
    project.loom(&["build", "app.py"]).exits(0);
    assert!(project.path("build/app.wasm").is_file());
}
