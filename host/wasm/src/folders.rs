//! Which folders a tool may be granted.

use std::path::{Path, PathBuf};

/// It must exist, and lie apart from the data folder `data`.
pub(crate) fn check(folder: &Path, data: Option<&Path>) -> Result<(), String> {
    let (shown, real) = (folder.display(), real_path(folder));
    if !folder.is_dir() {
        Err(format!("{shown} is not a folder; create it"))
    } else if data.map(real_path).is_some_and(|data| data.starts_with(&real) || real.starts_with(data)) {
        Err(format!(
            "{shown} overlaps the data folder, with every journal and all compiled code; grant another"
        ))
    } else {
        Ok(())
    }
}

/// `path` with its links followed, as far as it exists.
fn real_path(path: &Path) -> PathBuf {
    let path = std::path::absolute(path).unwrap_or(path.into());
    let real = path
        .ancestors()
        .find_map(|start| Some(start.canonicalize().ok()?.join(path.strip_prefix(start).ok()?)));
    real.unwrap_or(path)
}
