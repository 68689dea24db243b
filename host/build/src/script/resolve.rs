//! Finds the file that an import names.
//!
//! A script has `fetch` but no sockets, so it gets a package's build for workers or browsers. A script has no DOM
//! either, so it gets the build for Node in place of any file that needs one.

use std::{
    cell::RefCell,
    collections::BTreeMap,
    fs,
    path::{Path, PathBuf},
};

use nodejs_built_in_modules::is_nodejs_builtin_module;
use oxc::{span::SourceType, transformer::TransformOptions};
use oxc_resolver::{ResolveError, ResolveOptions, Resolver, TsconfigDiscovery};
use serde_json::Value;

use super::{
    error::SourceError,
    imports::{Import, ImportKind},
    platform, tsconfig,
};

/// What an import refers to.
pub(super) enum Resolved {
    /// A module of the SDK: `"loom"`, or one of Node's.
    Sdk(&'static str),
    /// A module that a package's `browser` field disables.
    Empty,
    File(PathBuf),
}

/// Selects the builds for runtimes that have the web's APIs, such as `fetch`, and no sockets.
const WEB_CONDITIONS: [&str; 4] = ["workerd", "edge-light", "worker", "browser"];
/// Each pair is a use of the DOM, and the test with which code finds out that there is no DOM.
const DOM_USES: [(&str, &str); 3] = [
    ("new DOMParser", "typeof DOMParser"),
    ("document.createElement", "typeof document"),
    ("document.implementation", "typeof document"),
];

/// Holds two of oxc's resolvers, because a package may offer different files to `import` and to `require`.
struct ResolverPair {
    for_import: Resolver,
    for_require: Resolver,
}

impl ResolverPair {
    /// The new resolvers share the cache of `base`. `options` serves `import`, but lacks that condition.
    fn new(base: &Resolver, options: &ResolveOptions) -> Self {
        let mut for_import = options.clone();
        for_import.condition_names.push("import".into());
        let mut for_require = options.clone();
        for_require.condition_names.push("require".into());
        for_require.main_fields.retain(|field| field != "module");
        Self {
            for_import: base.clone_with_options(for_import),
            for_require: base.clone_with_options(for_require),
        }
    }

    fn resolve(&self, importer: &Path, import: &Import) -> Result<PathBuf, ResolveError> {
        self.resolve_as(import.kind, importer, &import.specifier)
    }

    fn resolve_as(
        &self,
        kind: ImportKind,
        importer: &Path,
        specifier: &str,
    ) -> Result<PathBuf, ResolveError> {
        let resolver = if kind == ImportKind::Require { &self.for_require } else { &self.for_import };
        resolver.resolve_file(importer, specifier).map(|found| found.into_path_buf())
    }
}

pub(super) struct ImportResolver {
    /// Finds the project's own files. It prefers TypeScript to JavaScript of the same name.
    project: ResolverPair,
    /// Finds a package's build for the web. It prefers JavaScript, as a package may also ship its sources.
    web: ResolverPair,
    /// Finds a package's build for Node.
    node: ResolverPair,
    /// Remembers the result of [`needs_dom`] for each file.
    dom_checks: RefCell<BTreeMap<PathBuf, bool>>,
}

fn list(items: &[&str]) -> Vec<String> {
    items.iter().map(|item| item.to_string()).collect()
}

/// True if `file` is in a `node_modules` folder.
pub(super) fn is_in_package(file: &Path) -> bool {
    file.iter().any(|part| part == "node_modules")
}

/// Returns the `package.json` that covers `file`.
pub(super) fn nearest_package_json(file: &Path) -> Option<Value> {
    let file = file.canonicalize().ok()?;
    let bytes = file.ancestors().skip(1).find_map(|folder| fs::read(folder.join("package.json")).ok())?;
    serde_json::from_slice(&bytes).ok()
}

/// Returns `dist` for `./dist/a/b.js`, and `None` for a path that has no folder.
fn top_folder(path: &str) -> Option<&str> {
    path.trim_start_matches("./").split_once('/').map(|(folder, _)| folder)
}

/// True if the package of `file` has a `browser` field that adapts its ES modules, but not its CommonJS build.
fn has_web_build_only_as_es_modules(file: &Path) -> bool {
    let Some(package) = nearest_package_json(file) else { return false };
    let Some(replacements) = package["browser"].as_object() else { return false };
    let is_adapted = |field: &str| {
        let folder = package[field].as_str().and_then(top_folder)?;
        Some(replacements.keys().any(|path| top_folder(path) == Some(folder)))
    };
    is_adapted("module") == Some(true) && is_adapted("main") == Some(false)
}

/// True if `file` uses the DOM without testing that there is one, or can send requests only as a web page does.
fn needs_dom(file: &Path) -> bool {
    let Ok(code) = fs::read_to_string(file) else { return false };
    if code.contains("XMLHttpRequest(") && !code.contains("fetch") {
        return true;
    }
    let uses = |text: &str| code.match_indices(text).any(|(start, _)| !code[..start].ends_with('.'));
    DOM_USES.iter().any(|&(dom_use, test)| code.contains(dom_use) && uses(dom_use) && !code.contains(test))
}

impl ImportResolver {
    pub(super) fn new() -> Self {
        let node = ResolveOptions {
            condition_names: list(&["node"]),
            main_fields: list(&["module", "main"]),
            extensions: list(&[".js", ".mjs", ".cjs", ".json", ".ts"]),
            tsconfig: Some(TsconfigDiscovery::Auto),
            node_path: false,
            ..ResolveOptions::default()
        };
        let web = ResolveOptions {
            condition_names: list(&WEB_CONDITIONS),
            alias_fields: vec![list(&["browser"])],
            main_fields: list(&["browser", "module", "main"]),
            ..node.clone()
        };
        let alias = |from: &str, to: &str| (from.to_owned(), list(&[to, from]));
        let project = ResolveOptions {
            extensions: list(&[".ts", ".js", ".mjs", ".cjs", ".json"]),
            extension_alias: vec![alias(".js", ".ts"), alias(".mjs", ".mts"), alias(".cjs", ".cts")],
            ..web.clone()
        };
        let base = Resolver::new(node.clone());
        Self {
            project: ResolverPair::new(&base, &project),
            web: ResolverPair::new(&base, &web),
            node: ResolverPair::new(&base, &node),
            dom_checks: RefCell::default(),
        }
    }

