//! Views as A2UI, against the protocol's official schemas and renderer. The cases are in `tests/protocols`.

use std::fs;

use crate::support::{project::Project, repository};

/// Serves the project in `tests/protocols`, and runs one of that folder's test files against it.
pub fn run_protocol_tests(file: &str) {
    let folder = repository().join("tests/protocols");
    let project = Project::bare();
    for name in ["loom.toml", "flows.ts", "order.json"] {
        fs::copy(folder.join(name), project.path(name)).unwrap();
    }
    fs::create_dir(project.path("signals")).unwrap();
    let server = project.serve(&[]);
    project.set_variable("LOOM", env!("CARGO_BIN_EXE_loom"));
    project.set_variable("LOOM_SERVER", &server.url);
    project.set_variable("LOOM_TOKEN", &server.token);
    let file = folder.join(file);
    project.spawn_program("node", &["--test-reporter=spec", file.to_str().unwrap()]).wait().exits(0);
}

#[test]
fn the_official_renderer_draws_a_view_and_acts_on_it() {
    run_protocol_tests("a2ui.test.js");
}
