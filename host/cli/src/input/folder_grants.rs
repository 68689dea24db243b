//! Checks that the folders granted to tools do not expose the project's own files.

use std::path::{Path, PathBuf};

use loom_manifest::{Manifest, tool_header};

/// Refuses a folder through which a tool could read a private key, or widen the grants of any tool.
///
/// `code_files` are the absolute paths of the manifest and its modules.
pub(super) fn check_folder_grants(manifest: &Manifest, code_files: &[PathBuf]) -> Result<(), String> {
    let mut private_keys = Vec::new();
    let mut write_protected = Vec::new();
    for tool in manifest.tools.values() {
        private_keys.extend(&tool.client_key);
        write_protected.extend(tool.dirs.iter().map(|grant| &grant.host));
        write_protected.extend(&tool.ca);
        write_protected.extend(&tool.client_cert);
    }
    write_protected.extend(code_files);

    for (name, tool) in &manifest.tools {
        for grant in &tool.dirs {
            let Ok(folder) = grant.host.canonicalize() else { continue };
            if let Some(key) = private_keys.iter().find(|key| is_reached_through(key, &folder)) {
                return Err(format!(
                    "{}: a folder may not hold the key {}; move the key",
                    tool_header(name),
                    key.display()
                ));
            }
            if grant.writable
                && let Some(path) = write_protected.iter().find(|path| is_reached_through(path, &folder))
            {
                return Err(format!(
                    "{}: a writable folder may not hold {}; grant another folder",
                    tool_header(name),
                    path.display()
                ));
            }
        }
    }
    Ok(())
}

/// True if `path` is inside `folder`, or if any folder on the way to `path` is. `folder` must be canonical.
///
/// The folders on the way count, because a tool that can write to a folder can replace a link in it.
fn is_reached_through(path: &Path, folder: &Path) -> bool {
    let real_path = path.canonicalize().ok();
    let real_parent = real_path.as_deref().and_then(Path::parent);
    let parents = path.ancestors().skip(1).chain(real_parent);
    parents.flat_map(Path::canonicalize).any(|parent| parent.starts_with(folder))
}
