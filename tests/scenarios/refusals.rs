//! Bad input gets one message with the fix, exit 2, and nothing stored.

use serde_json::json;

use crate::support::{ops::*, project::Project};

#[track_caller]
fn refused(project: &Project, args: &[&str], parts: &[&str]) {
    let ran = parts.iter().fold(project.loom(args).exits(2), |ran, part| ran.says(part));
    assert_eq!((ran.err.matches("error: ").count(), &*ran.out), (1, ""), "{}", ran.err);
    assert!(!project.path(".loom/loom.db").exists(), "something was stored");
}

#[test]
fn a_file_that_is_not_a_loom_component() {
    let project = Project::empty();
    let wat = |text: &str| wat::parse_str(text).unwrap();
    let exporting_flow = |import| {
        wat(&format!(r#"(component {import} (instance $i) (export "loom:kernel/flow@1.0.0" (instance $i)))"#))
    };
    let files = [
        (b"#!/bin/sh".to_vec(), ["is not a WebAssembly component", "give the .wasm file"]),
        (Vec::new(), ["is not a WebAssembly component", "give the .wasm file"]),
        (wat("(module)"), ["is a core WebAssembly module", "--target wasm32-wasip2"]),
        (crate::support::script(1)[..9000].to_vec(), ["is not a component that Loom can run", "rebuild it"]),
        (
            wat(r#"(component (instance $i) (export "wasi:cli/run@0.2.0" (instance $i)))"#),
            ["it exports `wasi:cli/run@0.2.0`", "build it for the world"],
        ),
        (
            exporting_flow(r#"(import "acme:db/query" (instance (export "run" (func))))"#),
            ["acme:db/query", "use only loom.wit and WASI"],
        ),
        (exporting_flow(""), ["exports that do not match loom.wit", "rebuild it"]),
    ];
    for (bytes, [cause, fix]) in files {
        project.write("bad.wasm", bytes);
        refused(&project, &["run", "bad.wasm"], &["bad.wasm", cause, fix]);
        refused(&project, &["deploy", "bad.wasm"], &[cause]);
    }
    refused(&project, &["run", "absent.wasm"], &["there is no file absent.wasm", "build it"]);
    refused(&project, &["deploy"], &["there is no loom.toml"]);
    refused(&project, &["run", "order"], &["nothing is deployed"]);
    refused(&project, &["show", "e"], &["there is no execution", "loom ls"]);
    project.loom(&["ls"]).exits(0);
    assert!(!project.path(".loom").exists());
}

#[test]
fn a_manifest_that_does_not_fit_together() {
    let project = Project::new();
    let good = project.read("loom.toml");
    let mistakes: [(&str, &str, &[&str]); 12] = [
        ("[flows.echo]", "[flows.echo", &["loom.toml", "line 7"]),
        ("idempotent = true", "idempotant = true", &["unknown field `idempotant`", "`idempotent`"]),
        ("[tools.act]", "[tool.act]", &["unknown field `tool`", "`tools`"]),
        ("\"writer\", ", "\"wirter\", ", &["[flows.script]", "did you mean `writer`?"]),
        ("#FLOW", "children = [\"rellay\"]", &["did you mean `relay`?"]),
        ("[flows.relay]", "[flows.realy]", &["has no flow `realy`", "did you mean `relay`?"]),
        ("export = \"act\"", "export = \"acts\"", &["[tools.writer]", "did you mean `act`?"]),
        ("\"64MiB\"", "\"lots\"", &["is not a size", "64MiB"]),
        ("backoff = \"2ms\"", "max-attempts = 0", &["[tools.safe]", "1 or more"]),
        ("url = \"http", "url = \"ftp", &["[tools.once]", "is not a URL"]),
        ("host = \"out\"", "host = \"absent\"", &["absent is not a folder"]),
        ("[tools.once]", "[tools.once]\nmodule = \"script.wasm\"", &["either a `module` or a `url`"]),
    ];
    for (from, to, parts) in mistakes {
        project.write("loom.toml", &good);
        project.edit(from, to);
        refused(&project, &["run", "echo"], parts);
    }
}

#[test]
fn a_start_that_is_not_right() {
    let project = Project::new();
    project.write("two.json", "{}\n{}");
    project.write("utf16.json", b"\xff\xfe1\0");
    refused(&project, &["run", "ecko"], &["did you mean `echo`?"]);
    refused(&project, &["run", "echo", "--input", "{name: 1}"], &["--input is not JSON", "double quotes"]);
    refused(&project, &["run", "echo", "--input", "@two.json"], &["two.json is not JSON", "line 2"]);
    refused(&project, &["run", "echo", "--input", "@utf16.json"], &["save it as UTF-8"]);
    refused(&project, &["run", "echo", "--input", "@absent.json"], &["cannot read absent.json"]);
    refused(&project, &["run", "relay", "--input", "7"], &["does not fit its schema", "array"]);
    refused(&project, &["run", "v2.wasm"], &["--flow", "echo, relay, script"]);
    for id in ["", "a/b", "a~1", "a#1", "a\nb"] {
        refused(&project, &["run", "echo", "--id", id], &["the id"]);
    }
}

#[test]
fn an_id_is_joined_only_with_the_same_flow_and_input_and_a_refusal_deploys_nothing() {
    let project = Project::new();
    let ops = json!([call(ask("once", "a"))]);
    assert_eq!(project.run("e", &ops).output(), project.run("e", &ops).output());
    assert_eq!(project.mock.count("a"), 1);

    project.write("script.wasm", crate::support::script(2));
    project.run("e", &json!([])).exits(2).says("another input");
    project
        .loom(&["run", "echo", "--id", "e", "--input", &ops.to_string()])
        .exits(2)
        .says("runs the flow `script`");
    project.loom(&["run", "relay", "--input", "7"]).exits(2);
    let count = |table| project.sql(&format!("SELECT count(*) FROM {table}"));
    assert_eq!(["executions", "modules", "deployments"].map(count), ["1"; 3]);
}

#[test]
fn files_as_people_save_them_work() {
    let project = Project::new();
    let windows = |text: &str| format!("\u{feff}{}", text.replace('\n', "\r\n"));
    project.write("loom.toml", windows(&project.read("loom.toml")));
    project.write("mon entrée.json", windows("{\n  \"é\": 1\n}\n"));
    project.loom(&["run", "echo", "--id", "e", "--input", "@mon entrée.json"]).exits(0);
    let joined = project.shell("echo '{\"é\":1}' | loom run echo --id e --input - --json").output();
    assert_eq!(
        joined,
        json!({"executionId": "e", "status": "completed", "output": {"é": 1}, "joined": true})
    );
}
