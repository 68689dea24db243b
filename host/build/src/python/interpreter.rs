//! Builds the first layer with componentize-py, which links the interpreter and imports the SDK.

use std::{collections::BTreeMap, fs};

use super::toolchain::{self, Toolchain, run, scratch_folder};
use crate::{BuildJob, Result, cache::Key, io_error, write};

const LIBRARY_SUFFIX: &str = ".cpython-314-wasm32-wasi.so";
const MAIN: &str = "import sys\nsys.dont_write_bytecode = True\n\
    from loom._component import Build, Flow, Tool, prepare\nprepare()\n";
const SNAPSHOT_LIBRARY: &str = include_str!("snapshot.wat");

pub(super) struct Interpreter<'a> {
    job: &'a BuildJob,
    /// The native extensions, by the names of their modules.
    libraries: BTreeMap<String, Vec<u8>>,
    pub(super) key: Key,
}

impl<'a> Interpreter<'a> {
    pub(super) fn new(job: &'a BuildJob, libraries: BTreeMap<String, Vec<u8>>) -> Result<Self> {
        let mut key = Key::of_sdk(job)?.with(toolchain::VERSION).with(toolchain::ZONES_VERSION);
        for (module, library) in &libraries {
            key = key.with(module).with(library);
        }
        Ok(Self { job, libraries, key: key.with(MAIN).with(SNAPSHOT_LIBRARY) })
    }

    pub(super) fn build(&self) -> Result<Vec<u8>> {
        let toolchain = Toolchain::open()?;
        let mut componentize = toolchain.componentize_py()?;
        let scratch = scratch_folder()?;
        let main = scratch.path().join("main");
        let packages = scratch.path().join("packages");
        let output = scratch.path().join("component.wasm");
        // If no virtual environment is named, componentize-py uses the packages of this machine's Python.
        let empty_env = scratch.path().join("venv");
        for folder in [&packages, &empty_env.join("lib")] {
            fs::create_dir_all(folder).map_err(io_error("create", folder))?;
        }
        write(&main.join("_loom_main.py"), MAIN.as_bytes())?;
        let snapshot = wat::parse_str(SNAPSHOT_LIBRARY).expect("the text is valid");
        write(&main.join(format!("_loom_snapshot{LIBRARY_SUFFIX}")), &snapshot)?;
        for (module, library) in &self.libraries {
            write(&packages.join(module.replace('.', "/") + LIBRARY_SUFFIX), library)?;
        }

        tracing::info!("building the Python interpreter with componentize-py; later builds reuse it");
        componentize.env("VIRTUAL_ENV", empty_env).env("RUST_BACKTRACE", "0");
        componentize.arg("-d").arg(&self.job.wit).arg("-d").arg(self.job.sdk.join("wit"));
        componentize.args(["-w", "loom:python/python", "--world-module", "_loom_wit"]);
        componentize.args(["componentize", "_loom_main", "-o"]).arg(&output);
        // The SDK's `_sources.py` relies on the order of these paths.
        for folder in [&self.job.sdk, &main, &packages, &toolchain.time_zones(), &toolchain.guest_cache()?] {
            componentize.arg("-p").arg(folder);
        }
        run(&mut componentize).map_err(|log| self.explain(&log))?;
        fs::read(&output).map_err(io_error("read", &output))
    }

    fn explain(&self, log: &str) -> String {
        if self.libraries.is_empty() {
            return format!("componentize-py could not build the interpreter:\n{log}");
        }
        let names = Vec::from_iter(self.libraries.keys().map(String::as_str)).join(", ");
        format!(
            "componentize-py could not link the native extensions {names}; \
             use another version of the package that is named below, or a pure-Python package\n{log}"
        )
    }
}
