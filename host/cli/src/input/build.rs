//! Builds a source file, and tells the build which of the user's files are private.

use std::{
    env,
    path::{Path, PathBuf},
    sync::OnceLock,
};

use loom_build::{BuildHost, Language};

use super::project::{MANIFEST_FILE, read_manifest};

static DATA_FOLDER: OnceLock<PathBuf> = OnceLock::new();

/// Names this process's data folder. Builds cache compiled code there, and take no files from it.
pub fn set_data_folder(folder: &Path) {
    DATA_FOLDER.get_or_init(|| folder.into());
}

/// Builds `source`, and returns the component's bytes. `manifest` is the manifest that names it, if one does.
pub fn build_source(source: &Path, language: Language, manifest: Option<&Path>) -> Result<Vec<u8>, String> {
    let host = BuildHost {
        with_interpreter: loom_wasm::with_interpreter,
        snapshot: &|base, input| loom_wasm::snapshot(base, input, DATA_FOLDER.get().cloned()),
        private_paths: &private_paths(source, manifest),
    };
    loom_build::build(source, language, &host)
}

/// Lists the data folder, the files of Loom's secrets and keys, and what manifests grant to single tools.
fn private_paths(source: &Path, manifest: Option<&Path>) -> Vec<PathBuf> {
    let mut paths = Vec::from_iter(DATA_FOLDER.get().cloned());
    for (name, value) in env::vars_os() {
        if name.to_str().is_some_and(|name| name.starts_with("LOOM_") && name.ends_with("_FILE")) {
            paths.push(value.into());
        }
    }
    // A source that is built by itself may still belong to a project.
    let source = std::path::absolute(source).unwrap_or(source.into());
    let nearby = source.ancestors().skip(1).map(|folder| folder.join(MANIFEST_FILE));
    for file in nearby.chain(manifest.map(PathBuf::from)) {
        if let Ok(mut manifest) = read_manifest(&file) {
            let granted = manifest.tools.values_mut().flat_map(|tool| tool.paths_mut());
            paths.extend(granted.map(|path| file.parent().unwrap_or(&file).join(path)));
            paths.push(file);
        }
    }
    paths
}
