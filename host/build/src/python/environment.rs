//! Reads a virtual environment: its files, and the distributions that installed them.
//!
//! Nothing here runs the environment's Python, so its version does not matter.

use std::{
    cell::OnceCell,
    collections::{BTreeMap, BTreeSet},
    env, fs,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
};

use serde::Serialize;
use walkdir::{DirEntry, WalkDir};

use super::modules::{self, Files};
use crate::{Result, io_error};

/// This file says where a package came from, if that was not an index. It may name a private path or address.
const ORIGIN_FILE: &str = "direct_url.json";

/// What changes when a file is edited.
#[derive(Serialize)]
pub(super) struct FileVersion {
    size: u64,
    seconds: i64,
    nanoseconds: i64,
}

/// The `site-packages` folder of a virtual environment. It is empty if the project has no environment.
#[derive(Default)]
pub(super) struct Environment {
    pub(super) folder: PathBuf,
    pub(super) files: Files<FileVersion>,
    /// The distributions by their normalized names.
    pub(super) distributions: BTreeMap<String, Distribution>,
    /// For each unit, the distribution that installed it.
    owners: OnceCell<BTreeMap<String, String>>,
}

pub(super) struct Distribution {
    /// The folder that holds the metadata, such as `httpx-0.28.1.dist-info`.
    pub(super) folder: String,
    pub(super) version: String,
    /// For each group of entry points, the modules that they are in.
    pub(super) entry_points: BTreeMap<String, Vec<String>>,
}

impl Environment {
    /// Opens the `.venv` in `project`, or else the active environment.
    pub(super) fn find(project: &Path) -> Self {
        let candidates = [Some(project.join(".venv")), env::var_os("VIRTUAL_ENV").map(PathBuf::from)];
        let virtual_env = candidates.into_iter().flatten().find(|folder| folder.is_dir());
        virtual_env.and_then(|folder| site_packages(&folder)).map(Self::open).unwrap_or_default()
    }

    fn open(folder: PathBuf) -> Self {
        let is_wanted = |entry: &DirEntry| {
            let name = entry.file_name().to_string_lossy();
            !(name.starts_with('.') || name == "__pycache__" || name == ORIGIN_FILE)
        };
        let mut files = Files::new();
        for entry in WalkDir::new(&folder).follow_links(true).into_iter().filter_entry(is_wanted).flatten() {
            if entry.file_type().is_file()
                && let Ok(metadata) = entry.metadata()
                && let Some(path) = entry.path().strip_prefix(&folder).ok().and_then(Path::to_str)
            {
                let version = FileVersion {
                    size: metadata.len(),
                    seconds: metadata.mtime(),
                    nanoseconds: metadata.mtime_nsec(),
                };
                files.insert(path.into(), version);
            }
        }
        let mut environment = Self { folder, files, ..Self::default() };
        environment.distributions = environment.read_distributions();
        environment
    }

    fn read_distributions(&self) -> BTreeMap<String, Distribution> {
        let mut distributions = BTreeMap::new();
        for path in self.files.keys() {
            if let Some(stem) = path.strip_suffix(".dist-info/METADATA").filter(|stem| !stem.contains('/'))
                && let Some((name, version)) = stem.rsplit_once('-')
            {
                let folder = format!("{stem}.dist-info");
                let entry_points = parse_entry_points(&self.text(&format!("{folder}/entry_points.txt")));
                distributions
                    .insert(normalize(name), Distribution { folder, version: version.into(), entry_points });
            }
        }
        distributions
    }

    pub(super) fn read(&self, path: &str) -> Result<Vec<u8>> {
        let file = self.folder.join(path);
        fs::read(&file).map_err(io_error("read", &file))
    }

    /// Returns the text of a file of metadata, which is empty if the file is missing.
    pub(super) fn text(&self, path: &str) -> String {
        String::from_utf8_lossy(&self.read(path).unwrap_or_default()).into()
    }

