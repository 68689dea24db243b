//! Builds Python.
//!
//! A Python component is a snapshot of the interpreter's memory, with every file that the program needs
//! inside it. It is made in layers. Each layer but the last is kept in the user's cache, under a hash of its
//! inputs:
//!
//! 1. The interpreter, the SDK, the standard library and the native extensions. Only this layer has code of
//!    its own, and only this layer needs componentize-py.
//! 2. The files of the packages that the project uses, and their bytecode.
//! 3. Those packages after the program's leading imports have run.
//! 4. The project's files, after the program's top level has run.
//!
//! A project without packages skips layers 2 and 3. The guest's side is `loom/_build` in the SDK. The guest sees
//! the files under fixed paths, and nothing of this machine's environment. The user's virtual environment is
//! only ever read.

mod archive;
mod environment;
mod extension;
mod interpreter;
mod modules;
mod packages;
mod program;
mod project;
mod scan;
mod statements;
mod toolchain;

use std::collections::BTreeMap;

use archive::{Archive, PACKAGES, PROJECT, Plan};
use environment::Environment;
use interpreter::Interpreter;
use packages::Packages;
use program::Program;
use project::Project;

use crate::{
    BuildHost, BuildJob, Result,
    cache::{self, Key, SharedCache},
};

/// A layer takes tens of megabytes.
const LAYERS: SharedCache = SharedCache { folder: "python/layers", max_bytes: 2 << 30 };
/// The guest's error if a package that layer 3 imported would have found one of the project's modules or files.
const SHADOWED: &str = "the project shadows a module that a package imports";

/// Returns the component's bytes.
pub(crate) fn build(job: &BuildJob, host: &BuildHost) -> Result<Vec<u8>> {
    let mut project = Project::read(job, host.private_paths)?;
    let environment = Environment::find(&job.folder);
    let name = job.source.file_stem().unwrap_or_default().to_string_lossy();
    let program = Program::analyze(&name, &project, &environment);
    project.keep_sources(&program.sources);
    let packages = Packages::select(&environment, &program.wanted)?;
    let layers = Layers::new(job, host, &environment, &packages)?;

    let plan = Plan {
        withheld: project.withheld.iter().map(|path| format!("{PROJECT}{path}")).collect(),
        program: Some(&name),
        compile: program.sources.iter().map(|path| format!("{PROJECT}{path}")).collect(),
        deferred: &program.deferred,
        ..Plan::default()
    };
    let mut key = layers.packages_key().with_json(&plan);
    for (path, contents) in &project.files {
        key = key.with(path).with(contents);
    }
    cache::reuse_last(job, key, || {
        let mut archive = Archive::default();
        for (path, contents) in &project.files {
            archive.add(format!("{PROJECT}{path}"), contents);
        }
        let input = archive.finish(&plan);
        if let Some(base) = layers.with_imports(&program)? {
            match (host.snapshot)(&base, &input) {
                Err(message) if message == SHADOWED => {}
                result => return result,
            }
        }
        (host.snapshot)(&layers.with_packages()?, &input)
    })
}

/// The layers underneath one project. Each is built only if a layer above it is missing.
struct Layers<'a> {
    host: &'a BuildHost<'a>,
    environment: &'a Environment,
    packages: &'a Packages,
    interpreter: Interpreter<'a>,
    /// For each native module that is not in the component, the reason and the remedy.
    unavailable: BTreeMap<String, String>,
}

impl<'a> Layers<'a> {
    fn new(
        job: &'a BuildJob,
        host: &'a BuildHost,
        environment: &'a Environment,
        packages: &'a Packages,
    ) -> Result<Self> {
        let mut libraries = BTreeMap::new();
        let mut unavailable = BTreeMap::new();
        for native in &packages.natives {
            match extension::library(native, environment) {
                Ok(library) => libraries.extend([(native.module.clone(), library)]),
                Err(reason) => unavailable.extend([(native.module.clone(), reason)]),
            }
        }
        Ok(Self { host, environment, packages, interpreter: Interpreter::new(job, libraries)?, unavailable })
    }

    fn packages_key(&self) -> Key {
        self.interpreter.key.with(&self.packages.digest).with_json(&self.unavailable)
    }

    fn with_packages(&self) -> Result<Vec<u8>> {
        let interpreter = || LAYERS.get_or_build(self.interpreter.key, || self.interpreter.build());
        if self.packages.files.is_empty() && self.packages.natives.is_empty() {
            return interpreter();
        }
        LAYERS.get_or_build(self.packages_key(), || {
            let base = interpreter()?;
            tracing::info!("compiling the project's Python packages");
            let mut archive = Archive::default();
            for path in &self.packages.files {
                archive.add(format!("{PACKAGES}{path}"), &self.environment.read(path)?);
            }
            let plan = Plan {
                compile: self.packages.to_compile.iter().map(|path| format!("{PACKAGES}{path}")).collect(),
                unavailable: self.unavailable.clone(),
                ..Plan::default()
            };
            (self.host.snapshot)(&base, &archive.finish(&plan))
        })
    }

    /// Returns `None` if the program has no leading imports, or if one of them fails. The program then makes
    /// that import itself, so the error shows the user's line.
    fn with_imports(&self, program: &Program) -> Result<Option<Vec<u8>>> {
        if program.leading.is_empty() {
            return Ok(None);
        }
        let plan = Plan { leading: &program.leading, ..Plan::default() };
        let mut import_failed = false;
        let layer = LAYERS.get_or_build(self.packages_key().with_json(&plan), || {
            let base = self.with_packages()?;
            (self.host.snapshot)(&base, &Archive::default().finish(&plan))
                .inspect_err(|_| import_failed = true)
        });
        if import_failed { Ok(None) } else { layer.map(Some) }
    }
}
