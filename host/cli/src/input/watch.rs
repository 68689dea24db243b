//! Detects changes to a project's files, for `loom dev`.

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
    time::{Duration, SystemTime},
};

use super::{
    layouts::layout_paths,
    project::{manifest_path, module_paths},
};

const POLL_INTERVAL: Duration = Duration::from_millis(200);

/// Polls the files that a project or a module is probably built from.
pub struct ProjectWatcher<'a> {
    /// A manifest, its folder, or a module.
    project: &'a Path,
    data_folder: &'a Path,
    files: BTreeMap<PathBuf, FileVersion>,
}

#[derive(PartialEq)]
struct FileVersion {
    modified: SystemTime,
    size: u64,
}

impl<'a> ProjectWatcher<'a> {
    pub fn new(project: &'a Path, data_folder: &'a Path) -> Self {
        Self { project, data_folder, files: scan(project, data_folder) }
    }

    /// Waits until the files have changed and then stopped changing. An editor may save in several steps.
    pub async fn wait_for_change(&mut self) {
        let mut has_changed = false;
        loop {
            tokio::time::sleep(POLL_INTERVAL).await;
            let files = scan(self.project, self.data_folder);
            if files != self.files {
                self.files = files;
                has_changed = true;
            } else if has_changed {
                return;
            }
        }
    }
}

/// Returns the project's `.wasm` files and layouts, and the files in the folders of its manifest and its sources.
/// The contents of the data folder are left out.
fn scan(project: &Path, data_folder: &Path) -> BTreeMap<PathBuf, FileVersion> {
    let root_file = manifest_path(project).unwrap_or(project.into());
    let modules = module_paths(&root_file).unwrap_or_default();
    let layouts = layout_paths(&root_file).unwrap_or_default();
    let named_files: Vec<_> = [root_file].iter().chain(&modules).flat_map(std::path::absolute).collect();

    let is_wasm = |file: &Path| file.extension().is_some_and(|extension| extension == "wasm");
    let mut folders: Vec<_> =
        named_files.iter().filter(|file| !is_wasm(file)).filter_map(|file| file.parent()).collect();
    folders.dedup();

    let data_folder = std::path::absolute(data_folder).unwrap_or(data_folder.into());
    let nearby_files =
        folders.into_iter().flat_map(loom_build::files_in).filter(|file| !file.starts_with(&data_folder));
    let mut versions = BTreeMap::new();
    for file in nearby_files.chain(named_files.iter().cloned()).chain(layouts) {
        if let Ok(metadata) = file.metadata()
            && let Ok(modified) = metadata.modified()
        {
            versions.insert(file, FileVersion { modified, size: metadata.len() });
        }
    }
    versions
}
