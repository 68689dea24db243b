//! Builds a Python component from a base, which is an interpreter that has imported the project's packages.

use std::{path::PathBuf, thread};

use loom_engine::Config;

use crate::{compiler::WasmCompiler, errors::one_line, memory};

/// Gives `files` to the `load` export of `base`, and returns a component whose memory is the result.
///
/// The code of the two components is the same, so it is compiled once. It is cached in the data folder `data`.
pub fn snapshot(base: &[u8], files: &[u8], data: Option<PathBuf>) -> Result<Vec<u8>, String> {
    let load = async {
        let config = Config { flow_slots: 1, tool_slots: 1, ..Config::default() };
        let compiler = WasmCompiler::new(&config, data)?;
        let component =
            compiler.link_and_keep(base).await.map_err(|why| format!("the base component {why}"))?;
        let contents = component.load_project(files.into()).await?;
        memory::with_contents(base, &contents).map_err(|error| one_line(&error))
    };
    let run = || {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
        runtime.map_err(|error| error.to_string())?.block_on(load)
    };
    // The caller may be inside another runtime, where this one cannot start.
    thread::scope(|scope| scope.spawn(run).join().expect("a panic aborts the process"))
}
