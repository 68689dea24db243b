//! What callers of the API and the command line are told, and what they may see.

use loom_manifest::{Rate, Size, Span};
use serde_json::{Value, json};

use crate::support::{assert_has, ops::*, project::Project};

#[test]
fn case_an_ambiguous_unit_is_refused() {
    let span = |text: &str| Span::try_from(text.to_owned()).map(|span| span.0);
    let size = |text: &str| Size::try_from(text.to_owned()).map(|size| size.0);
    assert_has(span("1h 5M").unwrap_err(), "write `1h 5m` for minutes, or `1h 5months`");
    assert_has(Rate::try_from("5/M".to_owned()).unwrap_err(), "`5/m` for minutes, or `5/months`");
    for text in ["", "5", "1 30s", "18446744073709551615s 1000ms"] {
        assert_has(span(text).unwrap_err(), "is not a duration");
    }
    for (text, ms) in [("0", 0), ("500us", 1), ("1.5 s", 1500), (" 1h30m 2s ", 5_402_000)] {
        assert_eq!(span(text), Ok(ms), "{text}");
    }
    for text in ["64m", "64M", "64 Mb", "64Mib"] {
        assert_has(size(text).unwrap_err(), "write `64MiB` or `64MB`");
    }
    assert_has(size("0.5").unwrap_err(), "less than one byte");
    for (text, bytes) in [("0", 0), ("7b", 7), ("2kB", 2000), ("2mb", 2_000_000), ("2Ki", 2048)] {
        assert_eq!(size(text), Ok(bytes), "{text}");
    }
    // A deployment stores each value as it is displayed.
    for value in [0, 1, 5 * 2_630_016_000, 64_000_000, 64 << 20, u64::MAX] {
        assert_eq!(span(&Span(value).to_string()), Ok(value));
        assert_eq!(size(&Size(value).to_string()), Ok(value));
    }

    let project = Project::new();
    let server = project.serve(&[]);
    server.get("/v1/executions?newerThan=5M").refused(400, "ambiguous");
    server.post("/v1/executions?wait=5M", json!({"flow": "echo"})).refused(400, "ambiguous");
    project.line("ls --older-than 5M").exits(2).says("ambiguous");
    project.edit("[tools.once]", "[tools.once]\ntimeout = '5M'");
    project.line("deploy").exits(2).says("write `5m` for minutes, or `5months`");
}

#[test]
fn case_a_start_says_that_it_joined() {
    let project = Project::new();
    let server = project.serve(&[]);
    for (id, ops) in [("ended", json!([])), ("open", json!([call(gate("g"))]))] {
        assert_eq!(server.run(id, ops.clone())["joined"], Value::Null);
        assert_eq!(server.run(id, ops.clone())["joined"], true);
        let start = json!({"flow": "script", "id": id, "input": ops});
        let rpc = json!({"jsonrpc": "2.0", "id": 1, "method": "execution.start", "params": start});
        assert_eq!(server.post("/rpc", rpc).ok()["result"]["joined"], true);
        let run = server.post("/v1/runs", json!({"start": start})).ok();
        assert_eq!(run, json!({"executionId": id, "joined": true}));
    }
    for verb in ["run", "start"] {
        let line = format!("{verb} script --id {verb} --input [] --json");
        let first = project.line(&line).exits(0);
        assert!(!first.err.contains("joined") && !first.out.contains("joined"), "{first:?}");
        assert_eq!(project.line(&line).says("joined: ").output()["joined"], true);
    }
    assert_eq!(
        server.loom(&["run", "script", "--id", "run", "--input", "[]"]).says("joined: ").output(),
        json!([])
    );
}

#[test]
fn case_an_unpublished_surface_differs_from_an_empty_one() {
    let project = Project::new();
    let server = project.serve(&[]);
    let patch = json!({"surface": "ui", "op": "set", "path": "", "value": {}});
    server.run("e", json!([call(gate("g")), {"emit": ["SURFACE_PATCH", {"json": patch}]}]));
    assert_eq!(server.get("/v1/executions/e/surfaces/ui").ok()["published"], false);
    assert_eq!(project.line("surface e").exits(2).says("has not published a surface `ui`").out, "");
    let mut stream = server.stream("/v1/executions/e/surfaces/ui/stream", &[]);
    assert_eq!(stream.next().unwrap().data["published"], false);

    server.post("/v1/executions/e/resume", json!({"gate": "g"})).ok();
    assert_eq!(stream.next().unwrap().data["published"], true);
    assert_eq!(project.line("surface e").output(), json!({}));
    let misspelt = project.line("surface e iu --json").exits(2).says("it has published `ui`");
    assert_eq!(misspelt.lines()[0]["others"], json!(["ui"]));
}

#[test]
fn case_a_misspelt_filter_is_refused() {
    let project = Project::new();
    project.run("e", &json!([])).exits(0);
    for command in ["ls", "stats", "cancel"] {
        project.line(&format!("{command} --flow scrpit")).exits(2).says("did you mean `script`");
    }
    project.line("ls --tenant acme").exits(2).says("there is no [tenants.acme]");
    assert_eq!(project.ids("--flow echo"), "");
    assert_eq!(project.ids("--flow script --status failed"), "");
}

#[test]
fn case_a_closed_pipe_leaves_the_exit_code_true() {
    let project = Project::new();
    project.run("done", &json!([])).exits(0);
    project.run("failed", &json!(7)).exits(1);
    for (command, code) in [
        ("run script --id failed --input 7 --json", 1),
        ("doctor", 1),
        ("diff done failed", 1),
        ("logs done", 0),
    ] {
        // The reader has exited before the command starts.
        project.shell(&format!("exec 3> >(true); wait $!; loom {command} >&3")).exits(code);
    }
}
