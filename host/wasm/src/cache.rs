//! The cache of compiled code on disk. With it, a module is compiled once on each machine, and not once by each command.
//!
//! A file's name is the module's fingerprint and a hash of the compiler's settings. The file holds a checksum,
//! followed by the code.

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

use crate::{errors::one_line, link::link, memory};

/// Beyond this size, the least recently used files are deleted.
const MAX_CACHE_BYTES: u64 = 1 << 30;

pub(crate) struct CompiledCode {
    pub(crate) component: Component,
    /// The file in which to cache the code, if that has yet to be done.
    pending_file: Mutex<Option<PathBuf>>,
}

impl CompiledCode {
    /// Reads a module's code from the cache in `folder`, or else compiles `bytes`.
    pub(crate) fn load_or_compile(
        engine: &Engine,
        folder: Option<&Path>,
        fingerprint: &Fingerprint,
        bytes: &[u8],
    ) -> Result<Self> {
        let mut settings = DefaultHasher::new();
        engine.precompile_compatibility_hash().hash(&mut settings);
        let name = format!("{}-{:016x}", file_prefix(fingerprint), settings.finish());
        let path = folder.map(|folder| folder.join(name));
        Ok(match path.as_deref().and_then(|path| read(engine, path)) {
            Some(component) => Self { component, pending_file: Mutex::new(None) },
            None => Self { component: compile(engine, bytes)?, pending_file: Mutex::new(path) },
        })
    }

    /// Does nothing if the code is in the cache already.
    pub(crate) fn write_to_cache(&self) {
        if let Some(path) = self.pending_file.lock().take()
            && let Err(error) = write(&path, &self.component)
        {
            tracing::warn!("compiled code could not be cached: {}", one_line(&error));
        }
    }
}

fn compile(engine: &Engine, bytes: &[u8]) -> Result<Component> {
    if memory::is_interpreter(bytes) {
        Component::from_binary(engine, &link(bytes)?)
    } else {
        Component::from_binary(engine, bytes)
    }
}

fn file_prefix(fingerprint: &Fingerprint) -> String {
    fingerprint.0.replace(':', "-")
}

/// A file that has anything wrong with it counts as a cache miss.
fn read(engine: &Engine, path: &Path) -> Option<Component> {
    let file = fs::read(path).ok()?;
    let (checksum, code) = file.split_first_chunk::<{ blake3::OUT_LEN }>()?;
    if blake3::hash(code) != *checksum {
        return None;
    }
    // This marks the file as recently used. If it fails, the file is at worst deleted too soon.
    let _ = File::open(path).and_then(|file| file.set_modified(SystemTime::now()));
    #[expect(unsafe_code, reason = "wasmtime cannot validate machine code")]
    // SAFETY: `write` made these bytes, as the checksum shows, and the data folder belongs to the operator.
    unsafe { Component::deserialize(engine, code) }.ok()
}

fn write(path: &Path, component: &Component) -> Result<()> {
    let folder = path.parent().expect("the path is a file in the cache's folder");
    let code = component.serialize()?;
    // This may create the data folder too, which must be private.
    fs::DirBuilder::new().mode(0o700).recursive(true).create(folder)?;
    trim(folder, MAX_CACHE_BYTES)?;
    let mut file = tempfile::NamedTempFile::new_in(folder)?;
    file.write_all(blake3::hash(&code).as_bytes())?;
    file.write_all(&code)?;
    file.persist(path)?;
    Ok(())
}

/// Removes all cached code of a module, whichever compiler made it.
pub(crate) fn remove(folder: &Path, fingerprint: &Fingerprint) {
    let Ok(entries) = fs::read_dir(folder) else { return };
    let prefix = file_prefix(fingerprint);
    for entry in entries.flatten() {
        if entry.file_name().as_encoded_bytes().starts_with(prefix.as_bytes()) {
            // If this fails, the file is deleted when the cache is full.
            let _ = fs::remove_file(entry.path());
        }
    }
}

/// Deletes the least recently used code until at most `max_bytes` are left. Other files in `folder` are left alone.
fn trim(folder: &Path, max_bytes: u64) -> Result<()> {
    let mut files = Vec::new();
    for entry in fs::read_dir(folder)?.flatten() {
        if entry.file_name().as_encoded_bytes().starts_with(b"blake3-")
            && let Ok(metadata) = entry.metadata()
            && let Ok(last_used) = metadata.modified()
        {
            files.push((last_used, metadata.len(), entry.path()));
        }
    }
    files.sort();
    let mut total_bytes = 0;
    for (_, size, path) in files.into_iter().rev() {
        total_bytes += size;
        if total_bytes > max_bytes {
            // Another process may have deleted the file already.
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
