//! Loads a project, which is a manifest and the modules that it names.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs, io,
    path::{Path, PathBuf},
    sync::Arc,
};

use loom_build::Language;
use loom_engine::commands::Bundle;
use loom_manifest::{Limits, Manifest};

use super::{
    folder_grants::check_folder_grants,
    layouts::inline_layouts,
    module::{load_module, module_bytes},
    source::source_of,
    text::read_error,
};

pub const MANIFEST_FILE: &str = "loom.toml";

/// Loads the manifest, the manifest's folder or the module at `path`.
///
/// `limits` applies only to a module. A manifest has its own limits.
pub fn load_bundle(path: &Path, limits: &Limits) -> Result<Bundle, String> {
    match manifest_path(path) {
        Some(manifest) => load_project(&manifest),
        None => load_module(path, limits),
    }
}

/// Returns the manifest's path if `path` is a manifest or a folder. Returns `None` if `path` is a module.
pub fn manifest_path(path: &Path) -> Option<PathBuf> {
    let is_toml = path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("toml"));
    if path.is_dir() {
        Some(path.join(MANIFEST_FILE))
    } else if is_toml && Language::of(path).is_none() {
        Some(path.into())
    } else {
        None
    }
}

/// Returns the paths of the modules that the manifest at `path` names.
pub fn module_paths(path: &Path) -> Result<Vec<PathBuf>, String> {
    let manifest = read_manifest(path)?;
    let paths: BTreeSet<_> =
        module_entries(&manifest).iter().map(|entry| path.with_file_name(entry.module)).collect();
    Ok(paths.into_iter().collect())
}

pub(super) fn read_manifest(path: &Path) -> Result<Manifest, String> {
    let name = path.display();
    let text = fs::read_to_string(path).map_err(|error| match error.kind() {
        io::ErrorKind::NotFound => format!("there is no {name}; give the path of a manifest or a module"),
        _ => read_error(&name, error),
    })?;
    toml::from_str(&text).map_err(|error| format!("{name}: {}", error.to_string().trim_end()))
}

/// A flow, a tool or a projection that a module implements.
struct ModuleEntry<'a> {
    /// The entry's table in the manifest: `flows`, `tools` or `projections`.
    table: &'static str,
    name: &'a str,
    /// The module's path, relative to the manifest.
    module: &'a str,
}

fn module_entries(manifest: &Manifest) -> Vec<ModuleEntry<'_>> {
    let mut entries = Vec::new();
    for (name, flow) in &manifest.flows {
        if flow.agent.is_none() {
            entries.push(ModuleEntry { table: "flows", name, module: &flow.module });
        }
    }
    for (name, tool) in &manifest.tools {
        if let Some(module) = &tool.module {
            entries.push(ModuleEntry { table: "tools", name, module });
        }
    }
    for (name, projection) in &manifest.projections {
        entries.push(ModuleEntry { table: "projections", name, module: &projection.module });
    }
    entries
}

fn load_project(path: &Path) -> Result<Bundle, String> {
    let mut manifest = read_manifest(path)?;
    let folder = path.parent().unwrap_or(path);
    inline_layouts(&mut manifest, folder)?;
    let modules = load_modules(&manifest, path)?;
    make_tool_paths_absolute(&mut manifest, folder)?;

    let module_files = modules.keys().map(|module| folder.join(module));
    let code_files: Vec<_> = module_files.chain([path.into()]).flat_map(std::path::absolute).collect();
    check_folder_grants(&manifest, &code_files)?;

    for grant in manifest.tools.values_mut().flat_map(|tool| &mut tool.dirs) {
        if let Ok(real_path) = grant.host.canonicalize()
            && real_path.to_str().is_some()
        {
            grant.host = real_path;
        }
    }
    Ok(Bundle::Project(Box::new(manifest), modules, Some(source_of(path)?)))
}

/// Returns the bytes of each module, keyed by the path that the manifest gives for it.
fn load_modules(manifest: &Manifest, path: &Path) -> Result<BTreeMap<String, Arc<[u8]>>, String> {
    let folder = path.parent().unwrap_or(path);
    let mut modules = BTreeMap::new();
    for ModuleEntry { table, name, module } in module_entries(manifest) {
        if module.is_empty() {
            return Err(format!(
                "[{table}.{name}]: `module` is empty or missing; give the path of a source or a .wasm file"
            ));
        }
        if !modules.contains_key(module) {
            let bytes = module_bytes(&folder.join(module), Some(path), &manifest.limits)
                .map_err(|error| format!("[{table}.{name}]: {error}"))?;
            modules.insert(module.to_owned(), bytes);
        }
    }
    Ok(modules)
}

/// The process that runs a tool may have another working directory, so a relative path would not work there.
fn make_tool_paths_absolute(manifest: &mut Manifest, folder: &Path) -> Result<(), String> {
    for path in manifest.tools.values_mut().flat_map(|tool| tool.paths_mut()) {
        *path = std::path::absolute(folder.join(&path)).map_err(|error| read_error(path.display(), error))?;
        if path.to_str().is_none() {
            return Err(format!("the path {} is not UTF-8; move the project", path.display()));
        }
    }
    Ok(())
}
