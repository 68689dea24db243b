//! The commands that work on a project's files: `new` and `build`.

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
};

use loom_build::Language;
use serde::Serialize;

use crate::{input, terminal};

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
