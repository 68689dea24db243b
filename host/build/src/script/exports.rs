//! Checking that each imported name is exported. The interpreter would report a missing one with no line.

use std::collections::{BTreeMap, BTreeSet};

use oxc::syntax::module_record::ModuleRecord;

use super::{
    module::{Import, Module},
    report::Problem,
};

/// What an ES module exports.
#[derive(Default)]
pub(super) struct Exports {
    /// The names that exist at run time.
    values: BTreeSet<String>,
    /// The names in the source, which include types.
    written: BTreeSet<String>,
    /// The specifier of each `export * from`.
    stars: Vec<String>,
}

fn names(record: &ModuleRecord<'_>) -> BTreeSet<String> {
    let named = record.exported_bindings.keys().map(|name| name.to_string());
    let has_default = record.local_export_entries.iter().any(|entry| entry.export_name.is_default());
    named.chain(has_default.then(|| "default".into())).collect()
}

impl Exports {
    /// From the records of a module as it was written, and with its types stripped.
    pub(super) fn new(written: &ModuleRecord<'_>, stripped: &ModuleRecord<'_>) -> Self {
        let stars = stripped.star_export_entries.iter().filter_map(|entry| entry.module_request.as_ref());
        Self {
            values: names(stripped),
            written: names(written),
            stars: stars.map(|request| request.name.to_string()).collect(),
        }
    }

    /// The names of the module `name`, with those that `export *` adds. Returns `None` if a CommonJS
    /// module is involved, as its names are known only once it has run.
    fn gather(modules: &BTreeMap<String, Module>, name: &str) -> Option<Self> {
        let mut all = Self::default();
        let mut seen = BTreeSet::from([name]);
        let mut waiting = vec![name];
        while let Some(next) = waiting.pop() {
            let module = &modules[next];
            let exports = module.exports.as_ref()?;
            let is_passed_on = |export: &&String| next == name || *export != "default";
            all.values.extend(exports.values.iter().filter(is_passed_on).cloned());
            all.written.extend(exports.written.iter().filter(is_passed_on).cloned());
            for specifier in &exports.stars {
                let target = module.imports.get(specifier)?;
                if seen.insert(target) {
                    waiting.push(target);
                }
            }
        }
        Some(all)
    }
}

/// Checks the names that `module` imports or exports again.
pub(super) fn check(modules: &BTreeMap<String, Module>, module: &Module) -> Result<(), Problem> {
    for import in &module.wanted {
        let Some(target) = module.imports.get(&import.specifier) else { continue };
        let own = modules[target].exports.as_ref();
        // Following `export *` through a large package is slow, and most imports do not need it.
        if import.names.iter().all(|(name, _)| own.is_some_and(|exports| exports.values.contains(name))) {
            continue;
        }
        let Some(exports) = Exports::gather(modules, target) else { continue };
        if let Some((name, offset)) = import.names.iter().find(|(name, _)| !exports.values.contains(name)) {
            return Err(missing(import, name, *offset, &exports));
        }
    }
    Ok(())
}

fn missing(import: &Import, name: &str, offset: u32, exports: &Exports) -> Problem {
    let specifier = &import.specifier;
    let as_type = format!("write `export type {{ {name} }}` or `import type {{ {name} }}`");
    if exports.written.contains(name) {
        let message = format!("`{name}` is only a type in `{specifier}`, and does not exist at run time");
        return Problem::new(offset, message, as_type);
    }
    let some: Vec<_> = exports.values.iter().take(12).map(String::as_str).collect();
    // A package keeps its types in files that are not read here.
    let fix =
        format!("export it there, or import what it has: {}\nif it is a type, {as_type}", some.join(", "));
    Problem::new(offset, format!("`{specifier}` does not export `{name}`"), fix)
}
