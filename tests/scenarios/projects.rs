//! `loom new`, `build` and `dev`, and the examples that `loom` builds itself.

use std::fs;

use serde_json::json;

use crate::support::{project::Project, repository, until};

/// Creates a project from a template, outside the repository, and uses it as `loom new` says to.
fn template_works(language: &str, source: &str) {
    let project = Project::bare();
    project.loom(&["new", "my app", "--lang", language]).exits(0).says("cd 'my app'");
    // Cargo's own work is kept between runs of the tests.
    let target = format!("{}/template", env!("CARGO_TARGET_TMPDIR"));
    let inside = |command: &str| {
        project.shell(&format!(
            "cd 'my app' && export CARGO_TARGET_DIR='{target}' LOOM_DATA=../.loom && {command}"
        ))
    };
    let built = inside("loom build --json").output();
    assert_eq!(built["source"], source);
    inside("loom test").exits(0).says("1 of 1 passed");
    let input = r#"--input '{"name": "\"Zoë\""}'"#;
    assert_eq!(inside(&format!("loom run hello {input}")).output(), "Hello, \"Zoë\"!");
    inside("loom run hello --input {}").exits(2).says("\"name\" is a required property");
    let changes = inside("loom deploy --json").output()["changes"].take();
    assert_eq!(changes["changed"].as_array().unwrap().len(), 0, "the same source is the same module");

    let elsewhere = Project::bare();
    fs::copy(project.path("my app").join(built["output"].as_str().unwrap()), elsewhere.path("a.wasm"))
        .unwrap();
    assert_eq!(elsewhere.shell(&format!("loom run a.wasm {input}")).output(), "Hello, \"Zoë\"!");
}

#[test]
fn the_script_templates_work() {
    template_works("ts", "hello.ts");
    template_works("js", "hello.js");
}

#[test]
fn the_python_template_works() {
    template_works("python", "app.py");
}

#[test]
fn the_c_template_works() {
    template_works("c", "main.c");
}

#[test]
fn the_rust_template_works() {
    template_works("rust", "Cargo.toml");
}

#[test]
fn a_script_needs_no_other_program() {
    let script = r#"loom=$(command -v loom); PATH=; $loom new . --lang ts && $loom build && $loom test"#;
    Project::bare().shell(script).exits(0).says("1 of 1 passed");
}

#[test]
fn new_and_build_refuse_to_overwrite_or_do_nothing() {
    let project = Project::bare();
    project.write("hello.ts", "mine");
    project.loom(&["new", ".", "--lang", "ts"]).exits(2).says("hello.ts exists already");
    assert!(project.read("hello.ts") == "mine" && !project.path("loom.toml").exists());
    project.loom(&["build"]).exits(2).says("there is no loom.toml");
    project.loom(&["build", "hello.ts", "-o", "hello.ts"]).exits(2).says("does not end in .wasm");
    project.write("loom.toml", "flows.a.module = 'a.wasm'");
    project.loom(&["build"]).exits(2).says("names none");
    project.write("loom.toml", "flows.a.module = 'hello.ts'\nflows.b.module = 'hello.js'");
    project.loom(&["build"]).exits(2).says("would both be written");
}

#[test]
fn dev_redeploys_at_each_change_survives_a_mistake_and_runs_what_is_due() {
    let project = Project::bare();
    project.loom(&["new", ".", "--lang", "ts"]).exits(0);
    let dev = project.spawn(&["dev"]);
    let source = project.read("hello.ts");
    let greets = |greeting: &str| {
        until(greeting, || {
            let started = project.loom(&["start", "hello", "--input", r#"{"name": "Ada"}"#]);
            started.code == Some(0) && {
                let id = started.out.trim();
                project.await_event(id, "EXECUTION_COMPLETED");
                project.show(id)["output"] == greeting
            }
        });
    };
    greets("Hello, Ada!");
    project.write("hello.ts", source.replace("Hello", "${"));
    dev.await_stderr("hello.ts:9:");
    greets("Hello, Ada!");
    project.write("hello.ts", source.replace("Hello", "Welcome"));
    greets("Welcome, Ada!");
    dev.signal("INT");
    assert_eq!(dev.wait().exits(130).out.matches("version").count(), 2);
}

#[test]
fn every_example_that_loom_builds_runs_and_passes_its_scenarios() {
    let receipt = json!({"reservation": "res-1001", "payment": "pay-1001", "tracking": "trk-1001"});
    let mut outputs = serde_json::Map::new();
    for folder in fs::read_dir(repository().join("examples-guests")).unwrap().map(|it| it.unwrap().path()) {
        // An example with a `start` script is an application, and has a scenario file of its own.
        if folder.join("Cargo.toml").exists() || folder.join("start").exists() {
            continue;
        }
        let project = Project::bare();
        let path = folder.to_str().unwrap();
        let progress = project
            .loom(&["run", path, "--json", "--input", &format!("@{path}/input.json")])
            .lines()
            .remove(0);
        let output = progress.get("output").unwrap_or(&progress["waiting"][0]["on"]).clone();
        outputs.insert(folder.file_name().unwrap().to_str().unwrap().into(), output);
        if folder.join("tests").exists() {
            project.loom(&["test", "--project", path]).exits(0);
        }
    }
    assert_eq!(
        json!(outputs),
        json!({"assistant": "__loom_blocked__", "checkout": "expired", "countdown": "liftoff", "order-py": receipt, "order-ts": receipt, "refund": "approval", "reminder-c": {"done": false, "reminders": 2}, "sales": null})
    );
}
