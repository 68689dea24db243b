//! The commands that work on a project's files: `new`, `build`, and the watching that `dev` does.

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
    time::{Duration, SystemTime},
};

use loom_build::Language;
use serde::Serialize;

use crate::{input, terminal};

const WATCH_POLL: Duration = Duration::from_millis(200);

#[derive(Serialize)]
pub struct Built {
    pub source: String,
    pub output: String,
    pub bytes: usize,
}

pub fn new(folder: &Path, template: &str) -> Result<(), String> {
    loom_build::new_project(folder, template)?;
    let folder = terminal::word(&folder.to_string_lossy());
    let next = format!("{folder}\ncd {folder}\nloom test\nloom run hello --input '{{\"name\": \"Ada\"}}'");
    terminal::note("created", terminal::GOOD, &next);
    Ok(())
}

/// Builds the source at `path`, or every source that the manifest there names.
pub fn build(path: &Path, output: Option<PathBuf>) -> Result<Vec<Built>, String> {
    let files = match input::manifest_at(path) {
        Some(manifest) => input::modules_of(&manifest)?,
        None => vec![path.into()],
    };
    let mut outputs = BTreeMap::new();
    for (source, language) in files.iter().filter_map(|file| Some((file, Language::of(file)?))) {
        let output = output.clone().unwrap_or_else(|| loom_build::output_of(source));
        if output.extension().is_none_or(|extension| extension != "wasm") {
            return Err(format!("{} does not end in .wasm; give another --output", output.display()));
        } else if let Some((other, _)) = outputs.insert(output.clone(), (source, language)) {
            let [other, source, output] = [other, source, &output].map(|path| path.display());
            return Err(format!(
                "{other} and {source} would both be written to {output}; build each with --output"
            ));
        }
    }
    if outputs.is_empty() {
        return Err(format!(
            "{} is no source, and names none; a source is a .ts, .js, .py or .c file, or a Cargo.toml",
            path.display()
        ));
    }
    let here = std::env::current_dir().unwrap_or_default();
    let build = |(output, (source, language)): (PathBuf, (&PathBuf, Language))| {
        let component = loom_build::build(source, language, loom_wasm::with_interpreter)?;
        loom_build::unpack_sdk(source, language)?;
        loom_build::write(&output, &component)?;
        let output = output.strip_prefix(&here).unwrap_or(&output).display().to_string();
        Ok(Built { source: source.display().to_string(), output, bytes: component.len() })
    };
    outputs.into_iter().map(build).collect()
}

/// The files that a project or a source is probably made from, as they were at one moment.
#[derive(PartialEq)]
pub struct Snapshot(BTreeMap<PathBuf, (SystemTime, u64)>);

impl Snapshot {
    /// Those in its folder and in its sources' folders, and its `.wasm` files.
    pub fn of(path: &Path, data: &Path) -> Self {
        let mut named = vec![input::manifest_at(path).unwrap_or(path.into())];
        named.extend(input::modules_of(&named[0]).unwrap_or_default());
        let named: Vec<_> = named.iter().flat_map(std::path::absolute).collect();
        let has_neighbours = |file: &&PathBuf| file.extension().is_none_or(|it| it != "wasm");
        let mut folders: Vec<_> = named.iter().filter(has_neighbours).filter_map(|it| it.parent()).collect();
        folders.dedup();
        let data = std::path::absolute(data).unwrap_or(data.into());
        let files =
            folders.into_iter().flat_map(loom_build::files_in).filter(|file| !file.starts_with(&data));
        let stamp = |file: PathBuf| {
            let metadata = file.metadata().ok()?;
            Some((file, (metadata.modified().ok()?, metadata.len())))
        };
        Self(files.chain(named.clone()).filter_map(stamp).collect())
    }

    /// Waits until they differ and have stopped changing, as an editor may save in several steps.
    pub async fn next(&mut self, path: &Path, data: &Path) {
        let mut has_changed = false;
        loop {
            tokio::time::sleep(WATCH_POLL).await;
            let before = std::mem::replace(self, Self::of(path, data));
            if has_changed && before == *self {
                return;
            }
            has_changed |= before != *self;
        }
    }
}
