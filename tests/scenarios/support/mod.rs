//! What the scenarios share.

pub mod languages;
#[path = "../../support/meddled.rs"]
mod meddled;
pub mod mock;
pub mod model;
pub mod ops;
#[path = "../../support/postgres.rs"]
pub mod postgres;
pub mod project;
pub mod server;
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

/// A path in the repository, once every guest is built.
pub fn built(path: &str) -> PathBuf {
    static BUILD: Once = Once::new();
    BUILD.call_once(|| {
        let build = Command::new(repository().join("scripts/build-guests")).output().unwrap();
        assert!(build.status.success(), "{}", String::from_utf8_lossy(&build.stderr));
    });
    repository().join(path)
}

/// The `script` component, as version 1 or 2.
pub fn script(version: u8) -> Vec<u8> {
    let mut bytes = std::fs::read(built("tests/guests/script/build/script.wasm")).unwrap();
    let marker = b"script-version-";
    let at = bytes.windows(marker.len()).position(|window| window == marker).unwrap();
    bytes[at + marker.len()] = b'0' + version;
    bytes
}

/// Waits for `condition`. The limit only turns a hang into a failure.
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
