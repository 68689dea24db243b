//! Lists and writes a project's files.

use std::{
    fs,
    io::{self, Write},
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
};

use walkdir::{DirEntry, WalkDir};

use crate::Result;

/// The folders that builds and package managers create.
pub(crate) const GENERATED_FOLDERS: [&str; 5] = ["build", "target", "node_modules", "venv", "__pycache__"];

/// Lists the files under `folder`, sorted by name. Hidden entries and generated folders are skipped.
pub fn files_in(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    let is_source = |entry: &DirEntry| {
        let name = entry.file_name().to_string_lossy();
        entry.depth() == 0 || !(name.starts_with('.') || GENERATED_FOLDERS.contains(&&*name))
    };
    let walk = WalkDir::new(folder).follow_links(true).sort_by_file_name();
    let entries = walk.into_iter().filter_entry(is_source).flatten();
    entries.filter(|entry| entry.file_type().is_file()).map(DirEntry::into_path)
}

/// Writes a file atomically, so that no reader sees half of it.
///
/// A file that already has these contents keeps its modification time, so cargo does not rebuild it.
pub fn write(path: &Path, contents: &[u8]) -> Result<()> {
    if fs::read(path).is_ok_and(|old| old == contents) {
        return Ok(());
    }
    replace(path, contents).map_err(io_error("write", path))
}

fn replace(path: &Path, contents: &[u8]) -> io::Result<()> {
    let folder = match path.parent() {
        Some(parent) if parent != Path::new("") => parent,
        _ => Path::new("."),
    };
    fs::create_dir_all(folder)?;
    let permissions = fs::Permissions::from_mode(0o666);
    let mut file = tempfile::Builder::new().permissions(permissions).tempfile_in(folder)?;
    file.write_all(contents)?;
    file.persist(path)?;
    Ok(())
}

/// Returns a function for `map_err` that formats an error as "cannot VERB PATH: ERROR".
pub(crate) fn io_error(verb: &str, path: &Path) -> impl Fn(io::Error) -> String {
    move |error| format!("cannot {verb} {}: {error}", path.display())
}
