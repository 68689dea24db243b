//! Chooses the files beside the source that go into the component.
//!
//! Anyone who can read a module, or run a tool in it, can read those files. So a file that may hold a secret
//! stays out, unless `pyproject.toml` includes it.

use std::{
    cmp::Reverse,
    collections::BTreeSet,
    fs::{self, File},
    io::{self, Read},
    path::{Path, PathBuf},
};

use heck::ToSnakeCase;
use serde::Deserialize;
use walkdir::{DirEntry, WalkDir};

use super::{modules::Files, program::is_test};
use crate::{BuildJob, Result, files::GENERATED_FOLDERS, io_error};

/// The limit on the total size of the data files, in MiB.
const MAX_DATA_MIB: u64 = 32;
/// Files with these extensions hold keys or settings, or are the output of a program.
const PRIVATE_EXTENSIONS: [&str; 15] = [
    "env", "jks", "kdbx", "key", "keystore", "log", "p12", "p8", "pfx", "ppk", "pyc", "so", "tfstate",
    "tfvars", "wasm",
];
/// An editor's backups, and the files that SQLite keeps beside a database.
const PRIVATE_ENDINGS: [&str; 4] = ["~", "-journal", "-shm", "-wal"];
/// A data file stays out if one of these is a word in its path.
const PRIVATE_WORDS: [&str; 13] = [
    "apikey",
    "credential",
    "credentials",
    "creds",
    "env",
    "key",
    "keys",
    "password",
    "passwords",
    "secret",
    "secrets",
    "token",
    "tokens",
];
/// A folder that holds one of these files is a virtual environment, or a data folder of Loom.
const FOLDER_MARKERS: [&str; 2] = ["pyvenv.cfg", "open.lock"];

#[derive(Default, Deserialize)]
#[serde(default)]
struct PyProject {
    project: ProjectTable,
    tool: ToolTable,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct ProjectTable {
    dependencies: Vec<String>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct ToolTable {
    loom: Settings,
}

/// `[tool.loom]`. Each path is a file or a folder, relative to `pyproject.toml`.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Settings {
    include: Vec<PathBuf>,
    exclude: Vec<PathBuf>,
}

impl Settings {
    fn is_included(&self, path: &Path) -> bool {
        self.include.iter().any(|included| path.starts_with(included))
    }
}

pub(super) struct Project {
    pub(super) files: Files<Vec<u8>>,
    /// The data files that are left out only for a word in their path. A program that lists a folder must not
    /// miss one without knowing, so they are listed but cannot be opened.
    pub(super) withheld: BTreeSet<String>,
    /// The requirements that `pyproject.toml` lists.
    pub(super) dependencies: Vec<String>,
    settings: Settings,
}

impl Project {
    /// Reads the project's files. No data comes from under `private_paths`, whatever the settings say.
    pub(super) fn read(job: &BuildJob, private_paths: &[PathBuf]) -> Result<Self> {
        let pyproject = read_pyproject(&job.folder.join("pyproject.toml"))?;
        let folder = job.folder.canonicalize().map_err(io_error("find", &job.folder))?;
        let private = private_paths.iter().flat_map(|path| path.canonicalize()).collect();
        let rules = Rules { folder, private, settings: pyproject.tool.loom };

        let mut files = Files::new();
        let mut data_files = Vec::new();
        let mut withheld = BTreeSet::new();
        let walk = WalkDir::new(&rules.folder).follow_links(true).into_iter();
        for entry in walk.filter_entry(|entry| entry.depth() == 0 || rules.may_enter(entry)).flatten() {
            let path = rules.relative(entry.path());
            let Some(name) = path.to_str().filter(|_| entry.file_type().is_file()) else { continue };
            if name.ends_with(".py") {
                files.insert(name.into(), fs::read(entry.path()).map_err(io_error("read", entry.path()))?);
            } else if !rules.allows_data(entry.path()) {
                continue;
            } else if has_private_word(path) && !rules.settings.is_included(path) {
                withheld.insert(name.into());
            } else {
                let size = entry.metadata().map_or(0, |metadata| metadata.len());
                data_files.push(DataFile { name: name.into(), size });
            }
        }
        check_size(&mut data_files, &job.folder)?;
        for DataFile { name, .. } in data_files {
            let file = rules.folder.join(&name);
            match fs::read(&file) {
                Ok(contents)
                    if rules.settings.is_included(Path::new(&name)) || !holds_private_key(&contents) =>
                {
                    files.insert(name, contents);
                }
                Ok(_) => {}
                // Another program's file may have gone, or may not be for this user to read.
                Err(error)
                    if matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::PermissionDenied) => {}
                Err(error) => return Err(io_error("read", &file)(error)),
            }
        }
        Ok(Self { files, withheld, dependencies: pyproject.project.dependencies, settings: rules.settings })
    }

    /// Lists the sources that a computed import may lead to. Any other needs an `import` statement.
    pub(super) fn ordinary_sources(&self) -> impl Iterator<Item = &str> {
        let is_allowed = |path: &&str| {
            let file = Path::new(path);
            self.settings.is_included(file)
                || (is_ordinary(file) && !has_private_word(file) && !is_test(path))
        };
        self.files.keys().map(String::as_str).filter(|path| path.ends_with(".py")).filter(is_allowed)
    }

