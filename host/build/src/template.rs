//! Creates a project from a template, for `loom new`.

use std::{fs, path::Path};

use crate::{Language, Result, sdk, write};

const GITIGNORE: &str = ".loom/\n.venv/\nbuild/\nnode_modules/\ntarget/\n";
const MAX_NAME_CHARS: usize = 32;

/// Creates a project in `folder` from the template `name`.
///
/// The folder may already exist. If it holds one of the template's files, nothing is written.
pub fn new_project(folder: &Path, name: &str) -> Result<()> {
    let files = sdk::template_files(name).ok_or_else(|| format!("there is no template `{name}`"))?;
    for file in &files {
        let path = folder.join(file.path);
        if fs::symlink_metadata(&path).is_ok() {
            return Err(format!("{} exists already; choose another folder", path.display()));
        }
    }
    for file in files {
        let heading = if file.path == Path::new("loom.toml") { name_line(folder) } else { String::new() };
        write(&folder.join(file.path), &[heading.as_bytes(), file.contents].concat())?;
        if let Some(language) = Language::of(file.path) {
            sdk::unpack(folder, language)?;
        }
    }
    let gitignore = folder.join(".gitignore");
    if !gitignore.exists() {
        write(&gitignore, GITIGNORE.as_bytes())?;
    }
    Ok(())
}

/// Returns the manifest's first line, which names the project after its folder.
fn name_line(folder: &Path) -> String {
    let folder = std::path::absolute(folder).unwrap_or(folder.into());
    let name = folder.file_name().unwrap_or_default().to_string_lossy();
    let words: Vec<_> =
        name.split(|c: char| !c.is_alphanumeric() && c != '_').filter(|word| !word.is_empty()).collect();
    let name: String = words.join("-").trim_start_matches(['_', '-']).chars().take(MAX_NAME_CHARS).collect();
    format!("name = \"{}\"\n\n", if name.is_empty() { "project" } else { &name })
}
