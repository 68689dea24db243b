//! The same probe in every language.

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

/// A language's probe as a `.wasm` file, built and compiled once.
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
