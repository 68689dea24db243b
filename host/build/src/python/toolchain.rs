//! Installs the pinned tools that Python builds use, in a virtual environment in the user's cache.

use std::{
    fs,
    path::{Path, PathBuf},
    process::Command,
};

use crate::{Result, cache, io_error, write};

/// The release of componentize-py. It is pinned because the SDK's event loop builds on the asyncio
/// that this release includes.
pub(super) const VERSION: &str = "0.25.1";
/// The release of pytz, which supplies the time zone database and nothing else.
///
/// The `tzdata` package has the same zones, but in files that omit their version 1 data. Readers that know only
/// that version, such as dateutil, would take every zone for UTC.
pub(super) const ZONES_VERSION: &str = "2026.6";
const INSTALL_HINT: &str = "install Python with venv and pip: `sudo apt install python3 python3-venv`, \
    or `brew install python`";

pub(super) struct Toolchain {
    folder: PathBuf,
}

impl Toolchain {
    /// Returns the toolchain, and installs it if it is missing.
    pub(super) fn open() -> Result<Self> {
        let folder = cache::user_folder()?.join(format!("python/toolchain-{VERSION}-{ZONES_VERSION}"));
        // A virtual environment cannot be renamed into place, so concurrent builds share a lock instead.
        let _lock = cache::lock(&folder)?;
        let toolchain = Self { folder };
        let marker = toolchain.folder.join("installed");
        // The link to Python breaks if the user removes that Python.
        if !marker.exists() || !toolchain.folder.join("bin/python").exists() {
            tracing::info!("installing the Python toolchain into {}", toolchain.folder.display());
            run(Command::new("python3").args(["-m", "venv", "--clear"]).arg(&toolchain.folder))
                .map_err(|log| format!("`python3 -m venv` failed; {INSTALL_HINT}\n{log}"))?;
            let package = format!("pytz=={ZONES_VERSION}");
            run(toolchain.pip("install").args([&package, "--target"]).arg(toolchain.folder.join("zones")))
                .map_err(|log| format!("pip could not install {package}, which has the time zones\n{log}"))?;
            write(&marker, b"")?;
        }
        Ok(toolchain)
    }

    /// Finds the pinned release on `PATH`, or else in the toolchain. Installs it there if it is missing.
    pub(super) fn componentize_py(&self) -> Result<Command> {
        if is_pinned_release(Path::new("componentize-py")) {
            return Ok(Command::new("componentize-py"));
        }
        let program = self.folder.join("bin/componentize-py");
        let _lock = cache::lock(&self.folder)?;
        if !is_pinned_release(&program) {
            let package = format!("componentize-py=={VERSION}");
            run(self.pip("install").args(["--only-binary", ":all:", &package])).map_err(|log| {
                format!(
                    "pip could not install {package}; put it on PATH with `pipx install {package}`\n{log}"
                )
            })?;
        }
        Ok(Command::new(program))
    }

    pub(super) fn pip(&self, subcommand: &str) -> Command {
        let mut pip = Command::new(self.folder.join("bin/python"));
        // Python searches the working folder for modules first, and that folder is usually the user's project.
        pip.current_dir(&self.folder).args([
            "-m",
            "pip",
            subcommand,
            "--quiet",
            "--disable-pip-version-check",
        ]);
        pip
    }

    pub(super) fn time_zones(&self) -> PathBuf {
        self.folder.join("zones/pytz/zoneinfo")
    }

    /// Returns a folder in which the guest keeps the compiled standard library.
    pub(super) fn guest_cache(&self) -> Result<PathBuf> {
        let folder = self.folder.join(concat!("guest-cache-", env!("CARGO_PKG_VERSION")));
        fs::create_dir_all(&folder).map_err(io_error("create", &folder))?;
        Ok(folder)
    }
}

fn is_pinned_release(program: &Path) -> bool {
    let version = run(Command::new(program).arg("--version"));
    version.is_ok_and(|line| line.split_whitespace().any(|word| word == VERSION))
}

/// Runs `command` and returns its stdout. If it fails, the error holds both its stdout and its stderr.
pub(super) fn run(command: &mut Command) -> Result<String> {
    let output = command.output().map_err(|error| error.to_string())?;
    let stdout = String::from_utf8_lossy(&output.stdout);
    if output.status.success() {
        return Ok(stdout.into());
    }
    let stderr = String::from_utf8_lossy(&output.stderr);
    Err(format!("{stdout}{stderr}").trim().into())
}

pub(super) fn scratch_folder() -> Result<tempfile::TempDir> {
    tempfile::tempdir().map_err(io_error("create a folder in", &std::env::temp_dir()))
}
