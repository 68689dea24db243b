//! `loom new`

use std::{fs, path::Path};

use include_dir::{Dir, include_dir};

use crate::{Language, Result, sdk, write};

static TEMPLATES: Dir<'_> = include_dir!("$CARGO_MANIFEST_DIR/../../templates");
const IGNORED: &str = ".loom/\n.venv/\nbuild/\nnode_modules/\ntarget/\n";

/// Makes a project in `folder`, which is new or holds none of its files, from the template `name`.
pub fn new_project(folder: &Path, name: &str) -> Result<()> {
    let files = sdk::files(TEMPLATES.get_dir(name).ok_or_else(|| format!("there is no template `{name}`"))?);
    if let Some(taken) =
        files.iter().map(|(path, _)| folder.join(path)).find(|it| fs::symlink_metadata(it).is_ok())
    {
        return Err(format!("{} exists already; choose another folder", taken.display()));
    }
    for (path, file) in files {
        let heading = if path == Path::new("loom.toml") { name_line(folder) } else { String::new() };
        write(&folder.join(path), &[heading.as_bytes(), file.contents()].concat())?;
        if let Some(language) = Language::of(path) {
            sdk::unpack(folder, language)?;
        }
    }
    let ignore = folder.join(".gitignore");
    if ignore.exists() { Ok(()) } else { write(&ignore, IGNORED.as_bytes()) }
}

/// The manifest's first line, which names the project after its folder.
fn name_line(folder: &Path) -> String {
    let folder = std::path::absolute(folder).unwrap_or(folder.into());
    let name = folder.file_name().unwrap_or_default().to_string_lossy();
    let words: Vec<_> =
        name.split(|c: char| !c.is_alphanumeric() && c != '_').filter(|word| !word.is_empty()).collect();
    let name: String = words.join("-").trim_start_matches(['_', '-']).chars().take(32).collect();
    format!("name = \"{}\"\n\n", if name.is_empty() { "project" } else { &name })
}