    /// Drops the sources that the program has no use for, because a script or a test beside it may hold a secret.
    ///
    /// A package stays whole if any of it is `imported`, since other code may load its modules by name.
    pub(super) fn keep_sources(&mut self, imported: &[String]) {
        fn top_level(path: &str) -> &str {
            path.split('/').next().unwrap_or(path)
        }
        let packages: BTreeSet<_> = imported.iter().map(|path| top_level(path)).collect();
        let is_wanted =
            |path: &&str| packages.contains(top_level(path)) || self.settings.is_included(Path::new(path));
        let mut kept: BTreeSet<_> = self.ordinary_sources().filter(is_wanted).map(String::from).collect();
        kept.extend(imported.iter().cloned());
        self.files.retain(|path, _| !path.ends_with(".py") || kept.contains(path));
    }
}

fn read_pyproject(file: &Path) -> Result<PyProject> {
    let text = match fs::read_to_string(file) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(PyProject::default()),
        text => text.map_err(io_error("read", file))?,
    };
    let mut pyproject: PyProject = toml::from_str(&text)
        .map_err(|error| format!("{}: {}", file.display(), error.to_string().trim_end()))?;
    let settings = &mut pyproject.tool.loom;
    for path in settings.include.iter_mut().chain(&mut settings.exclude) {
        let text = path.to_string_lossy();
        if path.is_absolute() || text.contains(['*', '?']) || text.split('/').any(|part| part == "..") {
            return Err(format!(
                "{}: `{text}` in [tool.loom] is not a file or a folder inside the project; \
                 give a relative path with no wildcards",
                file.display()
            ));
        }
        *path = path.strip_prefix(".").unwrap_or(path).into();
    }
    Ok(pyproject)
}

struct Rules {
    /// The project's folder. This path and those in `private` have their links resolved.
    folder: PathBuf,
    private: Vec<PathBuf>,
    settings: Settings,
}

impl Rules {
    fn relative<'a>(&self, file: &'a Path) -> &'a Path {
        file.strip_prefix(&self.folder).unwrap_or(file)
    }

    /// True if the entry is worth looking at, whether it holds sources or data.
    fn may_enter(&self, entry: &DirEntry) -> bool {
        let path = self.relative(entry.path());
        if self.settings.exclude.iter().any(|excluded| path.starts_with(excluded)) {
            return false;
        }
        let holds = |name: &str| entry.file_type().is_dir() && entry.path().join(name).exists();
        let is_private = entry.path().canonicalize().is_ok_and(|real| self.private.contains(&real));
        // A tool may be granted a folder that is also a package. Its sources are still needed.
        if (is_private && !holds("__init__.py")) || FOLDER_MARKERS.into_iter().any(holds) {
            return false;
        }
        let name = entry.file_name().to_string_lossy();
        let is_skipped = name.starts_with('.') || GENERATED_FOLDERS.contains(&&*name);
        !is_skipped || self.settings.include.iter().any(|included| included.starts_with(path))
    }

    fn allows_data(&self, file: &Path) -> bool {
        let Ok(real) = file.canonicalize() else { return false };
        if self.private.iter().any(|private| real.starts_with(private)) {
            return false;
        }
        let path = self.relative(file);
        // A link may lead out of the project, or to a file that is left out under its own name.
        let target_is_ordinary = real
            .strip_prefix(&self.folder)
            .is_ok_and(|target| target == path || (is_ordinary(target) && !has_private_word(target)));
        self.settings.is_included(path) || (is_ordinary(path) && target_is_ordinary && !is_database(file))
    }
}

/// True if neither the place nor the extension in its relative `path` speaks against including a file.
fn is_ordinary(path: &Path) -> bool {
    let text = path.to_string_lossy().to_lowercase();
    let extension = text.rsplit_once('.').map_or("", |(_, extension)| extension);
    // `tests` holds scenarios, which may have been recorded from real executions.
    !(path.starts_with("tests")
        || path.ends_with("loom.toml")
        || PRIVATE_ENDINGS.iter().any(|ending| text.ends_with(ending))
        || text.split('/').any(|part| part.starts_with('.') || GENERATED_FOLDERS.contains(&part))
        || PRIVATE_EXTENSIONS.contains(&extension))
}

fn has_private_word(path: &Path) -> bool {
    path.to_string_lossy().to_snake_case().split('_').any(|word| PRIVATE_WORDS.contains(&word))
}

/// True for a SQLite database, such as a backup of Loom's.
fn is_database(file: &Path) -> bool {
    let mut header = [0; 16];
    File::open(file).and_then(|mut file| file.read_exact(&mut header)).is_ok()
        && header == *b"SQLite format 3\0"
}

fn holds_private_key(contents: &[u8]) -> bool {
    let holds = |text: &str| memchr::memmem::find(contents, text.as_bytes()).is_some();
    holds("PRIVATE KEY-----") || holds("PRIVATE KEY BLOCK-----")
}

struct DataFile {
    name: String,
    size: u64,
}

fn check_size(files: &mut [DataFile], folder: &Path) -> Result<()> {
    let total: u64 = files.iter().map(|file| file.size).sum();
    if total <= MAX_DATA_MIB << 20 {
        return Ok(());
    }
    files.sort_by_key(|file| Reverse(file.size));
    let largest = files.iter().take(3).map(|file| format!("{} ({} KiB)", file.name, file.size >> 10));
    Err(format!(
        "the data files in {} take {} MiB, and a component may hold {MAX_DATA_MIB} MiB; the largest are {}. \
         List what the program does not read under `exclude` in [tool.loom] of pyproject.toml, \
         or grant it to a tool with `dirs`",
        folder.display(),
        total.div_ceil(1 << 20),
        Vec::from_iter(largest).join(", ")
    ))
}
