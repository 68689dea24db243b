//! Python, through componentize-py.
//!
//! It imports the program and snapshots the interpreter. It sees a copy of the sources under fixed
//! names and none of this machine's environment, so neither ends up in the component.

use std::{
    env, fs,
    path::{Path, PathBuf},
    process::Command,
};

use crate::{Job, Result, failed, files_in, write};

/// Exact, as the SDK's event loop builds on the asyncio that this release carries.
const VERSION: &str = "0.25.1";
const GET_PYTHON: &str = "install Python with venv and pip: `sudo apt install python3 python3-venv`, \
    or `brew install python`";

/// The files, beside the SDK and the WIT, on whose names and contents the component depends.
pub(crate) fn inputs(job: &Job) -> Result<Vec<PathBuf>> {
    // An installed package lists the hashes of its files in its `RECORD`.
    let packages = virtual_env(job).map(|it| children(&it.join("lib"))).unwrap_or_default();
    let packages = packages.iter().flat_map(|python| children(&python.join("site-packages")));
    Ok(sources(job).chain(packages.map(|it| it.join("RECORD")).filter(|it| it.is_file())).collect())
}

/// The component's bytes.
pub(crate) fn build(job: &Job) -> Result<Vec<u8>> {
    let mut componentize = componentize_py()?;
    let scratch = tempfile::tempdir().map_err(failed("make a folder in", &env::temp_dir()))?;
    let (project, output) = (scratch.path().join("project"), scratch.path().join("component.wasm"));
    for file in sources(job) {
        let copy = project.join(file.strip_prefix(&job.folder).expect("it is inside"));
        write(&copy, &fs::read(&file).map_err(failed("read", &file))?)?;
    }
    let module = serde_json::json!(job.source.file_stem().unwrap_or_default().to_string_lossy());
    let main = format!(
        "import sys\nsys.dont_write_bytecode = True\n\
         from loom._component import Flow, Tool, load\nload({module})\n"
    );
    write(&project.join("_loom_main.py"), main.as_bytes())?;
    // With no environment named, componentize-py would take the packages of this machine's Python.
    let empty = scratch.path().join("venv");
    fs::create_dir_all(empty.join("lib/site-packages")).map_err(failed("make", &empty))?;

    tracing::info!("building {} with componentize-py", job.source.display());
    componentize.env("VIRTUAL_ENV", virtual_env(job).unwrap_or(empty)).env("RUST_BACKTRACE", "0");
    componentize.arg("-d").arg(&job.wit).arg("-d").arg(job.sdk.join("wit"));
    componentize.args(["-w", "loom:python/python", "--world-module", "_loom_wit"]);
    // The SDK's `_sources.py` relies on the order of the paths.
    componentize.args(["componentize", "_loom_main", "-p"]).arg(&job.sdk).arg("-p").arg(&project);
    run(componentize.arg("-o").arg(&output)).map_err(|said| {
        fs::read_to_string(project.join(".problem"))
            .unwrap_or_else(|_| format!("componentize-py could not build {}:\n{said}", job.source.display()))
    })?;
    fs::read(&output).map_err(failed("read", &output))
}

fn sources(job: &Job) -> impl Iterator<Item = PathBuf> {
    files_in(&job.folder).filter(|file| file.extension().is_some_and(|it| it == "py"))
}

/// Where third-party packages come from.
fn virtual_env(job: &Job) -> Option<PathBuf> {
    let active = env::var_os("VIRTUAL_ENV").map(PathBuf::from);
    [job.folder.join(".venv")].into_iter().chain(active).find(|it| it.is_dir())
}

fn children(folder: &Path) -> Vec<PathBuf> {
    let mut paths: Vec<_> =
        fs::read_dir(folder).into_iter().flatten().flatten().map(|it| it.path()).collect();
    paths.sort();
    paths
}

/// The pinned release: from `PATH`, or else from the cache, where it is installed if need be.
fn componentize_py() -> Result<Command> {
    let is_pinned = |program: &Path| {
        run(Command::new(program).arg("--version"))
            .is_ok_and(|it| it.split_whitespace().any(|it| it == VERSION))
    };
    if is_pinned(Path::new("componentize-py")) {
        return Ok(Command::new("componentize-py"));
    }
    let cache = crate::cache()?;
    let home = cache.join(format!("componentize-py-{VERSION}"));
    let program = home.join("bin/componentize-py");
    // A virtual environment cannot be renamed into place, so builds that race take turns.
    let lock = home.with_added_extension("lock");
    let turn = fs::create_dir_all(&cache).and_then(|()| fs::File::create(&lock));
    let _turn = turn.and_then(|file| file.lock().map(|()| file)).map_err(failed("lock", &lock))?;
    if !is_pinned(&program) {
        install(&home)?;
    }
    Ok(Command::new(program))
}

fn install(home: &Path) -> Result<()> {
    tracing::info!("installing componentize-py {VERSION} into {}", home.display());
    run(Command::new("python3").args(["-m", "venv", "--clear"]).arg(home))
        .map_err(|said| format!("`python3 -m venv` failed; {GET_PYTHON}\n{said}"))?;
    let package = format!("componentize-py=={VERSION}");
    let mut pip = Command::new(home.join("bin/python"));
    run(pip.args(["-m", "pip", "install", "--only-binary", ":all:", &package])).map(drop).map_err(|said| {
        format!("pip could not install {package}; put it on PATH with `pipx install {package}`\n{said}")
    })
}

/// Its stdout, or all that it said if it failed.
fn run(command: &mut Command) -> Result<String> {
    let output = command.output().map_err(|error| error.to_string())?;
    let [out, err] = [&output.stdout, &output.stderr].map(|it| String::from_utf8_lossy(it));
    if output.status.success() { Ok(out.into()) } else { Err(format!("{out}{err}").trim().into()) }
}
