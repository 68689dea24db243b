//! Bundles JavaScript and TypeScript: an entry file, everything that it imports, and the SDK.
//!
//! The modules are not merged. Each has its types stripped and its imports resolved, and nothing else
//! is rewritten. A module's name is its path relative to the entry file, so the bundle is the same on
//! any machine. Nothing here runs the script or an external program.

mod compile;
mod error;
mod exports;
mod imports;
mod resolve;
mod tsconfig;

use std::{
    collections::{BTreeMap, VecDeque},
    fs,
    path::{Path, PathBuf},
    thread,
};

use compile::ScriptModule;
use imports::Import;
use oxc::transformer::TransformOptions;
use resolve::{ImportResolver, Resolved};
use serde::Serialize;

use crate::{Result, io_error, sdk};

/// The parser is recursive, and generated code can nest deeply.
const STACK_BYTES: usize = 512 << 20;
/// The name of each of the SDK's modules starts with this.
const SDK_PREFIX: &str = "loom:";
/// This module replaces any module that a package's `browser` field disables.
const EMPTY_MODULE: &str = "loom:empty.cjs";

/// The format that `sandbox/src/script/modules.rs` reads.
#[derive(Serialize)]
struct Bundle {
    entry: String,
    modules: BTreeMap<String, ScriptModule>,
}

struct Bundler<'a> {
    /// The entry file's folder as the user wrote it, for error messages.
    display_root: &'a Path,
    /// The canonical path of the entry file's folder.
    root: PathBuf,
    resolver: ImportResolver,
    modules: BTreeMap<String, ScriptModule>,
}

/// Returns the bundle for the entry file `source`, as JSON.
pub(crate) fn bundle(source: &Path) -> Result<Vec<u8>> {
    thread::scope(|scope| {
        let builder = thread::Builder::new().stack_size(STACK_BYTES);
        let thread = builder.spawn_scoped(scope, || bundle_on_this_thread(source));
        thread.map_err(io_error("build", source))?.join().expect("the bundler's thread does not panic")
    })
}

fn bundle_on_this_thread(source: &Path) -> Result<Vec<u8>> {
    let path = source.canonicalize().map_err(io_error("find", source))?;
    let mut bundler = Bundler {
        display_root: source.parent().unwrap_or(source),
        root: path.parent().unwrap_or(&path).into(),
        resolver: ImportResolver::new(),
        modules: BTreeMap::new(),
    };
    let entry = bundler.module_name(&path);
    bundler.add_sdk(&entry);
    bundler.add_with_imports(path)?;
    bundler.check_imported_names()?;
    let bundle = Bundle { entry, modules: bundler.modules };
    Ok(serde_json::to_vec(&bundle).expect("the bundle's keys are strings"))
}

impl Bundler<'_> {
    fn module_name(&self, path: &Path) -> String {
        let path = pathdiff::diff_paths(path, &self.root).unwrap_or(path.into());
        path.to_string_lossy().into()
    }

    fn add_sdk(&mut self, entry: &str) {
        let options = TransformOptions::default();
        for sdk::EmbeddedFile { path, contents } in sdk::files("js/src") {
            if path.ends_with("native.d.ts") {
                continue;
            }
            let source = str::from_utf8(contents).expect("the SDK is UTF-8");
            let mut module = ScriptModule::compile(path, source.into(), &options).expect("the SDK is valid");
            for Import { specifier, .. } in std::mem::take(&mut module.imports) {
                // The SDK's folders are only one level deep, so `../` always leads to its root.
                let imported = match specifier.strip_prefix("../") {
                    Some(from_root) => from_root.into(),
                    None => path.with_file_name(specifier.trim_start_matches("./")),
                };
                module.resolved.insert(specifier, format!("{SDK_PREFIX}{}", imported.display()));
            }
            // The SDK's main module imports the entry file by name, at run time.
            if path == Path::new("main.ts") {
                module.resolved.insert(entry.into(), entry.into());
            }
            // Stack traces never show the SDK's frames.
            module.source_map.clear();
            self.modules.insert(format!("{SDK_PREFIX}{}", path.display()), module);
        }
        let empty = ScriptModule::compile(Path::new(EMPTY_MODULE), String::new(), &options);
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
            let is_in_package = Path::new(&name).iter().any(|part| part == "node_modules");
            for import in &module.imports {
                let imported = match self.resolver.resolve(&path, import, module.is_commonjs) {
                    Ok(Resolved::Sdk) => format!("{SDK_PREFIX}index.ts"),
                    Ok(Resolved::Empty) => EMPTY_MODULE.into(),
                    Ok(Resolved::File(file)) => {
                        queue.push_back(file.clone());
                        self.module_name(&file)
                    }
                    // A package may try to load an optional dependency that is not installed.
                    Err(_) if is_in_package && import.is_dynamic => continue,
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
