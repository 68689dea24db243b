//! Noticing that a project's files have changed, for `loom dev`.

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
    time::{Duration, SystemTime},
};

use crate::input;

const POLL: Duration = Duration::from_millis(200);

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
            tokio::time::sleep(POLL).await;
            let before = std::mem::replace(self, Self::of(path, data));
            if has_changed && before == *self {
                return;
            }
            has_changed |= before != *self;
        }
    }
}
