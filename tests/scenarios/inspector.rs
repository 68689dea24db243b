//! The inspector, the view element and the page of an approval link, in headless Chromium. The cases are in
//! `tests/browser`.

use std::process::Command;

use crate::support::repository;

#[test]
fn the_inspector_works_in_a_browser() {
    let run = Command::new("node")
        .args([
            "--test",
            "--test-reporter=spec",
            "tests/browser/inspector.test.js",
            "tests/browser/lifecycle.test.js",
            "tests/browser/transcript.test.js",
            "tests/browser/view-element.test.js",
            "tests/browser/views.test.js",
        ])
        .env("LOOM", env!("CARGO_BIN_EXE_loom"))
        .current_dir(repository())
        .output()
        .expect("node is on PATH");
    let out = String::from_utf8_lossy(&run.stdout);
    let errors = String::from_utf8_lossy(&run.stderr);
    assert!(run.status.success(), "{out}{errors}");
}
