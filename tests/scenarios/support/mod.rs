//! The harness that the scenarios share.
//!
//! A typical scenario makes a [`project::Project`], which is a temporary folder with a manifest and a mock
//! server. It runs the real `loom` binary there and checks the result. It seldom needs a guest of its own,
//! because the flow `script` runs a list of [`ops`] and returns what each of them produced:
//!
//! ```ignore
//! let project = Project::new();
//! // Exit code 3 means that the execution is waiting.
//! project.run("e", &json!([call(ask("once", "charge")), call(gate("g"))])).exits(3);
//! assert_eq!(project.line("resume e g").output(), json!(["charge", null]));
//! assert_eq!(project.mock.count("charge"), 1);
//! ```
//!
//! | To do this | Use |
//! |---|---|
//! | Count, hold or answer the requests that tools send | [`mock`] |
//! | Script a model's answers | [`model`] |
//! | Call the HTTP API | [`server`] |
//! | Run the same flow in each SDK | [`languages`] |
//! | Control the clock, or crash at an exact commit | [`sim`] |
//!
//! To wait for another process, call [`until`] instead of sleeping. `scripts/test` runs the scenarios a
//! second time on PostgreSQL, so list a scenario in `not-on-postgres.txt` if it needs SQLite's files.

#[path = "../../support/intercept.rs"]
mod intercept;
pub mod languages;
pub mod mock;
pub mod model;
pub mod ops;
#[path = "../../support/postgres.rs"]
pub mod postgres;
pub mod project;
pub mod server;
mod services;
pub mod sim;

use std::{
    path::{Path, PathBuf},
    process::Command,
    sync::Once,
    time::{Duration, Instant},
};

pub fn repository() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../..").canonicalize().unwrap()
}

/// Returns the full form of a path in the repository. The first call builds every guest.
pub fn built(path: &str) -> PathBuf {
    static BUILD: Once = Once::new();
    BUILD.call_once(|| {
        let build = Command::new(repository().join("scripts/build-guests")).output().unwrap();
        assert!(build.status.success(), "{}", String::from_utf8_lossy(&build.stderr));
    });
    repository().join(path)
}

/// Returns the bytes of the `script` component, as version 1 or 2.
pub fn script(version: u8) -> Vec<u8> {
    let mut bytes = std::fs::read(built("tests/guests/script/build/script.wasm")).unwrap();
    let marker = b"script-version-";
    let at = bytes.windows(marker.len()).position(|window| window == marker).unwrap();
    bytes[at + marker.len()] = b'0' + version;
    bytes
}

/// Waits until `condition` holds. The time limit is there only to turn a hang into a failure.
#[track_caller]
pub fn until(what: &str, mut condition: impl FnMut() -> bool) {
    let started = Instant::now();
    while !condition() {
        assert!(started.elapsed() < Duration::from_secs(180), "never happened: {what}");
        std::thread::sleep(Duration::from_millis(2));
    }
}

#[track_caller]
pub fn assert_has(text: impl ToString, part: &str) {
    let text = text.to_string();
    assert!(text.contains(part), "{part:?} is not in:\n{text}");
}
