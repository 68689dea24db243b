//! Compiled code on disk, so that a module is compiled once per machine and not once per command.

use std::{
    fs,
    hash::{DefaultHasher, Hash, Hasher},
    io::Write,
    os::unix::fs::DirBuilderExt,
    path::{Path, PathBuf},
};

use loom_journal::Fingerprint;
use wasmtime::{Engine, Result, component::Component};

/// The file for one module under one compiler configuration: a checksum, then the code.
pub(crate) struct Entry(PathBuf);

impl Entry {
    pub(crate) fn new(folder: &Path, engine: &Engine, fingerprint: &Fingerprint) -> Self {
        let mut compiler = DefaultHasher::new();
        engine.precompile_compatibility_hash().hash(&mut compiler);
        Self(folder.join(format!("{}-{:016x}", fingerprint.0.replace(':', "-"), compiler.finish())))
    }

    /// Anything wrong with the file is a miss.
    pub(crate) fn read(&self, engine: &Engine) -> Option<Component> {
        let file = fs::read(&self.0).ok()?;
        let (checksum, code) = file.split_first_chunk::<{ blake3::OUT_LEN }>()?;
        if blake3::hash(code) != *checksum {
            return None;
        }
        #[expect(unsafe_code, reason = "wasmtime cannot validate machine code")]
        // SAFETY: `write` made these bytes, as the checksum shows, and the data folder is the operator's.
        unsafe { Component::deserialize(engine, code) }.ok()
    }

    pub(crate) fn write(&self, component: &Component) -> Result<()> {
        let (folder, code) = (self.0.parent().expect("made by `join`"), component.serialize()?);
        // This may be what creates the data folder.
        fs::DirBuilder::new().mode(0o700).recursive(true).create(folder)?;
        let mut file = tempfile::NamedTempFile::new_in(folder)?;
        file.write_all(blake3::hash(&code).as_bytes())?;
        file.write_all(&code)?;
        file.persist(&self.0)?;
        Ok(())
    }
}
