//! From source files to components, and from nothing to a project.
//!
//! A manifest's `module` may name a source instead of a `.wasm` file, and its name says which
//! language it is. A [`script`] is built in memory by this crate alone. The other languages go
//! through their own toolchains, which find the SDK and the WIT unpacked in the `build` folder
//! beside the source, so no project needs anything of Loom's from a registry.
//!
//! This crate runs no component and opens no store.

mod c;
mod python;
mod rust;
mod script;
mod sdk;
mod template;

use std::{
    env, fs,
    io::{self, Write},
    path::{Path, PathBuf},
};

pub use template::new_project;

/// An error is whole sentences, with the fix.
pub type Result<T> = std::result::Result<T, String>;

/// A kind of source.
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
    /// The language of the source at `path`, if it is one.
    pub fn of(path: &Path) -> Option<Self> {
        match &*path.extension()?.to_str()?.to_lowercase() {
            "js" | "mjs" | "cjs" | "ts" | "mts" | "cts" => Some(Self::Script),
            "py" => Some(Self::Python),
            "c" => Some(Self::C),
            _ => path.ends_with("Cargo.toml").then_some(Self::Rust),
        }
    }

    /// Its folder in `guest-sdk`, and in a project's `build/sdk`.
    fn sdk(self) -> &'static str {
        match self {
            Self::Script => "js",
            Self::Python => "python",
            Self::C => "c",
            Self::Rust => "rust",
        }
    }
}

/// One source to build with a toolchain. Every path is absolute.
struct Job {
    /// What the manifest names.
    source: PathBuf,
    /// The folder that holds it.
    folder: PathBuf,
    /// The language's SDK, unpacked.
    sdk: PathBuf,
    /// The folder that holds `loom.wit`.
    wit: PathBuf,
}

/// Builds `source` into a component. `with_interpreter` makes one of a script.
///
/// A toolchain's own messages go to stderr. It is run only if an input has changed.
pub fn build(source: &Path, language: Language, with_interpreter: fn(&[u8]) -> Vec<u8>) -> Result<Vec<u8>> {
    if !source.is_file() {
        return Err(format!("there is no file {}; correct the path", source.display()));
    }
    let job = || {
        let source = std::path::absolute(source).map_err(failed("find", source))?;
        let folder = source.parent().expect("it is a file").to_owned();
        let sdk::Unpacked { sdk, wit } = sdk::unpack(&folder, language)?;
        Ok::<_, String>(Job { source, folder, sdk, wit })
    };
    match language {
        Language::Script => script::build(source).map(|script| with_interpreter(&script)),
        Language::Python => if_changed(&job()?, python::inputs, python::build),
        Language::C => if_changed(&job()?, c::inputs, c::build),
        // Cargo knows best what has changed.
        Language::Rust => rust::build(&job()?),
    }
}

/// Where `loom build` puts the component of `source`.
pub fn output_of(source: &Path) -> PathBuf {
    let source = std::path::absolute(source).unwrap_or(source.into());
    let folder = source.parent().unwrap_or(&source);
    let is_crate = Language::of(&source) == Some(Language::Rust);
    let name = if is_crate { folder.file_name() } else { source.file_stem() };
    folder.join("build").join(name.unwrap_or_default()).with_added_extension("wasm")
}

/// Brings the SDK beside `source` up to date, for editors and type checkers.
pub fn unpack_sdk(source: &Path, language: Language) -> Result<()> {
    sdk::unpack(source.parent().unwrap_or(source), language).map(drop)
}

/// Reuses the last component while its inputs are the same. That is faster, and a toolchain that
/// never gives the same bytes twice would otherwise make a new deployment of every run.
fn if_changed(
    job: &Job,
    inputs: fn(&Job) -> Result<Vec<PathBuf>>,
    build: fn(&Job) -> Result<Vec<u8>>,
) -> Result<Vec<u8>> {
    let mut files = inputs(job)?;
    files.extend(files_in(&job.sdk).chain(files_in(&job.wit)));
    let mut stamp = blake3::Hasher::new();
    stamp.update(env!("CARGO_PKG_VERSION").as_bytes());
    for file in files {
        let name = file.strip_prefix(&job.folder).unwrap_or(&file).as_os_str().as_encoded_bytes();
        stamp.update(name).update(blake3::hash(&fs::read(&file).map_err(failed("read", &file))?).as_bytes());
    }
    let stamp = stamp.finalize();

    let last = job.folder.join("build/last").join(job.source.file_name().expect("it is a file"));
    let last = last.with_added_extension("built");
    if let Some(component) = fs::read(&last).unwrap_or_default().strip_prefix(stamp.as_bytes()) {
        return Ok(component.into());
    }
    let component = build(job)?;
    write(&last, &[stamp.as_bytes(), &*component].concat())?;
    Ok(component)
}

/// The files under `folder`, in order, leaving out hidden ones and what builds and installs make.
pub fn files_in(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    const MADE: [&str; 5] = ["build", "target", "node_modules", "venv", "__pycache__"];
    let is_source = |entry: &walkdir::DirEntry| {
        let name = entry.file_name().to_string_lossy();
        entry.depth() == 0 || !(name.starts_with('.') || MADE.contains(&&*name))
    };
    let entries = walkdir::WalkDir::new(folder).follow_links(true).sort_by_file_name().into_iter();
    entries.filter_entry(is_source).flatten().filter(|it| it.file_type().is_file()).map(|it| it.into_path())
}

/// Replaces a file at once, so that nobody reads half of it. One that is right already keeps its
/// time, so that cargo does not build it again.
pub fn write(path: &Path, contents: &[u8]) -> Result<()> {
    use std::os::unix::fs::PermissionsExt;
    let folder = path.parent().filter(|it| *it != Path::new("")).unwrap_or(Path::new("."));
    let write = || {
        fs::create_dir_all(folder)?;
        let mut file =
            tempfile::Builder::new().permissions(fs::Permissions::from_mode(0o666)).tempfile_in(folder)?;
        file.write_all(contents)?;
        file.persist(path).map(drop).map_err(io::Error::from)
    };
    if fs::read(path).is_ok_and(|old| old == contents) {
        Ok(())
    } else {
        write().map_err(failed("write", path))
    }
}

/// The user's folder for toolchains that Loom installs. It may not exist yet.
fn cache() -> Result<PathBuf> {
    let set = |name| env::var_os(name).filter(|it| !it.is_empty()).map(PathBuf::from);
    let base = set("XDG_CACHE_HOME").or_else(|| Some(env::home_dir()?.join(".cache")));
    Ok(base.ok_or("there is no home folder to keep toolchains in; set XDG_CACHE_HOME")?.join("loom"))
}

/// For `map_err`: "cannot `verb` `path`: why".
fn failed(verb: &str, path: &Path) -> impl Fn(io::Error) -> String {
    move |error| format!("cannot {verb} {}: {error}", path.display())
}
