//! JavaScript and TypeScript: one file and all that it imports, gathered for the interpreter.
//!
//! Modules stay modules. Each is stripped of its types and has its imports resolved, and nothing
//! else is rewritten. Names are relative to the first file, so the result is the same on any machine.

mod exports;
mod module;
mod report;
mod resolve;
mod tsconfig;

use std::{
    collections::{BTreeMap, VecDeque},
    fs,
    path::{Path, PathBuf},
    thread,
};

use module::{Import, Module};
use oxc::transformer::TransformOptions;
use resolve::{Resolver, Target};
use serde::Serialize;

use crate::{Result, failed, sdk};

/// The parser recurses, and generated code can nest deeply.
const STACK: usize = 512 << 20;
/// Begins the names of the SDK's modules.
const SDK: &str = "loom:";
/// Stands for a module that a package's `browser` field leaves out.
const EMPTY: &str = "loom:empty.cjs";

/// As `sandbox/src/script` reads it.
#[derive(Serialize)]
struct Bundle {
    entry: String,
    modules: BTreeMap<String, Module>,
}

struct Builder<'a> {
    /// The first file's folder, as the user spelled it and as it really is.
    shown: &'a Path,
    real: PathBuf,
    resolver: Resolver,
    modules: BTreeMap<String, Module>,
}

pub(crate) fn build(source: &Path) -> Result<Vec<u8>> {
    let gather = || {
        let path = source.canonicalize().map_err(failed("find", source))?;
        let (shown, real) = (source.parent().unwrap_or(source), path.parent().unwrap_or(&path).into());

        let mut builder = Builder { shown, real, resolver: Resolver::new(), modules: BTreeMap::new() };
        let entry = builder.name(&path);
        builder.add_sdk(&entry);
        builder.add_from(path)?;
        builder.check_names()?;
        let bundle = Bundle { entry, modules: builder.modules };
        Ok(serde_json::to_vec(&bundle).expect("its keys are strings"))
    };
    thread::scope(|scope| {
        let thread = thread::Builder::new().stack_size(STACK).spawn_scoped(scope, gather);
        thread.map_err(failed("build", source))?.join().expect("a panic has been reported")
    })
}

impl Builder<'_> {
    fn name(&self, path: &Path) -> String {
        let path = pathdiff::diff_paths(path, &self.real).unwrap_or(path.into());
        path.to_string_lossy().into()
    }

    fn add_sdk(&mut self, entry: &str) {
        let options = TransformOptions::default();
        for sdk::EmbeddedFile { path, contents } in sdk::files("js/src") {
            if path.ends_with("native.d.ts") {
                continue;
            }
            let text = str::from_utf8(contents).expect("the SDK is UTF-8");
            let mut module = Module::new(path, text.into(), &options).expect("the SDK is valid");
            for Import { specifier, .. } in std::mem::take(&mut module.wanted) {
                let target = match specifier.strip_prefix("../") {
                    Some(above) => above.into(),
                    None => path.with_file_name(specifier.trim_start_matches("./")),
                };
                module.imports.insert(specifier, format!("{SDK}{}", target.display()));
            }
            if path == Path::new("main.ts") {
                module.imports.insert(entry.into(), entry.into());
            }
            // Its frames are never shown.
            module.map.clear();
            self.modules.insert(format!("{SDK}{}", path.display()), module);
        }
        let empty = Module::new(Path::new(EMPTY), String::new(), &options).expect("it is empty");
        self.modules.insert(EMPTY.into(), empty);
    }

    fn add_from(&mut self, first: PathBuf) -> Result<()> {
        let mut waiting = VecDeque::from([first]);
        while let Some(path) = waiting.pop_front() {
            let name = self.name(&path);
            if self.modules.contains_key(&name) {
                continue;
            }
            let shown = self.shown.join(&name);
            let text = String::from_utf8(fs::read(&path).map_err(failed("read", &shown))?)
                .map_err(|_| format!("{} is not UTF-8 text; save it as UTF-8", shown.display()))?;
            let text = text.trim_start_matches('\u{feff}');
            let options = self.resolver.transform_options(&path)?;
            let mut module =
                Module::new(&path, text.into(), &options).map_err(|problem| problem.report(&shown, text))?;
            // A package may try for a module that it can do without.
            let is_package = Path::new(&name).iter().any(|part| part == "node_modules");
            for import in &module.wanted {
                let target = match self.resolver.resolve(&path, import, module.is_commonjs) {
                    Ok(Target::Sdk) => format!("{SDK}index.ts"),
                    Ok(Target::Empty) => EMPTY.into(),
                    Ok(Target::File(file)) => {
                        waiting.push_back(file.clone());
                        self.name(&file)
                    }
                    Err(_) if is_package && import.is_lazy => continue,
                    Err(problem) => return Err(problem.report(&shown, text)),
                };
                module.imports.insert(import.specifier.clone(), target);
            }
            self.modules.insert(name, module);
        }
        Ok(())
    }

    fn check_names(&self) -> Result<()> {
        for (name, module) in &self.modules {
            exports::check(&self.modules, module)
                .map_err(|problem| problem.report(&self.shown.join(name), &module.text))?;
        }
        Ok(())
    }
}
