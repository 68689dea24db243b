//! C: clang makes a core module for WASI 0.1, which is wrapped here as a component.
//!
//! The bindings and the wrapping come from crates, so that a user needs nothing but clang.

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

use crate::{Job, Result, failed, sdk, write};

const INSTALL: &str = "run `apt-get install clang-19 lld-19 wasi-libc libclang-rt-19-dev-wasm32` (Debian), \
                       or set WASI_SDK to the folder of a wasi-sdk";
/// An operation that is made but never awaited is an unused result.
const COMPILE: [&str; 3] = ["-O2", "-Wall", "-Werror=unused-result"];
/// With the stack first, an overflow traps instead of overwriting data.
const LINK: [&str; 2] = ["-mexec-model=reactor", "-Wl,--stack-first,-z,stack-size=1048576,--strip-debug"];

/// The source and whatever it includes, wherever that is.
pub(crate) fn inputs(job: &Job) -> Result<Vec<PathBuf>> {
    let mut clang = clang(job)?;
    let listed = clang.args(COMPILE).args(["-MM", "-MT", "all"]).arg(&job.source).output();
    let listed = listed.map_err(failed("run", Path::new(clang.get_program())))?;
    // `build` then fails too, and shows why.
    if !listed.status.success() {
        return Ok(Vec::new());
    }
    Ok(prerequisites(&String::from_utf8_lossy(&listed.stdout)))
}

/// The component's bytes.
pub(crate) fn build(job: &Job) -> Result<Vec<u8>> {
    let scratch = tempfile::tempdir().map_err(failed("write in", &env::temp_dir()))?;
    let module = scratch.path().join("module.wasm");
    let bindings = write_bindings(job)?;

    let mut clang = clang(job)?;
    clang.args(COMPILE).args(LINK).arg("-o").arg(&module).arg(&job.source).args(sdk_sources(job));
    clang.arg("-iquote").arg(&bindings).args(["app.c", "app_component_type.o"].map(|it| bindings.join(it)));
    // The same source gives the same fingerprint in any folder.
    clang.arg(format!("-ffile-prefix-map={}/=", job.folder.display()));
    if !clang.status().map_err(failed("run", Path::new(clang.get_program())))?.success() {
        check_toolchain(job, scratch.path())?;
        return Err(format!("{} did not compile; correct what clang reports", job.source.display()));
    }

    let module = fs::read(&module).map_err(failed("read", &module))?;
    ComponentEncoder::default()
        .validate(true)
        .module(&module)
        .and_then(|encoder| encoder.adapter(ADAPTER_NAME, ADAPTER)?.encode())
        .map_err(|error| format!("{} does not make a component: {error:#}", job.source.display()))
}

/// A clang that targets WASI and finds `loom.h`.
fn clang(job: &Job) -> Result<Command> {
    let (programs, target) = match env::var_os("WASI_SDK").filter(|it| !it.is_empty()) {
        Some(folder) => (vec![Path::new(&folder).join("bin/clang")], "--target=wasm32-wasip1"),
        // Debian 12 has its libc under the target's older name only.
        None => (vec!["clang-19".into(), "clang".into()], "--target=wasm32-wasi"),
    };
    let Some(program) = programs.iter().find(|it| Command::new(it).arg("--version").output().is_ok()) else {
        return Err(format!("C needs {}, which is missing; {INSTALL}", programs[0].display()));
    };
    let mut clang = Command::new(program);
    clang.arg(target).arg("-I").arg(&job.sdk).stdin(Stdio::null());
    Ok(clang)
}

/// Tells a missing linker or library from a mistake in the source, by building a file that has none.
fn check_toolchain(job: &Job, scratch: &Path) -> Result<()> {
    let source = scratch.join("check.c");
    write(&source, b"#include <stdlib.h>\n")?;
    let built = clang(job)?.args(LINK).arg(&source).arg("-o").arg(scratch.join("check.wasm")).output();
    if built.is_ok_and(|built| built.status.success()) {
        return Ok(());
    }
    Err(format!("clang lacks its linker or libraries for WebAssembly; {INSTALL}"))
}

/// Listed from the binary, as the unpacked folder may also hold an older SDK's files.
fn sdk_sources(job: &Job) -> impl Iterator<Item = PathBuf> {
    let paths = sdk::files("c").into_iter().map(|file| job.sdk.join(file.path));
    paths.filter(|path| path.extension().is_some_and(|it| it == "c"))
}

/// Generates the bindings of the world `app`, and returns their folder.
fn write_bindings(job: &Job) -> Result<PathBuf> {
    let (mut resolve, mut files) = (Resolve::default(), Files::default());
    resolve
        .push_path(job.wit.join("loom.wit"))
        .and_then(|(package, _)| resolve.select_world(&[package], Some("app")))
        .and_then(|world| wit_bindgen_c::Opts::default().build().generate(&mut resolve, world, &mut files))
        .map_err(|error| format!("cannot make C bindings from {}: {error:#}", job.wit.display()))?;
    let folder = job.folder.join("build/bindings");
    files.iter().try_for_each(|(name, contents)| write(&folder.join(name), contents))?;
    Ok(folder)
}

/// The files after the target of a rule for make.
fn prerequisites(rule: &str) -> Vec<PathBuf> {
    // No path holds a NUL, so it can stand for an escaped space.
    let rule = rule.replace("\\\n", " ").replace("\\ ", "\0").replace("\\#", "#").replace("$$", "$");
    rule.split_ascii_whitespace().skip(1).map(|path| path.replace('\0', " ").into()).collect()
}