    /// Returns the unit that holds the file at `path`. A component has all of a unit or none of it.
    ///
    /// A unit is an outermost package with an `__init__.py`, or a file that is in no such package.
    pub(super) fn unit_of<'a>(&self, path: &'a str) -> &'a str {
        let mut folders = path.match_indices('/').map(|(end, _)| &path[..end]);
        folders.find(|folder| self.files.contains_key(&format!("{folder}/__init__.py"))).unwrap_or(path)
    }

    /// Lists the files of a unit, or of any other folder.
    pub(super) fn files_of(&self, unit: &str) -> impl Iterator<Item = &str> {
        let single = self.files.get_key_value(unit).map(|(path, _)| path.as_str());
        modules::starting_with(&self.files, format!("{unit}/")).chain(single)
    }

    /// Returns the name of the distribution that installed the file at `path`.
    pub(super) fn owner_of(&self, path: &str) -> Option<&str> {
        let owners = self.owners.get_or_init(|| {
            let names = self.distributions.keys();
            names.flat_map(|name| self.units_of(name).into_iter().map(|unit| (unit, name.clone()))).collect()
        });
        owners.get(self.unit_of(path)).map(String::as_str)
    }

    /// True if the distribution `name` was not installed from an index.
    pub(super) fn is_from_url(&self, name: &str) -> bool {
        self.folder.join(&self.distributions[name].folder).join(ORIGIN_FILE).exists()
    }

    /// Lists the units that the distribution `name` installed.
    pub(super) fn units_of(&self, name: &str) -> BTreeSet<String> {
        let record = self.text(&format!("{}/RECORD", self.distributions[name].folder));
        let listed = record.lines().filter_map(|line| line.rsplitn(3, ',').last());
        let namesake = modules::find(&self.files, &name.replace('-', "_")).filter(|_| record.is_empty());
        let paths = listed.map(|path| path.trim_matches('"')).chain(namesake);
        paths.filter(|path| self.files.contains_key(*path)).map(|path| self.unit_of(path).into()).collect()
    }

    /// Lists the installed distributions that `name` requires, leaving out those of its extras.
    pub(super) fn requirements_of(&self, name: &str) -> BTreeSet<String> {
        let metadata = self.text(&format!("{}/METADATA", self.distributions[name].folder));
        let headers = metadata.lines().take_while(|line| !line.is_empty());
        headers
            .filter_map(|line| line.strip_prefix("Requires-Dist:"))
            .filter(|line| line.split_once(';').is_none_or(|(_, marker)| !marker.contains("extra")))
            .map(required_name)
            .filter(|name| self.distributions.contains_key(name))
            .collect()
    }
}

/// Returns the `site-packages` of the newest Python that the environment has been used with.
fn site_packages(virtual_env: &Path) -> Option<PathBuf> {
    let entries = fs::read_dir(virtual_env.join("lib")).ok()?.flatten();
    let folders = entries.map(|entry| entry.path().join("site-packages")).filter(|folder| folder.is_dir());
    // Comparing the lengths first puts 3.10 after 3.9.
    folders.max_by_key(|folder| (folder.as_os_str().len(), folder.clone()))
}

/// Returns the one spelling of a distribution's name.
pub(super) fn normalize(name: &str) -> String {
    name.to_lowercase().replace(['_', '.'], "-")
}

/// Returns the normalized name in a requirement such as `httpx[http2]>=0.27`.
pub(super) fn required_name(requirement: &str) -> String {
    let mut words =
        requirement.trim().split(|letter: char| !letter.is_alphanumeric() && !"._-".contains(letter));
    normalize(words.next().unwrap_or_default())
}

fn parse_entry_points(text: &str) -> BTreeMap<String, Vec<String>> {
    let mut groups = BTreeMap::<String, Vec<String>>::new();
    let mut group = "";
    for line in text.lines().map(str::trim) {
        if line.starts_with('[') {
            group = line.trim_matches(['[', ']']);
        } else if let Some((_, target)) = line.split_once('=')
            && !["console_scripts", "gui_scripts"].contains(&group)
        {
            let module = target.trim().split([':', ' ', '[']).next().unwrap_or_default();
            groups.entry(group.into()).or_default().push(module.into());
        }
    }
    groups
}
