//! Creates an output file atomically.

use std::{
    fs::File,
    io::{self, Write},
    path::Path,
};

use tempfile::NamedTempFile;

use crate::exit::{CommandError, CommandResult};

/// A file that appears at its path only when it is complete. Only its owner can read it.
pub(super) struct NewFile<'a> {
    path: &'a Path,
    temporary: NamedTempFile,
}

impl<'a> NewFile<'a> {
    /// Creates a temporary file in the folder of `path`. Fails if `path` exists.
    pub fn create(path: &'a Path) -> CommandResult<Self> {
        if path.exists() {
            return Err(format!("{} exists already; give a new file", path.display()).into());
        }
        let temporary = std::path::absolute(path)
            .and_then(|absolute| NamedTempFile::new_in(absolute.with_file_name("")))
            .map_err(|error| write_error(path, error))?;
        Ok(Self { path, temporary })
    }

    /// Returns the path that the contents are written to until [`Self::commit`].
    pub fn temporary_path(&self) -> &Path {
        self.temporary.path()
    }

    pub fn write_line(&mut self, text: &str) -> CommandResult {
        writeln!(self.temporary, "{text}").map_err(|error| write_error(self.path, error))
    }

    /// True if nothing has been written. Returns false if the size cannot be read.
    pub fn is_empty(&self) -> bool {
        self.temporary.as_file().metadata().is_ok_and(|metadata| metadata.len() == 0)
    }

    /// Syncs the file to disk and moves it to its path. It never replaces an existing file.
    pub fn commit(self) -> CommandResult {
        let path = self.path;
        self.sync_and_rename().map_err(|error| write_error(path, error))
    }

    fn sync_and_rename(self) -> io::Result<()> {
        let folder = self.temporary.path().with_file_name("");
        self.temporary.as_file().sync_all()?;
        self.temporary.persist_noclobber(self.path)?;
        File::open(folder)?.sync_all()
    }
}

fn write_error(path: &Path, error: io::Error) -> CommandError {
    format!("cannot write {}: {error}", path.display()).into()
}
