//! The Python client, as its users get it: built into a wheel, and installed outside the repository.
//!
//! The cases are the pytest files in `clients/python/tests`.

use std::{fs, os::unix::fs::symlink, path::Path};

use crate::support::{assert_has, project::Project, repository};

/// Copies the sources under `folder`, so that nothing is built in the repository.
fn copy_sources(folder: &Path, to: &Path) {
    for file in loom_build::files_in(folder) {
        let copy = to.join(file.strip_prefix(folder).unwrap());
        fs::create_dir_all(copy.parent().unwrap()).unwrap();
        fs::copy(file, copy).unwrap();
    }
}

/// Makes a project that has the tests, and a virtual environment in `venv` that has the client's wheel.
fn project_with_client() -> Project {
    let wheels = repository().join("target/python-wheels");
    assert!(wheels.exists(), "run `pip download` for {}, as scripts/test does", wheels.display());
    let project = Project::bare();
    copy_sources(&repository().join("clients/python"), &project.path("source"));
    copy_sources(&repository().join("clients/python/tests"), &project.path(""));
    project.set_variable("PIP_NO_INDEX", "1");
    project.set_variable("PIP_FIND_LINKS", wheels.to_str().unwrap());
    let install = "python3 -m venv venv &&
        venv/bin/pip wheel --no-deps --wheel-dir dist ./source &&
        venv/bin/pip install --no-compile dist/loom_client-*.whl mypy pytest &&
        rm -r source";
    project.shell(install).exits(0);
    project
}

#[track_caller]
fn pytest(project: &Project, files: &str) {
    let run = project.shell(&format!("venv/bin/pytest --quiet --tb=short {files}"));
    assert_eq!(run.code, Some(0), "{}\n{}", run.out, run.err);
}

#[test]
fn the_installed_python_client_passes_strict_mypy_and_its_tests() {
    let project = project_with_client();
    for name in ["shop", "awkward"] {
        project.line(&format!("client --lang python {name} --out {name}_client.py")).exits(0);
    }
    project.shell("venv/bin/mypy --strict consumer.py").exits(0);
    project.line("build python_flows").exits(0);
    // A command has a time limit, so the files run in groups.
    pytest(&project, "test_client.py test_retries.py test_worker.py test_generated.py test_end_users.py");
    pytest(&project, "test_testing.py test_python_flows.py");
    pytest(&project, "test_crashes.py");
}

#[test]
fn awkward_schemas_give_typescript_that_strict_tsc_accepts() {
    let project = Project::bare();
    copy_sources(&repository().join("clients/python/tests/awkward"), &project.path(""));
    project.line("client --lang ts --out generated.ts").exits(0);
    assert_has(project.read("generated.ts"), "*\\/ throw 1;");

    // The TypeScript client's own scenarios use the real package. Here, only the generated types matter.
    project.write(
        "package.d.ts",
        r#"declare module "loom-client" {
            export interface ClientOptions {}
            export class Client<Api> { constructor(options?: ClientOptions); }
        }"#,
    );
    symlink(repository().join("node_modules"), project.path("node_modules")).unwrap();
    let options = "--strict --noEmit --target es2022 --module preserve --allowImportingTsExtensions";
    project.shell(&format!("node_modules/.bin/tsc {options} consumer.ts package.d.ts")).exits(0);
}
