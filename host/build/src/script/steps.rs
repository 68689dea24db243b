//! Divides a script's top level into steps, for `guest-sdk/js/src/top-level.ts`.
//!
//! Each step imports one module. The steps are in the order in which JavaScript would run those modules anyway,
//! followed by the packages that it would load on demand.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;

use super::{
    compile::ScriptModule,
    exports::Exports,
    imports::{Import, ImportKind},
};

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Step {
    module: String,
    is_package: bool,
    /// True if the module is imported only for its side effects, as a polyfill is.
    is_for_effects: bool,
}

struct Walk<'a> {
    modules: &'a BTreeMap<String, ScriptModule>,
    seen: BTreeSet<&'a str>,
    /// The modules whose imports are being visited. The entry file is first.
    path: Vec<&'a str>,
    steps: Vec<Step>,
}

/// `modules` holds the script's files, and not yet the SDK.
pub(super) fn list(modules: &BTreeMap<String, ScriptModule>, entry: &str) -> Vec<Step> {
    let mut walk = Walk { modules, seen: BTreeSet::new(), path: Vec::new(), steps: Vec::new() };
    walk.visit(entry, false);
    for name in packages_to_load_early(modules) {
        walk.visit(name, false);
    }
    walk.steps
}

/// Lists the packages that the user's code may load later, with `import()` or `require`. No call should pay for those.
///
/// The list is empty if the code could be preparing for a package, or choosing between the side effects of several.
fn packages_to_load_early(modules: &BTreeMap<String, ScriptModule>) -> Vec<&str> {
    let mut packages = Vec::new();
    for module in modules.values().filter(|module| !module.is_in_package) {
        if module.sets_globals {
            return Vec::new();
        }
        for import in module.imports.iter().filter(|import| import.kind != ImportKind::Static) {
            if import.is_bare {
                return Vec::new();
            }
            let name = module.resolved.get(&import.specifier).filter(|_| import.pattern_suffix.is_none());
            let package = name.filter(|name| modules.get(*name).is_some_and(|module| module.is_in_package));
            packages.extend(package.map(String::as_str));
        }
    }
    packages
}

impl<'a> Walk<'a> {
    /// Adds the steps of `name`. Returns the first position in `path` that its imports lead back to, if any.
    fn visit(&mut self, name: &'a str, is_for_effects: bool) -> Option<usize> {
        if !self.seen.insert(name) {
            return self.path.iter().position(|ancestor| *ancestor == name);
        }
        let depth = self.path.len();
        let mut cycle_start = None;
        let module = &self.modules[name];
        if !module.is_in_package {
            self.path.push(name);
            for import in module.imports.iter().filter(|import| import.kind == ImportKind::Static) {
                let reached = self.visit_import(module, import);
                cycle_start = cycle_start.into_iter().chain(reached).min();
            }
            self.path.pop();
        }
        // Importing a module in the middle of a cycle would run the cycle in another order.
        let cycle_start = cycle_start.filter(|&start| start < depth);
        if cycle_start.is_none() {
            self.steps.push(Step { module: name.into(), is_package: module.is_in_package, is_for_effects });
        }
        cycle_start
    }

    fn visit_import(&mut self, importer: &'a ScriptModule, import: &Import) -> Option<usize> {
        let name = importer.resolved.get(&import.specifier)?;
        let exports = self.modules.get(name)?.exports.as_ref();
        self.visit(name, import.is_bare || exports.is_some_and(Exports::is_empty))
    }
}
