//! Finds the file that an import names, as a bundler for browsers would.

use std::path::{Path, PathBuf};

use nodejs_built_in_modules::is_nodejs_builtin_module;
use oxc::{span::SourceType, transformer::TransformOptions};
use oxc_resolver::{ResolveError, ResolveOptions, Resolver, TsconfigDiscovery};

use super::{error::SourceError, imports::Import, platform, tsconfig};

/// What an import refers to.
pub(super) enum Resolved {
    /// A module of the SDK: `"loom"`, or one of Node's.
    Sdk(&'static str),
    /// A module that a package's `browser` field disables.
    Empty,
    File(PathBuf),
}

/// Holds two of oxc's resolvers, because a package may offer different files to `import` and to `require`.
pub(super) struct ImportResolver {
    for_import: Resolver,
    for_require: Resolver,
}

fn options(condition: &str, main_fields: &[&str]) -> ResolveOptions {
    let list = |items: &[&str]| items.iter().map(|item| item.to_string()).collect::<Vec<_>>();
    let alias = |from: &str, to: &str| (from.to_owned(), list(&[to, from]));
    ResolveOptions {
        // Scripts do not run on Node, so they need a package's build for browsers.
        condition_names: list(&[condition, "worker", "browser"]),
        alias_fields: vec![list(&["browser"])],
        main_fields: list(main_fields),
        extensions: list(&[".ts", ".js", ".mjs", ".cjs", ".json"]),
        extension_alias: vec![alias(".js", ".ts"), alias(".mjs", ".mts"), alias(".cjs", ".cts")],
        tsconfig: Some(TsconfigDiscovery::Auto),
        node_path: false,
        ..ResolveOptions::default()
    }
}

impl ImportResolver {
    pub(super) fn new() -> Self {
        let for_import = Resolver::new(options("import", &["browser", "module", "main"]));
        let for_require = for_import.clone_with_options(options("require", &["browser", "main"]));
        Self { for_import, for_require }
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
        let Some(config) = self.for_import.find_tsconfig(file).map_err(|error| unreadable(&error))? else {
            return Ok(TransformOptions::default());
        };
        // If oxc cannot load the file that `extends` names, it only records a diagnostic. That must be an
        // error here, because the missing options may change what the code does.
        match config.diagnostics().first() {
            Some(diagnostic) if config.extends.is_some() => Err(unreadable(&diagnostic.error)),
            _ => Ok(tsconfig::transform_options(&config.compiler_options)),
        }
    }

    pub(super) fn resolve(
        &self,
        importer: &Path,
        import: &Import,
        is_commonjs: bool,
    ) -> Result<Resolved, SourceError> {
        if import.specifier == "loom" {
            return Ok(Resolved::Sdk(platform::INDEX_MODULE));
        }
        let resolver = if is_commonjs { &self.for_require } else { &self.for_import };
        match resolver.resolve_file(importer, &import.specifier) {
            Err(ResolveError::Ignored(_)) => Ok(Resolved::Empty),
            // As on Node, a built-in module hides a package of the same name.
            _ if is_node_module(&import.specifier)
                && let Some(name) = platform::node_module(&import.specifier) =>
            {
                Ok(Resolved::Sdk(name))
            }
            Ok(found) => Ok(Resolved::File(found.into_path_buf())),
            Err(error) => Err(unresolved(import, &error)),
        }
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
