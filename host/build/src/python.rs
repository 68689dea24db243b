//! Builds Python with componentize-py.
//!
//! componentize-py imports the program and then snapshots the interpreter. It sees a copy of the
//! sources under fixed names, and none of this machine's environment. So neither the user's paths nor
//! that environment ends up in the component.

use std::{
    env, fs, io,
    path::{Path, PathBuf},
    process::Command,
};

use crate::{BuildJob, Result, files_in, io_error, write};

/// The release of componentize-py. It is pinned because the SDK's event loop builds on the asyncio
/// that this release includes.
const VERSION: &str = "0.25.1";
const INSTALL_HINT: &str = "install Python with venv and pip: `sudo apt install python3 python3-venv`, \
    or `brew install python`";

/// Lists the files whose names and contents decide the component, other than the SDK and the WIT.
pub(crate) fn inputs(job: &BuildJob) -> Result<Vec<PathBuf>> {
    let mut inputs: Vec<_> = sources(job).collect();
    let Some(virtual_env) = virtual_env(job) else { return Ok(inputs) };
    for python in sorted_entries(&virtual_env.join("lib")) {
        for package in sorted_entries(&python.join("site-packages")) {
            // An installed package's `RECORD` lists the hashes of all its files.
            let record = package.join("RECORD");
            if record.is_file() {
                inputs.push(record);
            }
        }
    }
    Ok(inputs)
}

/// Runs componentize-py, and returns the component's bytes.
pub(crate) fn build(job: &BuildJob) -> Result<Vec<u8>> {
    let mut componentize = componentize_py()?;
    let scratch = tempfile::tempdir().map_err(io_error("create a folder in", &env::temp_dir()))?;
    let project = scratch.path().join("project");
    let output = scratch.path().join("component.wasm");
    copy_project(job, &project)?;
    // If no virtual environment is named, componentize-py uses the packages of this machine's Python.
    let empty_env = scratch.path().join("venv");
    fs::create_dir_all(empty_env.join("lib/site-packages")).map_err(io_error("create", &empty_env))?;

    tracing::info!("building {} with componentize-py", job.source.display());
    componentize.env("VIRTUAL_ENV", virtual_env(job).unwrap_or(empty_env)).env("RUST_BACKTRACE", "0");
    componentize.arg("-d").arg(&job.wit).arg("-d").arg(job.sdk.join("wit"));
    componentize.args(["-w", "loom:python/python", "--world-module", "_loom_wit"]);
    // The SDK's `_sources.py` relies on the order of these paths.
    componentize.args(["componentize", "_loom_main", "-p"]).arg(&job.sdk).arg("-p").arg(&project);
    if let Err(log) = run(componentize.arg("-o").arg(&output)) {
        // If importing the program failed, the SDK has written a clearer message to this file.
        return Err(match fs::read_to_string(project.join(".problem")) {
            Ok(message) => message,
            Err(_) => format!("componentize-py could not build {}:\n{log}", job.source.display()),
        });
    }
    fs::read(&output).map_err(io_error("read", &output))
}

/// Copies the sources into `project`, and adds the main module that loads them.
fn copy_project(job: &BuildJob, project: &Path) -> Result<()> {
    for file in sources(job) {
        let relative = file.strip_prefix(&job.folder).expect("the sources are inside the folder");
        let contents = fs::read(&file).map_err(io_error("read", &file))?;
        write(&project.join(relative), &contents)?;
    }
    let quoted_name = serde_json::json!(job.source.file_stem().unwrap_or_default().to_string_lossy());
    let main = format!(
        "import sys\nsys.dont_write_bytecode = True\n\
         from loom._component import Flow, Tool, load\nload({quoted_name})\n"
    );
    write(&project.join("_loom_main.py"), main.as_bytes())
}

fn sources(job: &BuildJob) -> impl Iterator<Item = PathBuf> {
    files_in(&job.folder).filter(|file| file.extension().is_some_and(|extension| extension == "py"))
}

/// Returns the virtual environment that supplies third-party packages: the project's `.venv`, or else
/// the active environment.
fn virtual_env(job: &BuildJob) -> Option<PathBuf> {
    let local = job.folder.join(".venv");
    if local.is_dir() {
        return Some(local);
    }
    env::var_os("VIRTUAL_ENV").map(PathBuf::from).filter(|active| active.is_dir())
}

fn sorted_entries(folder: &Path) -> Vec<PathBuf> {
    let Ok(entries) = fs::read_dir(folder) else { return Vec::new() };
    let mut paths: Vec<_> = entries.flatten().map(|entry| entry.path()).collect();
    paths.sort();
    paths
}

/// Finds the pinned release on `PATH`, or else in the user's cache. Installs it there if it is missing.
fn componentize_py() -> Result<Command> {
    if is_pinned_release(Path::new("componentize-py")) {
        return Ok(Command::new("componentize-py"));
    }
    let toolchains = toolchains_folder()?;
    let install_folder = toolchains.join(format!("componentize-py-{VERSION}"));
    let program = install_folder.join("bin/componentize-py");
    // A virtual environment cannot be renamed into place, so concurrent builds share a lock instead.
    let lock_path = install_folder.with_added_extension("lock");
    let lock = || -> io::Result<fs::File> {
        fs::create_dir_all(&toolchains)?;
        let file = fs::File::create(&lock_path)?;
        file.lock()?;
        Ok(file)
    };
    let _guard = lock().map_err(io_error("lock", &lock_path))?;
    if !is_pinned_release(&program) {
        install(&install_folder)?;
    }
    Ok(Command::new(program))
}

fn is_pinned_release(program: &Path) -> bool {
    let version = run(Command::new(program).arg("--version"));
    version.is_ok_and(|line| line.split_whitespace().any(|word| word == VERSION))
}

/// Returns the folder in the user's cache where Loom installs toolchains. It may not exist yet.
fn toolchains_folder() -> Result<PathBuf> {
    let cache = match env::var_os("XDG_CACHE_HOME") {
        Some(folder) if !folder.is_empty() => PathBuf::from(folder),
        _ => {
            let home = env::home_dir();
            home.ok_or("there is no home folder to keep toolchains in; set XDG_CACHE_HOME")?.join(".cache")
        }
    };
    Ok(cache.join("loom"))
}

fn install(folder: &Path) -> Result<()> {
    tracing::info!("installing componentize-py {VERSION} into {}", folder.display());
    run(Command::new("python3").args(["-m", "venv", "--clear"]).arg(folder))
        .map_err(|log| format!("`python3 -m venv` failed; {INSTALL_HINT}\n{log}"))?;
    let package = format!("componentize-py=={VERSION}");
    let mut pip = Command::new(folder.join("bin/python"));
    run(pip.args(["-m", "pip", "install", "--only-binary", ":all:", &package])).map_err(|log| {
        format!("pip could not install {package}; put it on PATH with `pipx install {package}`\n{log}")
    })?;
    Ok(())
}

/// Runs `command` and returns its stdout. If it fails, the error holds both its stdout and its stderr.
fn run(command: &mut Command) -> Result<String> {
    let output = command.output().map_err(|error| error.to_string())?;
    let stdout = String::from_utf8_lossy(&output.stdout);
    if output.status.success() {
        return Ok(stdout.into());
    }
    let stderr = String::from_utf8_lossy(&output.stderr);
    Err(format!("{stdout}{stderr}").trim().into())
}
