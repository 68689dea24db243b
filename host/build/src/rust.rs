//! Builds Rust. For the target `wasm32-wasip2`, cargo produces a component by itself.

use std::{
    fs, io,
    path::{Path, PathBuf},
    process::{Command, Stdio},
};

use serde::Deserialize;

use crate::{BuildJob, Result, io_error};

const TARGET: &str = "wasm32-wasip2";

/// The JSON message that cargo prints for each crate that it has built or found up to date.
#[derive(Deserialize)]
struct Artifact {
    manifest_path: PathBuf,
    #[serde(rename = "target")]
    crate_info: CrateInfo,
    filenames: Vec<PathBuf>,
}

#[derive(Deserialize)]
struct CrateInfo {
    crate_types: Vec<String>,
}

/// Runs cargo, and returns the component's bytes.
pub(crate) fn build(job: &BuildJob) -> Result<Vec<u8>> {
    let source = job.source.display();
    let mut cargo = Command::new("cargo");
    // Cargo runs in the crate's folder, so that the crate's `rust-toolchain.toml` and `.cargo` apply.
    cargo.current_dir(&job.folder).stderr(Stdio::inherit());
    cargo.args(["build", "--release", "--target", TARGET, "--message-format=json-render-diagnostics"]);
    let output = cargo.output().map_err(|error| match error.kind() {
        io::ErrorKind::NotFound => format!(
            "Rust needs cargo, which is missing; install rustup from https://rustup.rs, \
             then run `rustup target add {TARGET}`"
        ),
        _ => io_error("run", Path::new("cargo"))(error),
    })?;
    if !output.status.success() {
        return Err(if is_target_missing(job) {
            format!("Rust's target for components is missing; run `rustup target add {TARGET}`")
        } else {
            format!("{source} did not compile; correct the errors that cargo reported")
        });
    }

    let manifest = fs::canonicalize(&job.source).map_err(io_error("find", &job.source))?;
    let Some(component) = find_component(&output.stdout, &manifest) else {
        return Err(format!(
            "{source} does not build a component; \
             name a package that has `crate-type = [\"cdylib\"]` in `[lib]`"
        ));
    };
    fs::read(&component).map_err(io_error("read", &component))
}

/// Searches cargo's `messages` for the `.wasm` file of the package whose `Cargo.toml` is `manifest`.
fn find_component(messages: &[u8], manifest: &Path) -> Option<PathBuf> {
    for line in messages.split(|&byte| byte == b'\n') {
        let Ok(artifact) = serde_json::from_slice::<Artifact>(line) else { continue };
        let is_cdylib = artifact.crate_info.crate_types.iter().any(|kind| kind == "cdylib");
        if !is_cdylib || !fs::canonicalize(&artifact.manifest_path).is_ok_and(|path| path == manifest) {
            continue;
        }
        for file in artifact.filenames {
            if file.extension().is_some_and(|extension| extension == "wasm") {
                return Some(file);
            }
        }
    }
    None
}

fn is_target_missing(job: &BuildJob) -> bool {
    let mut rustc = Command::new("rustc");
    rustc.current_dir(&job.folder).args(["--print", "target-libdir", "--target", TARGET]);
    let Ok(output) = rustc.output() else { return false };
    let libraries = String::from_utf8_lossy(&output.stdout);
    output.status.success() && !Path::new(libraries.trim()).exists()
}
