//! Bundles JavaScript and TypeScript: an entry file, everything that it imports, and the SDK.
//!
//! The modules are not merged. Each has its types stripped and its imports resolved, and its code is not
//! otherwise transformed. A module's name is its path relative to the entry file, so the bundle is the same on
//! any machine. Nothing here runs the script or an external program.

mod compile;
mod error;
mod exports;
mod imports;
mod interop;
mod patterns;
mod platform;
mod resolve;
mod steps;
mod tsconfig;

use std::{
    collections::{BTreeMap, VecDeque},
    fs, mem,
    path::{Path, PathBuf},
    thread,
};

use compile::ScriptModule;
use imports::ImportKind;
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

/// The files that one module imports.
#[derive(Default)]
struct ImportedFiles {
    needed: Vec<PathBuf>,
    /// The files that the module may never load.
    optional: Vec<PathBuf>,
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
    let empty = ScriptModule { is_commonjs: true, ..ScriptModule::default() };
    let mut bundler = Bundler {
        display_root: source.parent().unwrap_or(source),
        root: path.parent().unwrap_or(&path).into(),
        resolver: ImportResolver::new(),
        modules: BTreeMap::from([(EMPTY_MODULE.to_owned(), empty)]),
    };
    let entry = bundler.module_name(&path);
    bundler.add_with_imports(path)?;
    let platform = Platform::for_script(&bundler.modules);
    let steps = steps::list(&bundler.modules, &entry);
    bundler.modules.extend(platform.modules());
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

    /// Adds `entry` and every file that it imports, directly or not.
    fn add_with_imports(&mut self, entry: PathBuf) -> Result<()> {
        let mut needed = VecDeque::from([entry]);
        let mut optional = VecDeque::new();
        while let Some(path) = needed.pop_front() {
            let name = self.module_name(&path);
            if !self.modules.contains_key(&name) {
                let imported = self.add_file(&path, &self.display_root.join(&name))?;
                needed.extend(imported.needed);
                optional.extend(imported.optional);
            }
        }
        // The script may never load these files, so an error in one of them is raised when it is loaded.
        while let Some(path) = optional.pop_front() {
            let name = self.module_name(&path);
            if self.modules.contains_key(&name) {
                continue;
            }
            match self.add_file(&path, Path::new(&name)) {
                Ok(imported) => optional.extend(imported.needed.into_iter().chain(imported.optional)),
                Err(message) => {
                    self.modules.insert(name, interop::failing_module(&message, "MODULE_NOT_FOUND"));
                }
            }
        }
        interop::add_adapters(&self.root, &mut self.modules);
        Ok(())
    }

    /// Compiles one file and resolves its imports. Error messages call the file `display_path`.
    fn add_file(&mut self, path: &Path, display_path: &Path) -> Result<ImportedFiles> {
        let name = self.module_name(path);
        let bytes = fs::read(path).map_err(io_error("read", display_path))?;
        let source = String::from_utf8(bytes)
            .map_err(|_| format!("{} is not UTF-8 text; save it as UTF-8", display_path.display()))?;
        let source = source.trim_start_matches('\u{feff}');
        let options = self.resolver.transform_options(path)?;
        let mut module = ScriptModule::compile(path, source.into(), &options)
            .map_err(|error| error.render(display_path, source))?;
        module.is_in_package = resolve::is_in_package(Path::new(&name));
        module.imports = patterns::expand(path, mem::take(&mut module.imports));
        let mut files = ImportedFiles::default();
        for import in &module.imports {
            // A package may try to load an optional dependency that is not installed.
            let is_optional = import.is_guess || (module.is_in_package && import.kind != ImportKind::Static);
            let imported: String = match self.resolver.resolve(path, import) {
                Ok(Resolved::Sdk(sdk_name)) => sdk_name.into(),
                Ok(Resolved::Empty) => EMPTY_MODULE.into(),
                Ok(Resolved::File(file)) => {
                    let file_name = self.module_name(&file);
                    let list = if is_optional { &mut files.optional } else { &mut files.needed };
                    list.push(file);
                    file_name
                }
                Err(_) if is_optional => continue,
                Err(error) => return Err(error.render(display_path, source)),
            };
            // If a module both imports and requires a specifier, the way that is native to the module decides.
            let is_native = module.is_commonjs == (import.kind == ImportKind::Require);
            if is_native || !module.resolved.contains_key(&import.specifier) {
                module.resolved.insert(import.specifier.clone(), imported);
            }
        }
        interop::add_module_variables(&name, &mut module);
        self.modules.insert(name, module);
        Ok(files)
    }

    fn check_imported_names(&self) -> Result<()> {
        for (name, module) in &self.modules {
            exports::check_imported_names(&self.modules, module)
                .map_err(|error| error.render(&self.display_root.join(name), &module.source))?;
        }
        Ok(())
    }
}
