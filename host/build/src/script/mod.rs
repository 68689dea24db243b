//! Bundles JavaScript and TypeScript: an entry file, everything that it imports, and the SDK.
//!
//! The modules are not merged. Each has its types stripped and its imports resolved, and nothing else
//! is rewritten. A module's name is its path relative to the entry file, so the bundle is the same on
//! any machine. Nothing here runs the script or an external program.

mod compile;
mod error;
mod exports;
mod imports;
mod platform;
mod resolve;
mod steps;
mod tsconfig;

use std::{
    collections::{BTreeMap, VecDeque},
    fs,
    path::{Path, PathBuf},
    thread,
};

use compile::ScriptModule;

use oxc::transformer::TransformOptions;
use platform::Platform;
use resolve::{ImportResolver, Resolved};
use serde::Serialize;

use crate::{Result, io_error};

/// The parser is recursive, and generated code can nest deeply.
const STACK_BYTES: usize = 512 << 20;
/// This module replaces any module that a package's `browser` field disables.
const EMPTY_MODULE: &str = "loom:empty.cjs";

/// The format that `sandbox/src/script/modules.rs` reads.
#[derive(Serialize)]
struct Bundle {
    entry: String,
    /// Maps each global to the module that exports it.
    globals: BTreeMap<&'static str, &'static str>,
    /// The SDK's modules that the script probably uses.
    preload: Vec<&'static str>,
    steps: Vec<steps::Step>,
    modules: BTreeMap<String, ScriptModule>,
}

/// A script with everything that it imports, ready to be joined to an interpreter.
pub struct BundledScript {
    /// The bundle, as JSON.
    pub bytes: Vec<u8>,
    /// True if the script may use `Intl` or the larger parts of `crypto`.
    pub needs_full_interpreter: bool,
}

struct Bundler<'a> {
    /// The entry file's folder as the user wrote it, for error messages.
    display_root: &'a Path,
    /// The canonical path of the entry file's folder.
    root: PathBuf,
    resolver: ImportResolver,
    modules: BTreeMap<String, ScriptModule>,
}

/// Returns the bundle for the entry file `source`.
pub(crate) fn bundle(source: &Path) -> Result<BundledScript> {
    thread::scope(|scope| {
        let builder = thread::Builder::new().stack_size(STACK_BYTES);
        let thread = builder.spawn_scoped(scope, || bundle_on_this_thread(source));
        thread.map_err(io_error("build", source))?.join().expect("the bundler's thread does not panic")
    })
}

fn bundle_on_this_thread(source: &Path) -> Result<BundledScript> {
    let path = source.canonicalize().map_err(io_error("find", source))?;
    let mut bundler = Bundler {
        display_root: source.parent().unwrap_or(source),
        root: path.parent().unwrap_or(&path).into(),
        resolver: ImportResolver::new(),
        modules: BTreeMap::new(),
    };
    let entry = bundler.module_name(&path);
    bundler.add_with_imports(path)?;
    let platform = Platform::for_script(&bundler.modules);
    let steps = steps::list(&bundler.modules, &entry);
    bundler.add_sdk(&platform);
    bundler.check_imported_names()?;
    let bundle = Bundle {
        entry,
        globals: platform.globals(),
        preload: platform.preload(),
        steps,
        modules: bundler.modules,
    };
    Ok(BundledScript {
        bytes: serde_json::to_vec(&bundle).expect("the bundle's keys are strings"),
        needs_full_interpreter: platform.needs_full_interpreter(),
    })
}

impl Bundler<'_> {
    fn module_name(&self, path: &Path) -> String {
        let path = pathdiff::diff_paths(path, &self.root).unwrap_or(path.into());
        path.to_string_lossy().into()
    }

    fn add_sdk(&mut self, platform: &Platform) {
        self.modules.extend(platform.modules());
        let empty =
            ScriptModule::compile(Path::new(EMPTY_MODULE), String::new(), &TransformOptions::default());
        self.modules.insert(EMPTY_MODULE.into(), empty.expect("an empty module is valid"));
    }

    /// Adds `entry` and every file that it imports, directly or not.
    fn add_with_imports(&mut self, entry: PathBuf) -> Result<()> {
        let mut queue = VecDeque::from([entry]);
        while let Some(path) = queue.pop_front() {
            let name = self.module_name(&path);
            if self.modules.contains_key(&name) {
                continue;
            }
            let display_path = self.display_root.join(&name);
            let bytes = fs::read(&path).map_err(io_error("read", &display_path))?;
            let source = String::from_utf8(bytes)
                .map_err(|_| format!("{} is not UTF-8 text; save it as UTF-8", display_path.display()))?;
            let source = source.trim_start_matches('\u{feff}');
            let options = self.resolver.transform_options(&path)?;
            let mut module = ScriptModule::compile(&path, source.into(), &options)
                .map_err(|error| error.render(&display_path, source))?;
            module.is_in_package = Path::new(&name).iter().any(|part| part == "node_modules");
            for import in &module.imports {
                let imported = match self.resolver.resolve(&path, import, module.is_commonjs) {
                    Ok(Resolved::Sdk(name)) => name.into(),
                    Ok(Resolved::Empty) => EMPTY_MODULE.into(),
                    Ok(Resolved::File(file)) => {
                        queue.push_back(file.clone());
                        self.module_name(&file)
                    }
                    // A package may try to load an optional dependency that is not installed.
                    Err(_) if module.is_in_package && import.is_dynamic => continue,
                    Err(error) => return Err(error.render(&display_path, source)),
                };
                module.resolved.insert(import.specifier.clone(), imported);
            }
            self.modules.insert(name, module);
        }
        Ok(())
    }

    fn check_imported_names(&self) -> Result<()> {
        for (name, module) in &self.modules {
            exports::check_imported_names(&self.modules, module)
                .map_err(|error| error.render(&self.display_root.join(name), &module.source))?;
        }
        Ok(())
    }
}
