//! The SDKs, which the binary carries.

use std::path::{Path, PathBuf};

use include_dir::{Dir, DirEntry, File, include_dir};

use crate::{Language, Result, write};

pub(crate) static SDKS: Dir<'_> = include_dir!("$CARGO_MANIFEST_DIR/../../guest-sdk");
const WIT: &str = include_str!("../../../wit/loom.wit");

/// Every file under `dir`, by its path from there.
pub(crate) fn files(dir: &'static Dir<'_>) -> Vec<(&'static Path, &'static File<'static>)> {
    let (mut files, mut entries) = (Vec::new(), Vec::from_iter(dir.entries()));
    while let Some(entry) = entries.pop() {
        match entry {
            DirEntry::File(file) => {
                files.push((file.path().strip_prefix(dir.path()).expect("it is inside"), file))
            }
            // Left by running a tool in the checkout that this binary was built from.
            DirEntry::Dir(it) if ["build", "__pycache__"].iter().any(|name| it.path().ends_with(name)) => {}
            DirEntry::Dir(it) => entries.extend(it.entries()),
        }
    }
    files
}

/// Writes a language's SDK and the WIT under `folder/build`, and returns their folders.
pub(crate) fn unpack(folder: &Path, language: Language) -> Result<(PathBuf, PathBuf)> {
    // The Rust SDK looks for the WIT two folders up, as it is in the repository.
    let (sdk, wit) = (folder.join("build/sdk").join(language.sdk()), folder.join("build/wit"));
    if language == Language::Script {
        let types = SDKS.get_file("js/loom.d.ts").expect("it is embedded");
        write(&sdk.join("loom.d.ts"), types.contents())?;
    } else {
        for (path, file) in files(SDKS.get_dir(language.sdk()).expect("it is embedded")) {
            write(&sdk.join(path), file.contents())?;
        }
        write(&wit.join("loom.wit"), WIT.as_bytes())?;
    }
    Ok((sdk, wit))
}
