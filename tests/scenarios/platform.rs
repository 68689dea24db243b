//! Code gives the same results in Loom as on Node or CPython. The cases are in `tests/platform`.

use std::{path::Path, process::Command};

use serde_json::json;

use crate::support::{project::Project, repository};

/// Runs one of the files in `tests/platform` with Node's test runner.
fn assert_passes(file: &str) {
    let run = Command::new("node")
        .args(["--test", "--test-reporter=spec", file])
        .env("LOOM", env!("CARGO_BIN_EXE_loom"))
        .env("LOOM_TEST_CACHE", Path::new(env!("CARGO_TARGET_TMPDIR")).join("cache"))
        .env_remove("CASES")
        .env_remove("ONLY")
        .current_dir(repository().join("tests/platform"))
        .output()
        .expect("node is on PATH");
    let out = String::from_utf8_lossy(&run.stdout);
    let errors = String::from_utf8_lossy(&run.stderr);
    assert!(run.status.success(), "{out}{errors}");
}

#[test]
fn web_globals_and_node_modules_behave_as_on_node() {
    assert_passes("platform.test.js");
}

#[test]
fn modules_load_as_on_node() {
    assert_passes("loading.test.js");
}

#[test]
fn node_fs_reaches_a_tools_folders() {
    assert_passes("files.test.js");
}

#[test]
fn streams_in_flows_and_requests_keep_looms_guarantees() {
    assert_passes("streams.test.js");
}

#[test]
fn the_manuals_example_runs() {
    let source = repository().join("tests/guests/sdk-js/receipt.ts");
    let input = json!({"cents": 123_450, "paidAt": "2030-01-31T20:00:00Z"}).to_string();
    let output =
        Project::bare().loom(&["run", source.to_str().unwrap(), "--input", &input]).exits(0).output();
    let text = "1.234,50\u{a0}€ on 01/02/2030";
    assert_eq!(output, json!({"text": text, "digest": "211b306144fb9d1b30f3d257ff4b27ecfbe207a8"}));
}

#[test]
fn npm_packages_behave_as_on_node() {
    assert_passes("packages/packages.test.js");
}

#[test]
fn python_packages_behave_as_on_cpython() {
    assert_passes("python.test.js");
}
