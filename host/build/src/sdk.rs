//! The SDKs and the project templates, which are embedded in the binary.
//!
//! Each folder in `guest-sdk` is one SDK. Its `templates` folder holds the templates for `loom new`.
//! A template is not part of the SDK, so it is never unpacked or compiled with the SDK.

use std::path::{Path, PathBuf};

use include_dir::{Dir, DirEntry, include_dir};

use crate::{Language, Result, write};

static SDKS: Dir<'_> = include_dir!("$CARGO_MANIFEST_DIR/../../guest-sdk");
const WIT: &str = include_str!("../../../wit/loom.wit");
const TEMPLATES: &str = "templates";
/// Tools may have left these folders in the checkout that this binary was built from.
const GENERATED_FOLDERS: [&str; 2] = ["build", "__pycache__"];

pub(crate) struct EmbeddedFile {
    /// The path relative to the folder that was listed.
    pub(crate) path: &'static Path,
    pub(crate) contents: &'static [u8],
}

/// The folders that [`unpack`] wrote.
pub(crate) struct Unpacked {
    pub(crate) sdk: PathBuf,
    pub(crate) wit: PathBuf,
}

/// Lists the files under `folder`, which is a path inside `guest-sdk`. Templates are left out.
pub(crate) fn files(folder: &str) -> Vec<EmbeddedFile> {
    list(SDKS.get_dir(folder).expect("the SDK is embedded"))
}

/// Lists the files of the template `name`. Returns `None` if no SDK has that template.
pub(crate) fn template_files(name: &str) -> Option<Vec<EmbeddedFile>> {
    let template = SDKS.dirs().find_map(|sdk| SDKS.get_dir(sdk.path().join(TEMPLATES).join(name)))?;
    Some(list(template))
}

fn list(root: &'static Dir<'_>) -> Vec<EmbeddedFile> {
    let mut files = Vec::new();
    let mut entries = Vec::from_iter(root.entries());
    while let Some(entry) = entries.pop() {
        let path = entry.path().strip_prefix(root.path()).expect("an entry is inside its folder");
        match entry {
            DirEntry::File(file) => files.push(EmbeddedFile { path, contents: file.contents() }),
            DirEntry::Dir(folder) => {
                let is_generated = GENERATED_FOLDERS.iter().any(|name| path.ends_with(name));
                if !is_generated && path != Path::new(TEMPLATES) {
                    entries.extend(folder.entries());
                }
            }
        }
    }
    files
}

/// Writes a language's SDK and the WIT under `folder/build`. A script gets only the SDK's types.
pub(crate) fn unpack(folder: &Path, language: Language) -> Result<Unpacked> {
    let sdk = folder.join("build/sdk").join(language.sdk_folder());
    // The Rust SDK looks for the WIT two folders up, which is where the repository has it.
    let wit = folder.join("build/wit");
    if language == Language::Script {
        let types = SDKS.get_file("js/loom.d.ts").expect("the types are embedded");
        write(&sdk.join("loom.d.ts"), types.contents())?;
    } else {
        for file in files(language.sdk_folder()) {
            write(&sdk.join(file.path), file.contents)?;
        }
        write(&wit.join("loom.wit"), WIT.as_bytes())?;
    }
    Ok(Unpacked { sdk, wit })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_template_has_a_manifest() {
        for name in ["ts", "js", "python", "rust", "c"] {
            let files = template_files(name).unwrap();
            assert!(files.iter().any(|file| file.path == Path::new("loom.toml")), "{name}");
        }
    }

    #[test]
    fn no_sdk_includes_a_template() {
        for sdk in ["js", "python", "rust", "c"] {
            assert!(!files(sdk).iter().any(|file| file.path.ends_with("loom.toml")), "{sdk}");
        }
    }
}
