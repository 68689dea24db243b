//! Builds C. Clang compiles a core module for WASI 0.1, and this file wraps that as a component.
//!
//! Rust crates generate the bindings and do the wrapping, so a user needs only clang.

use std::{
    env, fs,
    path::{Path, PathBuf},
    process::{Command, Stdio},
};

use wasi_preview1_component_adapter_provider::{
    WASI_SNAPSHOT_PREVIEW1_ADAPTER_NAME as ADAPTER_NAME, WASI_SNAPSHOT_PREVIEW1_REACTOR_ADAPTER as ADAPTER,
};
use wit_bindgen_core::{Files, wit_parser::Resolve};
use wit_component::ComponentEncoder;

use crate::{BuildJob, Result, io_error, sdk, write};

const INSTALL_HINT: &str = "run `apt-get install clang-19 lld-19 wasi-libc libclang-rt-19-dev-wasm32` \
                            (Debian), or set WASI_SDK to the folder of a wasi-sdk";
/// An unused result is an error, because that catches an operation that is never awaited.
const COMPILE_FLAGS: [&str; 3] = ["-O2", "-Wall", "-Werror=unused-result"];
/// The stack comes first in memory, so that an overflow traps instead of overwriting data.
const LINK_FLAGS: [&str; 2] =
    ["-mexec-model=reactor", "-Wl,--stack-first,-z,stack-size=1048576,--strip-debug"];

/// Lists the source and every file that it includes, even from outside the project.
pub(crate) fn inputs(job: &BuildJob) -> Result<Vec<PathBuf>> {
    let mut clang = clang(job)?;
    clang.args(COMPILE_FLAGS).args(["-MM", "-MT", "all"]).arg(&job.source);
    let output = clang.output().map_err(io_error("run", Path::new(clang.get_program())))?;
    if !output.status.success() {
        // `build` will fail too, and it shows clang's errors.
        return Ok(Vec::new());
    }
    Ok(prerequisites(&String::from_utf8_lossy(&output.stdout)))
}

/// Compiles the source, and returns the component's bytes.
pub(crate) fn build(job: &BuildJob) -> Result<Vec<u8>> {
    let scratch = tempfile::tempdir().map_err(io_error("write in", &env::temp_dir()))?;
    let output = scratch.path().join("module.wasm");
    let bindings = write_bindings(job)?;

    let mut clang = clang(job)?;
    clang.args(COMPILE_FLAGS).args(LINK_FLAGS).arg("-o").arg(&output);
    clang.arg(&job.source).args(sdk_sources(job));
    clang.arg("-iquote").arg(&bindings);
    clang.arg(bindings.join("app.c")).arg(bindings.join("app_component_type.o"));
    // Without the folder's path, the same source gives the same fingerprint in any folder.
    clang.arg(format!("-ffile-prefix-map={}/=", job.folder.display()));
    let status = clang.status().map_err(io_error("run", Path::new(clang.get_program())))?;
    if !status.success() {
        check_toolchain(job, scratch.path())?;
        return Err(format!(
            "{} did not compile; correct the errors that clang reported",
            job.source.display()
        ));
    }

    let core_module = fs::read(&output).map_err(io_error("read", &output))?;
    ComponentEncoder::default()
        .validate(true)
        .module(&core_module)
        .and_then(|encoder| encoder.adapter(ADAPTER_NAME, ADAPTER)?.encode())
        .map_err(|error| format!("cannot make a component from {}: {error:#}", job.source.display()))
}

/// Returns a clang command that compiles for WASI and can find `loom.h`.
fn clang(job: &BuildJob) -> Result<Command> {
    let wasi_sdk = env::var_os("WASI_SDK").filter(|folder| !folder.is_empty());
    let programs = match &wasi_sdk {
        Some(folder) => vec![Path::new(folder).join("bin/clang")],
        None => vec!["clang-19".into(), "clang".into()],
    };
    // Debian 12 installs its libc only under the target's older name.
    let target_flag = if wasi_sdk.is_some() { "--target=wasm32-wasip1" } else { "--target=wasm32-wasi" };
    let Some(program) =
        programs.iter().find(|program| Command::new(program).arg("--version").output().is_ok())
    else {
        return Err(format!("C needs {}, which is missing; {INSTALL_HINT}", programs[0].display()));
    };
    let mut clang = Command::new(program);
    clang.arg(target_flag).arg("-I").arg(&job.sdk).stdin(Stdio::null());
    Ok(clang)
}

/// Builds a trivial file. If even that fails, the toolchain is at fault and the user's source is not.
fn check_toolchain(job: &BuildJob, scratch: &Path) -> Result<()> {
    let source = scratch.join("check.c");
    write(&source, b"#include <stdlib.h>\n")?;
    let output = clang(job)?.args(LINK_FLAGS).arg(&source).arg("-o").arg(scratch.join("check.wasm")).output();
    if output.is_ok_and(|output| output.status.success()) {
        return Ok(());
    }
    Err(format!("clang lacks its linker or libraries for WebAssembly; {INSTALL_HINT}"))
}

/// Lists the SDK's `.c` files. The names come from the embedded SDK, because the unpacked folder may
/// also hold files of an older SDK.
fn sdk_sources(job: &BuildJob) -> impl Iterator<Item = PathBuf> {
    let paths = sdk::files("c").into_iter().map(|file| job.sdk.join(file.path));
    paths.filter(|path| path.extension().is_some_and(|extension| extension == "c"))
}

/// Generates the C bindings of the world `app`, and returns their folder.
fn write_bindings(job: &BuildJob) -> Result<PathBuf> {
    let mut wit = Resolve::default();
    let mut files = Files::default();
    let mut generate = || {
        let (package, _) = wit.push_path(job.wit.join("loom.wit"))?;
        let world = wit.select_world(&[package], Some("app"))?;
        wit_bindgen_c::Opts::default().build().generate(&mut wit, world, &mut files)
    };
    generate()
        .map_err(|error| format!("cannot generate C bindings from {}: {error:#}", job.wit.display()))?;
    let folder = job.folder.join("build/bindings");
    for (name, contents) in files.iter() {
        write(&folder.join(name), contents)?;
    }
    Ok(folder)
}

/// Parses a Makefile rule, and returns the files after the colon.
fn prerequisites(rule: &str) -> Vec<PathBuf> {
    // No path contains a NUL, so a NUL can stand for an escaped space while the rule is split.
    let rule = rule.replace("\\\n", " ").replace("\\ ", "\0").replace("\\#", "#").replace("$$", "$");
    rule.split_ascii_whitespace().skip(1).map(|path| path.replace('\0', " ").into()).collect()
}
