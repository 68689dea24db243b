//! Finding the file that an import names, as a bundler for the web would.

use std::path::{Path, PathBuf};

use oxc::{span::SourceType, transformer::TransformOptions};
use oxc_resolver::{ResolveError, ResolveOptions, TsconfigDiscovery};

use super::{module::Import, report::Problem, tsconfig};

pub(super) enum Target {
    Sdk,
    Empty,
    File(PathBuf),
}

pub(super) struct Resolver {
    imports: oxc_resolver::Resolver,
    requires: oxc_resolver::Resolver,
}

fn options(condition: &str, main_fields: &[&str]) -> ResolveOptions {
    let list = |items: &[&str]| items.iter().map(|item| item.to_string()).collect::<Vec<_>>();
    let alias = |from: &str, to: &str| (from.to_owned(), list(&[to, from]));
    ResolveOptions {
        // There is no Node here, so a package's build for the web is the one that works.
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

impl Resolver {
    pub(super) fn new() -> Self {
        let imports = oxc_resolver::Resolver::new(options("import", &["browser", "module", "main"]));
        Self { requires: imports.clone_with_options(options("require", &["browser", "main"])), imports }
    }

    /// How to strip the types from `file`, by the `tsconfig.json` that covers it.
    pub(super) fn transform_options(&self, file: &Path) -> Result<TransformOptions, String> {
        if !SourceType::from_path(file).is_ok_and(SourceType::is_typescript) {
            return Ok(TransformOptions::default());
        }
        let unusable = |error: &ResolveError| {
            format!(
                "cannot read the tsconfig.json of {}: {error}\ncorrect it, or install the package that it extends",
                file.display()
            )
        };
        let Some(config) = self.imports.find_tsconfig(file).map_err(|error| unusable(&error))? else {
            return Ok(TransformOptions::default());
        };
        // The resolver goes on without a base that it cannot load, whose options may change what the code does.
        match config.diagnostics().first() {
            Some(diagnostic) if config.extends.is_some() => Err(unusable(&diagnostic.error)),
            _ => Ok(tsconfig::transform_options(&config.compiler_options)),
        }
    }

    pub(super) fn resolve(&self, from: &Path, import: &Import, is_commonjs: bool) -> Result<Target, Problem> {
        let specifier = &*import.specifier;
        if specifier == "loom" {
            return Ok(Target::Sdk);
        }
        let resolver = if is_commonjs { &self.requires } else { &self.imports };
        let (why, fix) = match resolver.resolve_file(from, specifier) {
            Ok(found) => return Ok(Target::File(found.into_path_buf())),
            Err(ResolveError::Ignored(_)) => return Ok(Target::Empty),
            Err(_) if specifier.starts_with("node:") || nodejs_built_in_modules::is_nodejs_builtin_module(specifier) => (
                ": it is part of Node, and scripts do not run on Node".into(),
                "use the web's globals, such as fetch and crypto, a tool's ctx.readFile, or a pure-JS package".into(),
            ),
            Err(ResolveError::NotFound(_) | ResolveError::ExtensionAlias(..)) if specifier.starts_with(['.', '/']) => {
                (String::new(), "create that file, or correct the path".into())
            }
            Err(ResolveError::NotFound(_)) => {
                let parts: Vec<_> = specifier.split('/').take(if specifier.starts_with('@') { 2 } else { 1 }).collect();
                (String::new(), format!("run `npm install {}`, or start a file's path with ./", parts.join("/")))
            }
            Err(error) => (format!(": {error}"), "correct the import, or the file that this names".into()),
        };
        Err(Problem::new(import.offset, format!("cannot import `{specifier}`{why}"), fix))
    }
}
