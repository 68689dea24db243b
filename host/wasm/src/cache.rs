//! Compiled code on disk, so that a module is compiled once per machine and not once per command.

use std::{
    fs::{self, File},
    hash::{DefaultHasher, Hash, Hasher},
    io::Write,
    os::unix::fs::DirBuilderExt,
    path::{Path, PathBuf},
    time::SystemTime,
};

use loom_journal::Fingerprint;
use parking_lot::Mutex;
use wasmtime::{Engine, Result, component::Component};

use crate::component::flatten;

/// Past this, the files that were used longest ago are deleted.
const CACHE_BYTES: u64 = 1 << 30;

pub(crate) struct Compiled {
    pub(crate) component: Component,
    /// Where to cache it, until that is done.
    uncached: Mutex<Option<PathBuf>>,
}

impl Compiled {
    /// Reads it from the cache in `folder`, or else compiles it.
    pub(crate) fn new(
        engine: &Engine,
        folder: Option<&Path>,
        fingerprint: &Fingerprint,
        bytes: &[u8],
    ) -> Result<Self> {
        let mut compiler = DefaultHasher::new();
        engine.precompile_compatibility_hash().hash(&mut compiler);
        let path = folder
            .map(|it| it.join(format!("{}-{:016x}", fingerprint.0.replace(':', "-"), compiler.finish())));
        Ok(match path.as_deref().and_then(|path| read(engine, path)) {
            Some(component) => Self { component, uncached: Mutex::new(None) },
            None => Self { component: Component::from_binary(engine, bytes)?, uncached: Mutex::new(path) },
        })
    }

    pub(crate) fn keep(&self) {
        if let Some(Err(error)) = self.uncached.lock().take().map(|path| write(&path, &self.component)) {
            tracing::warn!("compiled code could not be cached: {}", flatten(&error));
        }
    }
}

/// A file is a checksum and then the code. Anything wrong with it is a miss.
fn read(engine: &Engine, path: &Path) -> Option<Component> {
    let file = fs::read(path).ok()?;
    let (checksum, code) = file.split_first_chunk::<{ blake3::OUT_LEN }>()?;
    if blake3::hash(code) != *checksum {
        return None;
    }
    // At worst it is deleted too soon.
    let _ = File::open(path).and_then(|file| file.set_modified(SystemTime::now()));
    #[expect(unsafe_code, reason = "wasmtime cannot validate machine code")]
    // SAFETY: `write` made these bytes, as the checksum shows, and the data folder is the operator's.
    unsafe { Component::deserialize(engine, code) }.ok()
}

fn write(path: &Path, component: &Component) -> Result<()> {
    let (folder, code) = (path.parent().expect("made by `join`"), component.serialize()?);
    // This may be what creates the data folder.
    fs::DirBuilder::new().mode(0o700).recursive(true).create(folder)?;
    trim(folder, CACHE_BYTES)?;
    let mut file = tempfile::NamedTempFile::new_in(folder)?;
    file.write_all(blake3::hash(&code).as_bytes())?;
    file.write_all(&code)?;
    file.persist(path)?;
    Ok(())
}

/// Removes the code of a module, whichever compiler made it.
pub(crate) fn forget(folder: &Path, fingerprint: &Fingerprint) {
    let name = fingerprint.0.replace(':', "-");
    for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
        if entry.file_name().as_encoded_bytes().starts_with(name.as_bytes()) {
            // At worst it goes when the cache is full.
            let _ = fs::remove_file(entry.path());
        }
    }
}

fn trim(folder: &Path, most: u64) -> Result<()> {
    let describe = |entry: fs::DirEntry| {
        let file = entry.metadata().ok()?;
        let is_ours = entry.file_name().as_encoded_bytes().starts_with(b"blake3-");
        is_ours.then_some((file.modified().ok()?, file.len(), entry.path()))
    };
    let mut files: Vec<_> = fs::read_dir(folder)?.flatten().filter_map(describe).collect();
    files.sort();
    let mut kept = 0;
    for (_, size, path) in files.into_iter().rev() {
        kept += size;
        if kept > most {
            // Another process may have been first.
            let _ = fs::remove_file(path);
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    #[test]
    fn a_full_cache_loses_its_oldest_code_and_nothing_else() {
        let folder = tempfile::tempdir().unwrap();
        let names = ["notes", "blake3-old", "blake3-new", "blake3-newest"];
        for (age, name) in (0..).zip(names) {
            let mut file = File::create(folder.path().join(name)).unwrap();
            file.write_all(&[0; 10]).unwrap();
            file.set_modified(SystemTime::UNIX_EPOCH + Duration::from_secs(age)).unwrap();
        }
        trim(folder.path(), 20).unwrap();
        assert_eq!(names.map(|name| folder.path().join(name).exists()), [true, false, true, true]);
    }
}
