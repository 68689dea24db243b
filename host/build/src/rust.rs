//! Rust: cargo makes the component itself, for the target `wasm32-wasip2`.

use std::{
    fs, io,
    path::{Path, PathBuf},
    process::{Command, Stdio},
};

use serde::Deserialize;

use crate::{Job, Result, failed};

const TARGET: &str = "wasm32-wasip2";

/// The message that cargo prints for each crate that is built or already fresh.
#[derive(Deserialize)]
struct Artifact {
    manifest_path: PathBuf,
    target: Target,
    filenames: Vec<PathBuf>,
}

#[derive(Deserialize)]
struct Target {
    crate_types: Vec<String>,
}

/// The component's bytes.
pub(crate) fn build(job: &Job) -> Result<Vec<u8>> {
    let mut cargo = Command::new("cargo");
    // From the crate's folder, so that its `rust-toolchain.toml` and `.cargo` apply.
    cargo.current_dir(&job.folder).stderr(Stdio::inherit());
    cargo.args(["build", "--release", "--target", TARGET, "--message-format=json-render-diagnostics"]);
    let built = cargo.output().map_err(|error| match error.kind() {
        io::ErrorKind::NotFound => format!(
            "Rust needs cargo, which is missing; install rustup from https://rustup.rs, \
             then run `rustup target add {TARGET}`"
        ),
        _ => failed("run", Path::new("cargo"))(error),
    })?;
    if !built.status.success() {
        return Err(if lacks_target(job) {
            format!("Rust's target for components is missing; run `rustup target add {TARGET}`")
        } else {
            format!("{} did not compile; correct what cargo reports", job.source.display())
        });
    }

    let manifest = fs::canonicalize(&job.source).map_err(failed("find", &job.source))?;
    let component = (built.stdout.split(|&byte| byte == b'\n'))
        .filter_map(|line| serde_json::from_slice::<Artifact>(line).ok())
        .filter(|artifact| artifact.target.crate_types.iter().any(|it| it == "cdylib"))
        .filter(|artifact| fs::canonicalize(&artifact.manifest_path).is_ok_and(|it| it == manifest))
        .flat_map(|artifact| artifact.filenames)
        .find(|file| file.extension().is_some_and(|it| it == "wasm"))
        .ok_or_else(|| {
            let source = job.source.display();
            format!(
                "{source} makes no component; name a package that has `crate-type = [\"cdylib\"]` in `[lib]`"
            )
        })?;
    fs::read(&component).map_err(failed("read", &component))
}

fn lacks_target(job: &Job) -> bool {
    let mut rustc = Command::new("rustc");
    let asked =
        rustc.current_dir(&job.folder).args(["--print", "target-libdir", "--target", TARGET]).output();
    asked.is_ok_and(|it| {
        it.status.success() && !Path::new(String::from_utf8_lossy(&it.stdout).trim()).exists()
    })
}
