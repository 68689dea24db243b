//! Reuses the last component that was built from a source, as long as its inputs are unchanged.
//!
//! Speed is one reason. The other is that some toolchains never produce the same bytes twice, so every
//! run would otherwise create a new deployment.

use std::{fs, path::PathBuf};

use crate::{BuildJob, Result, files_in, io_error, write};

/// Calls `build`, unless the SDK, the WIT and the files that `inputs` lists are the same as last time.
pub(crate) fn build_if_changed(
    job: &BuildJob,
    inputs: fn(&BuildJob) -> Result<Vec<PathBuf>>,
    build: fn(&BuildJob) -> Result<Vec<u8>>,
) -> Result<Vec<u8>> {
    let mut files = inputs(job)?;
    files.extend(files_in(&job.sdk));
    files.extend(files_in(&job.wit));
    let hash = hash_inputs(job, &files)?;

    // The cache file holds the hash of the inputs, followed by the component.
    let name = job.source.file_name().expect("a file has a name");
    let cache_file = job.folder.join("build/last").join(name).with_added_extension("built");
    let cached = fs::read(&cache_file).unwrap_or_default();
    if let Some(component) = cached.strip_prefix(hash.as_bytes()) {
        return Ok(component.into());
    }
    let component = build(job)?;
    write(&cache_file, &[hash.as_bytes(), &*component].concat())?;
    Ok(component)
}

/// Hashes Loom's version, and the name and contents of each file.
fn hash_inputs(job: &BuildJob, files: &[PathBuf]) -> Result<blake3::Hash> {
    let mut hasher = blake3::Hasher::new();
    hasher.update(env!("CARGO_PKG_VERSION").as_bytes());
    for file in files {
        let name = file.strip_prefix(&job.folder).unwrap_or(file);
        let contents = fs::read(file).map_err(io_error("read", file))?;
        hasher.update(name.as_os_str().as_encoded_bytes());
        hasher.update(blake3::hash(&contents).as_bytes());
    }
    Ok(hasher.finalize())
}
