//! The SDK probes. A probe is a test guest that exercises one SDK, and each language has one.

use std::{
    path::{Path, PathBuf},
    sync::OnceLock,
};

use super::{built, project::Project, repository};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Language {
    Rust,
    JavaScript,
    Python,
    C,
}

/// Returns the path of a language's probe, a `.wasm` file. Each probe is built and compiled only once.
pub fn probe(language: Language) -> &'static str {
    static PROBES: [OnceLock<PathBuf>; 4] = [const { OnceLock::new() }; 4];
    let build = || {
        let source = match language {
            Language::Rust => return built("tests/guests/sdk/build/sdk_probe.wasm"),
            Language::JavaScript => "sdk-js/probe.ts",
            Language::Python => "sdk-python/probe.py",
            Language::C => "sdk-c/probe.c",
        };
        let project = Project::bare();
        let source = repository().join("tests/guests").join(source);
        let output = project.loom(&["build", source.to_str().unwrap(), "--json"]).output();
        let output = output["output"].as_str().unwrap();
        project.loom(&["deploy", output]).exits(0);
        Path::new(output).into()
    };
    PROBES[language as usize].get_or_init(build).to_str().unwrap()
}
