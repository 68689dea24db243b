//! The npm package `loom-client` works once it is packed and installed outside the checkout. The application that
//! uses it, and its vitest tests, are in `tests/guests/client-ts`.

use std::{fs, os::unix::fs::symlink, path::Path, process::Command};

use crate::support::{assert_has, project::Project, repository};

/// Runs a command line in `folder`, and fails the test unless it succeeds.
fn run(folder: &Path, line: &str) {
    let mut command = Command::new("sh");
    for (name, _) in std::env::vars_os().filter(|(name, _)| name.to_string_lossy().starts_with("LOOM_")) {
        command.env_remove(name);
    }
    command.env("LOOM_BIN", env!("CARGO_BIN_EXE_loom")).env("NO_COLOR", "1");
    let run = command.args(["-c", line]).current_dir(folder).output().unwrap();
    let out = String::from_utf8_lossy(&run.stdout);
    let errors = String::from_utf8_lossy(&run.stderr);
    assert!(run.status.success(), "`{line}` failed:\n{out}{errors}");
}

/// Returns a copy of the application, with the package installed from its tarball.
fn install() -> Project {
    let project = Project::bare();
    let source = repository().join("tests/guests/client-ts");
    for file in loom_build::files_in(&source) {
        let copy = project.path("").join(file.strip_prefix(&source).unwrap());
        fs::create_dir_all(copy.parent().unwrap()).unwrap();
        fs::copy(file, copy).unwrap();
    }
    let package = repository().join("clients/ts");
    assert!(package.join("node_modules").exists(), "run `npm ci --prefix clients/ts`, as scripts/test does");
    let folder = project.path("");
    run(&package, &format!("npm pack --pack-destination '{}'", folder.display()));
    // The package has no dependencies, so this needs no registry.
    run(&folder, "npm install --offline --no-audit --no-fund ./loom-client-*.tgz");
    for name in ["vitest", "@types"] {
        symlink(package.join("node_modules").join(name), folder.join("node_modules").join(name)).unwrap();
    }
    for name in ["typescript", "zod", "esbuild"] {
        symlink(repository().join("node_modules").join(name), folder.join("node_modules").join(name))
            .unwrap();
    }
    project
}

#[test]
fn the_installed_package_passes_strict_tsc_and_its_vitest_tests() {
    let project = install();
    let folder = project.path("");
    project.loom(&["client", "--lang", "ts", "--out", "api.ts"]).exits(0);
    // This writes the types of the module "loom".
    project.loom(&["build"]).exits(0);
    run(&folder, "node node_modules/typescript/bin/tsc");
    let entries = "tests/support/without-node.ts tests/support/page.js";
    run(
        &folder,
        &format!("node_modules/esbuild/bin/esbuild --bundle --platform=browser --outdir=build/web {entries}"),
    );
    // A bundler drops a bare import unless the package says that it has side effects.
    assert_has(project.read("build/web/page.js"), r#"customElements.define("loom-view""#);
    // The limits only turn a hang into a failure.
    let limits = "--testTimeout 120000 --hookTimeout 120000";
    run(&folder, &format!("node node_modules/vitest/vitest.mjs run --dir tests --maxWorkers 2 {limits}"));
}
