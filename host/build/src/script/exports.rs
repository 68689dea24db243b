//! Checks that every imported name is exported. The interpreter would report a missing name too, but
//! without a line number.

use std::collections::{BTreeMap, BTreeSet};

use oxc::syntax::module_record::ModuleRecord;

use super::{compile::ScriptModule, error::SourceError, imports::ImportedName};

/// How many of a module's exports an error message lists.
const MAX_SUGGESTIONS: usize = 12;

/// The names that an ES module exports.
#[derive(Default)]
pub(super) struct Exports {
    /// The names that exist at run time.
    values: BTreeSet<String>,
    /// The names that the source exports, before its types are stripped.
    values_and_types: BTreeSet<String>,
    /// The specifier of each `export * from`.
    star_specifiers: Vec<String>,
}

fn exported_names(record: &ModuleRecord<'_>) -> BTreeSet<String> {
    let mut names: BTreeSet<_> = record.exported_bindings.keys().map(|name| name.to_string()).collect();
    if record.local_export_entries.iter().any(|entry| entry.export_name.is_default()) {
        names.insert("default".into());
    }
    names
}

impl Exports {
    /// Takes the parser's records of one module, from before and after its types were stripped.
    pub(super) fn new(original: &ModuleRecord<'_>, stripped: &ModuleRecord<'_>) -> Self {
        let stars = stripped.star_export_entries.iter().filter_map(|entry| entry.module_request.as_ref());
        Self {
            values: exported_names(stripped),
            values_and_types: exported_names(original),
            star_specifiers: stars.map(|request| request.name.to_string()).collect(),
        }
    }

    /// Returns the exports of the module `name`, including those that `export *` adds. Returns `None` if
    /// that involves a CommonJS module, whose exports are known only after it has run.
    fn following_stars(modules: &BTreeMap<String, ScriptModule>, name: &str) -> Option<Self> {
        let mut all = Self::default();
        let mut seen = BTreeSet::from([name]);
        let mut stack = vec![name];
        while let Some(current) = stack.pop() {
            let module = &modules[current];
            let exports = module.exports.as_ref()?;
            // `export *` does not re-export `default`.
            let is_visible = |export: &&String| current == name || *export != "default";
            all.values.extend(exports.values.iter().filter(is_visible).cloned());
            all.values_and_types.extend(exports.values_and_types.iter().filter(is_visible).cloned());
            for specifier in &exports.star_specifiers {
                let reexported = module.resolved.get(specifier)?;
                if seen.insert(reexported) {
                    stack.push(reexported);
                }
            }
        }
        Some(all)
    }

    pub(super) fn of_values(names: &[&str]) -> Self {
        Self { values: names.iter().map(|&name| name.into()).collect(), ..Self::default() }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.values.is_empty() && self.star_specifiers.is_empty()
    }

    fn has_value(&self, imported: &ImportedName) -> bool {
        self.values.contains(&imported.name)
    }
}

/// Checks the names that `module` imports or re-exports.
pub(super) fn check_imported_names(
    modules: &BTreeMap<String, ScriptModule>,
    module: &ScriptModule,
) -> Result<(), SourceError> {
    for import in &module.imports {
        let Some(exporter) = module.resolved.get(&import.specifier) else { continue };
        let Some(direct) = &modules[exporter].exports else { continue };
        // Following `export *` through a large package is slow, and most imports do not need it.
        if import.names.iter().all(|name| direct.has_value(name)) {
            continue;
        }
        let Some(exports) = Exports::following_stars(modules, exporter) else { continue };
        if let Some(missing) = import.names.iter().find(|name| !exports.has_value(name)) {
            return Err(missing_export(&import.specifier, missing, &exports));
        }
    }
    Ok(())
}

fn missing_export(specifier: &str, missing: &ImportedName, exports: &Exports) -> SourceError {
    let name = &missing.name;
    let type_fix = format!("write `export type {{ {name} }}` or `import type {{ {name} }}`");
    if exports.values_and_types.contains(name) {
        let message = format!("`{name}` is only a type in `{specifier}`, and does not exist at run time");
        return SourceError::new(missing.offset, message, type_fix);
    }
    let suggestions: Vec<_> = exports.values.iter().take(MAX_SUGGESTIONS).map(String::as_str).collect();
    // The name may still be a type, because a package keeps its types in files that the bundler does not
    // read.
    let fix = format!(
        "export it from that module, or import one of these: {}\nif it is a type, {type_fix}",
        suggestions.join(", ")
    );
    SourceError::new(missing.offset, format!("`{specifier}` does not export `{name}`"), fix)
}