    /// Returns the options for stripping the types of `file`, from the `tsconfig.json` that covers it.
    pub(super) fn transform_options(&self, file: &Path) -> Result<TransformOptions, String> {
        if !SourceType::from_path(file).is_ok_and(SourceType::is_typescript) {
            return Ok(TransformOptions::default());
        }
        let unreadable = |error: &ResolveError| {
            format!(
                "cannot read the tsconfig.json of {}: {error}\n\
                 correct it, or install the package that it extends",
                file.display()
            )
        };
        let Some(config) = self.project.for_import.find_tsconfig(file).map_err(|error| unreadable(&error))?
        else {
            return Ok(TransformOptions::default());
        };
        // If oxc cannot load the file that `extends` names, it only records a diagnostic. That must be an
        // error here, because the missing options may change what the code does.
        match config.diagnostics().first() {
            Some(diagnostic) if config.extends.is_some() => Err(unreadable(&diagnostic.error)),
            _ => Ok(tsconfig::transform_options(&config.compiler_options)),
        }
    }

    pub(super) fn resolve(&self, importer: &Path, import: &Import) -> Result<Resolved, SourceError> {
        if import.specifier == "loom" {
            return Ok(Resolved::Sdk(platform::INDEX_MODULE));
        }
        match self.find_file(importer, import) {
            Err(ResolveError::Ignored(_)) => Ok(Resolved::Empty),
            // As on Node, a built-in module hides a package of the same name.
            _ if is_node_module(&import.specifier)
                && let Some(name) = platform::node_module(&import.specifier) =>
            {
                Ok(Resolved::Sdk(name))
            }
            Ok(file) => Ok(Resolved::File(file)),
            Err(error) => Err(unresolved(import, &error)),
        }
    }

    fn find_file(&self, importer: &Path, import: &Import) -> Result<PathBuf, ResolveError> {
        if !is_in_package(importer)
            && let Ok(file) = self.project.resolve(importer, import)
            && !is_in_package(&file)
        {
            return Ok(file);
        }
        match self.web.resolve(importer, import) {
            Ok(file) if self.needs_dom(&file) => Ok(self.node.resolve(importer, import).unwrap_or(file)),
            Ok(file)
                if import.kind == ImportKind::Require
                    && !import.specifier.starts_with('.')
                    && has_web_build_only_as_es_modules(&file) =>
            {
                Ok(self.web.resolve_as(ImportKind::Static, importer, &import.specifier).unwrap_or(file))
            }
            Ok(file) => Ok(file),
            Err(error @ ResolveError::Ignored(_)) => Err(error),
            // The package may have only TypeScript sources, or only a build for Node.
            Err(error) => match self.project.resolve(importer, import) {
                Ok(file) => Ok(file),
                Err(_) => self.node.resolve(importer, import).map_err(|_| error),
            },
        }
    }

    fn needs_dom(&self, file: &Path) -> bool {
        *self.dom_checks.borrow_mut().entry(file.to_path_buf()).or_insert_with(|| needs_dom(file))
    }
}

fn is_node_module(specifier: &str) -> bool {
    specifier.starts_with("node:") || is_nodejs_builtin_module(specifier)
}

fn unresolved(import: &Import, error: &ResolveError) -> SourceError {
    let specifier = &*import.specifier;
    let message = format!("cannot import `{specifier}`");
    if is_node_module(specifier) {
        let message = format!("{message}: Loom does not have this module of Node");
        let fix =
            "use the web's globals, such as fetch and crypto, a tool's ctx.readFile, or a pure-JS package";
        return SourceError::new(import.offset, message, fix);
    }
    match error {
        ResolveError::NotFound(_) | ResolveError::ExtensionAlias(..) if specifier.starts_with(['.', '/']) => {
            SourceError::new(import.offset, message, "create that file, or correct the path")
        }
        ResolveError::NotFound(_) => {
            let fix =
                format!("run `npm install {}`, or start a file's path with ./", package_name(specifier));
            SourceError::new(import.offset, message, fix)
        }
        _ => {
            let fix = "correct the import, or the file that the error names";
            SourceError::new(import.offset, format!("{message}: {error}"), fix)
        }
    }
}

/// Returns `name` for `name/file`, and `@scope/name` for `@scope/name/file`.
fn package_name(specifier: &str) -> String {
    let segments = if specifier.starts_with('@') { 2 } else { 1 };
    specifier.split('/').take(segments).collect::<Vec<_>>().join("/")
}
