//! Compiles source files to components, and creates new projects.
//!
//! A manifest's `module` may name a source file instead of a `.wasm` file. The file's name decides
//! its [`Language`]. This crate builds JavaScript and TypeScript by itself, in memory. Each other
//! language is built by its own toolchain. That toolchain finds the SDK and the WIT in the `build`
//! folder beside the source, where this crate unpacks them. So a project never has to fetch a part of
//! Loom from a package registry.
//!
//! This crate never runs a component or opens a store.

mod c;
mod cache;
mod files;
mod python;
mod rust;
mod script;
mod sdk;
mod template;

use std::path::{Path, PathBuf};

use files::io_error;
pub use files::{files_in, write};
pub use template::new_project;

/// An error is a complete message for the user, which says what is wrong and how to fix it.
pub type Result<T> = std::result::Result<T, String>;

/// The language of a source file.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Language {
    /// JavaScript or TypeScript.
    Script,
    /// A `.py` file.
    Python,
    /// A `.c` file.
    C,
    /// A `Cargo.toml`.
    Rust,
}

impl Language {
    /// Returns the language of the file at `path`, or `None` if its name is not that of a source file.
    pub fn of(path: &Path) -> Option<Self> {
        match &*path.extension()?.to_str()?.to_lowercase() {
            "js" | "mjs" | "cjs" | "ts" | "mts" | "cts" => Some(Self::Script),
            "py" => Some(Self::Python),
            "c" => Some(Self::C),
            _ if path.ends_with("Cargo.toml") => Some(Self::Rust),
            _ => None,
        }
    }

    /// The name of the SDK's folder, both in `guest-sdk` and in a project's `build/sdk`.
    fn sdk_folder(self) -> &'static str {
        match self {
            Self::Script => "js",
            Self::Python => "python",
            Self::C => "c",
            Self::Rust => "rust",
        }
    }
}

/// One source file to build with an external toolchain. Every path is absolute.
struct BuildJob {
    /// The file that the manifest names.
    source: PathBuf,
    /// The folder that holds `source`.
    folder: PathBuf,
    /// The folder that holds the language's unpacked SDK.
    sdk: PathBuf,
    /// The folder that holds `loom.wit`.
    wit: PathBuf,
}

impl BuildJob {
    /// Unpacks the SDK and the WIT beside `source`.
    fn prepare(source: &Path, language: Language) -> Result<Self> {
        let source = std::path::absolute(source).map_err(io_error("find", source))?;
        let folder = source.parent().expect("a file has a parent folder").to_owned();
        let sdk::Unpacked { sdk, wit } = sdk::unpack(&folder, language)?;
        Ok(Self { source, folder, sdk, wit })
    }
}

/// What a build needs from the rest of the host.
pub struct BuildHost<'a> {
    /// Turns a bundled script into a component. The flag asks for the full interpreter.
    pub with_interpreter: fn(&[u8], bool) -> Vec<u8>,
    /// Takes the snapshots of a Python component.
    pub snapshot: &'a Snapshot,
    /// The files and folders whose data must never end up in a component.
    pub private_paths: &'a [PathBuf],
}

/// Gives an input to the `load` export of a component, and returns a component with the resulting memory.
pub type Snapshot = dyn Fn(&[u8], &[u8]) -> Result<Vec<u8>>;

/// Builds `source`, and returns the component's bytes.
///
/// A script is bundled each time. The other languages are recompiled only if an input has changed, and their
/// toolchains print to stderr.
pub fn build(source: &Path, language: Language, host: &BuildHost) -> Result<Vec<u8>> {
    if !source.is_file() {
        return Err(format!("there is no file {}; correct the path", source.display()));
    }
    let job = || BuildJob::prepare(source, language);
    match language {
        Language::Script => {
            let script = script::bundle(source)?;
            Ok((host.with_interpreter)(&script.bytes, script.needs_full_interpreter))
        }
        Language::Python => python::build(&job()?, host),
        Language::C => cache::build_if_changed(&job()?, c::inputs, c::build),
        // Cargo tracks changes by itself.
        Language::Rust => rust::build(&job()?),
    }
}

/// Returns the path where `loom build` writes the component of `source`.
pub fn output_of(source: &Path) -> PathBuf {
    let source = std::path::absolute(source).unwrap_or(source.into());
    let folder = source.parent().unwrap_or(&source);
    let is_crate = Language::of(&source) == Some(Language::Rust);
    let name = if is_crate { folder.file_name() } else { source.file_stem() };
    folder.join("build").join(name.unwrap_or_default()).with_added_extension("wasm")
}

/// Updates the copy of the SDK beside `source`, which editors and type checkers read.
pub fn unpack_sdk(source: &Path, language: Language) -> Result<()> {
    sdk::unpack(source.parent().unwrap_or(source), language)?;
    Ok(())
}
