//! Reuses what was built before, as long as its inputs are unchanged.
//!
//! Speed is one reason. The other is that some toolchains never produce the same bytes twice, so every
//! run would otherwise create a new deployment.
//!
//! A project keeps the last component of each source. What projects can share is in the user's cache folder.

use std::{
    cmp::Reverse,
    env, fmt,
    fs::{self, File},
    io,
    path::{Path, PathBuf},
    time::SystemTime,
};

use serde::Serialize;

use crate::{BuildJob, Result, files_in, io_error, write};

/// A hash of a sequence of inputs.
#[derive(Clone, Copy)]
pub(crate) struct Key(blake3::Hash);

impl Key {
    /// Starts with Loom's version.
    pub(crate) fn new() -> Self {
        Self(blake3::hash(env!("CARGO_PKG_VERSION").as_bytes()))
    }

    /// Starts with Loom's version, the SDK and the WIT.
    pub(crate) fn of_sdk(job: &BuildJob) -> Result<Self> {
        Self::new().with_files(job, files_in(&job.sdk).chain(files_in(&job.wit)))
    }

    pub(crate) fn with(self, input: impl AsRef<[u8]>) -> Self {
        Self(blake3::keyed_hash(self.0.as_bytes(), input.as_ref()))
    }

    pub(crate) fn with_json(self, input: &impl Serialize) -> Self {
        self.with(serde_json::to_vec(input).expect("the keys are strings"))
    }

    /// Adds the name and the contents of each file.
    fn with_files(mut self, job: &BuildJob, files: impl IntoIterator<Item = PathBuf>) -> Result<Self> {
        for file in files {
            let name = file.strip_prefix(&job.folder).unwrap_or(&file);
            let contents = fs::read(&file).map_err(io_error("read", &file))?;
            self = self.with(name.as_os_str().as_encoded_bytes()).with(contents);
        }
        Ok(self)
    }
}

impl fmt::Display for Key {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(formatter)
    }
}

/// Calls `build`, unless the SDK, the WIT and the files that `inputs` lists are the same as last time.
pub(crate) fn build_if_changed(
    job: &BuildJob,
    inputs: fn(&BuildJob) -> Result<Vec<PathBuf>>,
    build: fn(&BuildJob) -> Result<Vec<u8>>,
) -> Result<Vec<u8>> {
    reuse_last(job, Key::of_sdk(job)?.with_files(job, inputs(job)?)?, || build(job))
}

/// Calls `build`, unless the source's last component was built under the same `key`.
pub(crate) fn reuse_last(
    job: &BuildJob,
    key: Key,
    build: impl FnOnce() -> Result<Vec<u8>>,
) -> Result<Vec<u8>> {
    let name = job.source.file_name().expect("a file has a name");
    let cache_file = job.folder.join("build/last").join(name).with_added_extension("built");
    if let Some(component) = read_checked(&cache_file, key) {
        return Ok(component);
    }
    let component = build()?;
    write_checked(&cache_file, key, &component)?;
    Ok(component)
}

/// A folder in the user's cache, with one file for each key.
pub(crate) struct SharedCache {
    pub(crate) folder: &'static str,
    /// Beyond this size, the files that were used longest ago are deleted.
    pub(crate) max_bytes: u64,
}

impl SharedCache {
    /// Returns what is kept under `key`, or else builds and keeps it. Concurrent callers wait for one build.
    pub(crate) fn get_or_build(&self, key: Key, build: impl FnOnce() -> Result<Vec<u8>>) -> Result<Vec<u8>> {
        let folder = user_folder()?.join(self.folder);
        let file = folder.join(key.to_string());
        let read = || {
            let contents = read_checked(&file, key)?;
            // A cache that is read-only still works.
            let _ = File::open(&file).and_then(|file| file.set_modified(SystemTime::now()));
            Some(contents)
        };
        if let Some(contents) = read() {
            return Ok(contents);
        }
        let _lock = lock(&file)?;
        if let Some(contents) = read() {
            return Ok(contents);
        }
        let built = build().and_then(|contents| write_checked(&file, key, &contents).map(|()| contents));
        // A caller that is already waiting has the lock file open, and a later one finds the result.
        let _ = fs::remove_file(lock_path(&file));
        self.delete_oldest(&folder);
        built
    }

    fn delete_oldest(&self, folder: &Path) {
        let mut files: Vec<_> = files_in(folder).filter(|file| file.extension().is_none()).collect();
        files.sort_by_cached_key(|file| Reverse(file.metadata().and_then(|it| it.modified()).ok()));
        let mut total_bytes = 0;
        for file in files {
            total_bytes += file.metadata().map_or(0, |metadata| metadata.len());
            if total_bytes > self.max_bytes {
                let _ = fs::remove_file(file);
            }
        }
    }
}

/// Writes `contents`, followed by a hash of `key` and the contents. The file is not synced, so a crash may cut it short.
fn write_checked(file: &Path, key: Key, contents: &[u8]) -> Result<()> {
    write(file, &[contents, key.with(contents).0.as_bytes()].concat())
}

/// Returns `None` if the file is missing, damaged or for another key.
fn read_checked(file: &Path, key: Key) -> Option<Vec<u8>> {
    let mut contents = fs::read(file).ok()?;
    let hash = contents.split_off(contents.len().checked_sub(blake3::OUT_LEN)?);
    (key.with(&contents).0 == *hash).then_some(contents)
}

/// Returns Loom's folder in the user's cache. It may not exist yet.
pub(crate) fn user_folder() -> Result<PathBuf> {
    let cache = match env::var_os("XDG_CACHE_HOME") {
        Some(folder) if !folder.is_empty() => PathBuf::from(folder),
        _ => {
            let home = env::home_dir();
            home.ok_or("there is no home folder to keep toolchains in; set XDG_CACHE_HOME")?.join(".cache")
        }
    };
    std::path::absolute(cache.join("loom")).map_err(io_error("find", &cache))
}

/// Waits until no other build is working on `path`. Dropping the file releases the lock.
pub(crate) fn lock(path: &Path) -> Result<File> {
    let lock_path = lock_path(path);
    let lock = || -> io::Result<File> {
        fs::create_dir_all(path.parent().unwrap_or(path))?;
        let file = File::create(&lock_path)?;
        file.lock()?;
        Ok(file)
    };
    lock().map_err(io_error("lock", &lock_path))
}

fn lock_path(path: &Path) -> PathBuf {
    path.with_added_extension("lock")
}
