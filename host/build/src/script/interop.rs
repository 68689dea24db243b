//! Generates the code that joins ES modules to CommonJS modules and to Node's modules.
//!
//! An ES module's imports are linked before any module runs, but the names that a CommonJS module exports are
//! known only after it has run. So the importer is linked to an adapter, which is a generated ES module that
//! exports exactly the names that the importer asks for. The CommonJS module runs when its adapter does, which
//! keeps the order of the imports. `guest-sdk/js/src/commonjs.ts` has the functions that the generated code calls.

use std::{
    collections::{BTreeMap, BTreeSet},
    path::Path,
};

use serde_json::json;

use super::{compile::ScriptModule, imports::ImportKind, resolve::nearest_package_json};

const RUNTIME_MODULE: &str = "loom:commonjs.js";
const NODE_MODULE_PREFIX: &str = "loom:node/";

/// Returns a module that throws an error when it is loaded. `code` is the error's `code` property.
pub(super) fn failing_module(message: &str, code: &str) -> ScriptModule {
    ScriptModule {
        code: format!("throw Object.assign(new Error({}), {{ code: {} }});", json!(message), json!(code)),
        is_commonjs: true,
        ..ScriptModule::default()
    }
}

/// Defines whichever of `import.meta`, `require`, `__filename` and `__dirname` a module uses and would lack.
pub(super) fn add_module_variables(name: &str, module: &mut ScriptModule) {
    if module.is_commonjs {
        if module.code.contains("__filename") || module.code.contains("__dirname") {
            module.code.push_str("\n}).call(this, exports, require, module, module.filename, module.path);");
            prepend(module, "(function (exports, require, module, __filename, __dirname) {");
        }
        return;
    }
    let mut statements = String::new();
    if module.code.contains("import.meta") {
        statements += &format!("__loomModules.fillImportMeta(import.meta, {});", json!(name));
    }
    if module.imports.iter().any(|import| import.needs_require_defined) {
        statements += &format!("const require = __loomModules.newRequire({});", json!(name));
    }
    if !statements.is_empty() {
        module.resolved.insert(RUNTIME_MODULE.into(), RUNTIME_MODULE.into());
        prepend(module, &format!("import * as __loomModules from \"{RUNTIME_MODULE}\"; {statements}"));
    }
}

fn prepend(module: &mut ScriptModule, prefix: &str) {
    // The prefix has no line break, so only the columns of the first line shift.
    module.code.insert_str(0, prefix);
    for [line, column, ..] in &mut module.source_map {
        if *line == 1 {
            *column += prefix.len() as u32;
        }
    }
}

/// What one module takes from one specifier, over all of its imports.
#[derive(Default)]
struct Usage<'a> {
    names: BTreeSet<&'a str>,
    takes_all_names: bool,
    is_required: bool,
}

/// An import that must resolve to an adapter.
struct Link {
    importer: String,
    specifier: String,
    adapter: ScriptModule,
}

/// Adds an adapter for each import that needs one. The names of `modules` are paths relative to `root`.
pub(super) fn add_adapters(root: &Path, modules: &mut BTreeMap<String, ScriptModule>) {
    let mut names_by_code = BTreeMap::<String, String>::new();
    for Link { importer, specifier, adapter } in find_links(root, modules) {
        let unused_name = format!("loom:adapter-{}.js", names_by_code.len());
        let name = names_by_code.entry(adapter.code.clone()).or_insert(unused_name).clone();
        modules.insert(name.clone(), adapter);
        modules.get_mut(&importer).expect("the importer is in the bundle").resolved.insert(specifier, name);
    }
}

fn find_links(root: &Path, modules: &BTreeMap<String, ScriptModule>) -> Vec<Link> {
    let mut links = Vec::new();
    for (name, module) in modules {
        for (specifier, usage) in usages(module) {
            let Some(target) = module.resolved.get(specifier) else { continue };
            // One specifier resolves to one module, and `require` needs the real one.
            let adapter = if usage.is_required {
                None
            } else if modules.get(target).is_some_and(|imported| imported.is_commonjs) {
                commonjs_adapter(&root.join(name), module.is_in_package, target, &usage)
            } else if module.is_in_package && target.starts_with(NODE_MODULE_PREFIX) {
                node_module_adapter(target, &usage)
            } else {
                None
            };
            if let Some(mut adapter) = adapter {
                // An adapter runs its target, so it counts as the same kind of code.
                adapter.is_in_package = modules.get(target).is_none_or(|imported| imported.is_in_package);
                links.push(Link { importer: name.clone(), specifier: specifier.into(), adapter });
            }
        }
    }
    links
}

fn usages(module: &ScriptModule) -> BTreeMap<&str, Usage<'_>> {
    let mut usages = BTreeMap::<&str, Usage<'_>>::new();
    for import in &module.imports {
        let usage = usages.entry(import.specifier.as_str()).or_default();
        usage.names.extend(import.names.iter().map(|imported| imported.name.as_str()));
        usage.takes_all_names |= import.takes_all_names;
        usage.is_required |= import.kind == ImportKind::Require;
    }
    usages
}

fn commonjs_adapter(
    importer: &Path,
    is_in_package: bool,
    target: &str,
    usage: &Usage<'_>,
) -> Option<ScriptModule> {
    // Without an adapter, the interpreter runs the module at once to learn all of its names.
    if usage.takes_all_names {
        if !is_es_module_on_node(importer) {
            return None;
        }
        let code =
            format!("module.exports = require(\"{RUNTIME_MODULE}\").nodeNamespace({});", json!(target));
        return Some(ScriptModule { is_commonjs: true, ..new_adapter(code, target) });
    }
    let options = json!({
        "defaultIsExports": usage.names.contains("default") && is_es_module_on_node(importer),
        // A package may import from a module that its `browser` field has emptied.
        "allowMissing": is_in_package,
    });
    let call = format!("importFromCommonJs({}, {}, {options})", json!(target), json!(usage.names));
    Some(reexporting_adapter(&call, target, &usage.names))
}

/// Lets a package load even if it imports a name that Loom's version of a Node module lacks.
fn node_module_adapter(target: &str, usage: &Usage<'_>) -> Option<ScriptModule> {
    if usage.takes_all_names || usage.names.iter().all(|name| *name == "default") {
        return None;
    }
    let call = format!("importFromNode({}, {})", json!(target), json!(usage.names));
    Some(reexporting_adapter(&call, target, &usage.names))
}

/// `call` is a call of the runtime's function that returns the value of each of `names`.
fn reexporting_adapter(call: &str, target: &str, names: &BTreeSet<&str>) -> ScriptModule {
    let mut code = format!("import * as runtime from \"{RUNTIME_MODULE}\"; const values = runtime.{call};");
    for (index, name) in names.iter().enumerate() {
        code += &format!("const _{index} = values[{index}]; export {{ _{index} as {} }};", json!(name));
    }
    new_adapter(code, target)
}

fn new_adapter(code: String, target: &str) -> ScriptModule {
    let resolved = [RUNTIME_MODULE, target].map(|name| (name.to_owned(), name.to_owned()));
    ScriptModule { code, resolved: BTreeMap::from(resolved), ..ScriptModule::default() }
}

/// True if Node would run `file` as an ES module. For such a file, the default export of a CommonJS module is
/// always `module.exports`. Any other file is written for a compiler, which uses `exports.default` if it is there.
fn is_es_module_on_node(file: &Path) -> bool {
    match file.extension().and_then(|extension| extension.to_str()) {
        Some("mjs") => true,
        Some("js") => nearest_package_json(file).is_some_and(|package| package["type"] == "module"),
        _ => false,
    }
}
