//! Chooses the parts of the JavaScript SDK that go into a bundle.
//!
//! The SDK holds the module `"loom"`, the web's globals and Node's modules. A bundle gets a module of the SDK if
//! the script imports it, or mentions the name of one of its globals. So a script pays only for what it uses.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::LazyLock,
};

use serde::Deserialize;
use serde_json::value::RawValue;

use super::{compile::ScriptModule, exports::Exports};

/// The module that scripts import as `"loom"`.
pub(super) const INDEX_MODULE: &str = "loom:index.js";
const MAIN_MODULE: &str = "loom:main.js";
/// With these words, code can reach a global without spelling its name.
const INDIRECT_WORDS: [&str; 5] = ["globalThis", "self", "global", "eval", "Function"];

static SDK: LazyLock<Sdk<'_>> = LazyLock::new(|| {
    let json = include_str!(concat!(env!("OUT_DIR"), "/js-sdk.json"));
    serde_json::from_str(json).expect("`compile.js` wrote it")
});

/// The format that `guest-sdk/js/compile.js` writes.
#[derive(Deserialize)]
struct Sdk<'a> {
    #[serde(borrow)]
    modules: BTreeMap<&'a str, SdkModule<'a>>,
    /// Maps a global, or a path such as `crypto.subtle`, to the module that exports it.
    globals: BTreeMap<&'a str, &'a str>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct SdkModule<'a> {
    #[serde(borrow)]
    code: &'a RawValue,
    imports: BTreeMap<&'a str, &'a str>,
    exports: Vec<&'a str>,
    /// The modules that this module loads at run time, without importing them.
    lazy_needs: Vec<&'a str>,
    needs_full_interpreter: bool,
}

/// Returns the SDK's name for one of Node's modules, or `None` if `specifier` names no such module.
pub(super) fn node_module(specifier: &str) -> Option<&'static str> {
    let name = format!("loom:node/{}.js", specifier.trim_start_matches("node:"));
    SDK.modules.get_key_value(&*name).map(|(name, _)| *name)
}

/// The parts of the SDK that one script needs.
pub(super) struct Platform {
    /// The modules that the script imports or mentions, and those that they need.
    probable: BTreeSet<&'static str>,
    /// Those modules, and the others that the script could reach.
    reachable: BTreeSet<&'static str>,
}

impl Platform {
    pub(super) fn for_script(script: &BTreeMap<String, ScriptModule>) -> Self {
        let mut modules_by_word = BTreeMap::<&str, Vec<&str>>::new();
        for (path, module) in &SDK.globals {
            let last_word = path.rsplit_once('.').map_or(*path, |(_, word)| word);
            modules_by_word.entry(last_word).or_default().push(module);
        }
        let mut roots = vec![MAIN_MODULE];
        let mut may_use_any = false;
        for module in script.values() {
            let imported = module.resolved.values().filter_map(|name| SDK.modules.get_key_value(&**name));
            roots.extend(imported.map(|(name, _)| *name));
            roots.extend(words(&module.code).filter_map(|word| modules_by_word.remove(word)).flatten());
            // Packages spell out the globals that they use, and nearly all of them mention `globalThis`.
            may_use_any |= !module.is_in_package && has_indirect_access(&module.code);
        }
        let probable = with_needs(roots.clone());
        if may_use_any {
            roots.extend(SDK.globals.values());
        }
        Self { probable, reachable: with_needs(roots) }
    }

    pub(super) fn modules(&self) -> impl Iterator<Item = (String, ScriptModule)> {
        self.reachable.iter().map(|&name| {
            let SdkModule { code, imports, exports, .. } = &SDK.modules[name];
            let module = ScriptModule {
                code: serde_json::from_str(code.get()).expect("`compile.js` wrote a string"),
                resolved: imports.iter().map(|(&specifier, &name)| (specifier.into(), name.into())).collect(),
                exports: Some(Exports::of_values(exports)),
                ..ScriptModule::default()
            };
            (name.into(), module)
        })
    }

    /// Maps each global in the bundle to the module that exports it.
    pub(super) fn globals(&self) -> BTreeMap<&'static str, &'static str> {
        let mut globals = SDK.globals.clone();
        globals.retain(|_, module| self.reachable.contains(module));
        globals
    }

    /// Lists the modules that the interpreter runs before any of the script's code.
    pub(super) fn preload(&self) -> Vec<&'static str> {
        let is_entry = |name: &&str| name.starts_with("loom:globals/") || name.starts_with("loom:node/");
        self.probable.iter().copied().filter(is_entry).collect()
    }

    pub(super) fn needs_full_interpreter(&self) -> bool {
        self.reachable.iter().any(|name| SDK.modules[name].needs_full_interpreter)
    }
}

/// Returns `pending` and every module that those need, directly or not.
fn with_needs(mut pending: Vec<&'static str>) -> BTreeSet<&'static str> {
    let mut all = BTreeSet::new();
    while let Some(name) = pending.pop() {
        if all.insert(name) {
            let module = &SDK.modules[name];
            pending.extend(module.imports.values().chain(&module.lazy_needs));
        }
    }
    all
}

fn is_in_word(character: char) -> bool {
    character.is_ascii_alphanumeric() || matches!(character, '_' | '$')
}

fn words(code: &str) -> impl Iterator<Item = &str> {
    code.split(|character| !is_in_word(character)).filter(|word| !word.is_empty())
}

/// True if `code` may reach a global by a computed name, as `globalThis[name]` does.
fn has_indirect_access(code: &str) -> bool {
    INDIRECT_WORDS.iter().flat_map(|word| code.match_indices(word)).any(|(start, word)| {
        let after = &code[start + word.len()..];
        let is_whole_word = !code[..start].ends_with(is_in_word) && !after.starts_with(is_in_word);
        let is_indirect = match word {
            "globalThis" => !after.starts_with('.'),
            "eval" | "Function" => after.starts_with(['(', ')']),
            _ => after.starts_with('['),
        };
        is_whole_word && is_indirect
    })
}
