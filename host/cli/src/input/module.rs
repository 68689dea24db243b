//! Loads a module, which is a `.wasm` file or a source file that is built first.

use std::{
    fs::File,
    io::{self, Read},
    path::Path,
    sync::Arc,
};

use loom_build::Language;
use loom_engine::commands::Bundle;
use loom_manifest::Limits;

use super::{build::build_source, text::read_error};

/// Loads one module as a bundle with no manifest.
pub fn load_module(path: &Path, limits: &Limits) -> Result<Bundle, String> {
    Ok(Bundle::File(path.display().to_string(), module_bytes(path, None, limits)?))
}

/// `manifest` is the manifest that names the module, if one does.
pub(super) fn module_bytes(
    path: &Path,
    manifest: Option<&Path>,
    limits: &Limits,
) -> Result<Arc<[u8]>, String> {
    if let Some(language) = Language::of(path) {
        return build_source(path, language, manifest).map(Arc::from);
    }
    let name = path.display().to_string();
    let to_message = |error: io::Error| match error.kind() {
        io::ErrorKind::NotFound => format!("there is no file {name}; build it, or correct the path"),
        _ => read_error(&name, error),
    };
    let file = File::open(path).map_err(to_message)?;
    limits.check_module(&name, file.metadata().map_err(to_message)?.len())?;
    let mut bytes = Vec::new();
    file.take(limits.module.0).read_to_end(&mut bytes).map_err(to_message)?;
    Ok(bytes.into())
}
