//! Chooses the packages that go into the component.
//!
//! A virtual environment also holds linters and test runners, which would waste time and memory. So this module
//! starts from what the project wants, and follows imports, requirements and entry points.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::{
    environment::Environment,
    modules::{self, native_module},
    program::{Wanted, is_test},
    scan::{Guard, Import, scan, with_parents},
};
use crate::{
    Result,
    cache::{Key, SharedCache},
};

/// Choosing reads every source that it follows, which is too slow to do after each edit.
const SELECTIONS: SharedCache = SharedCache { folder: "python/selections", max_bytes: 64 << 20 };

#[derive(Default, Serialize, Deserialize)]
pub(super) struct Packages {
    /// The paths of all files but the native libraries.
    pub(super) files: Vec<String>,
    /// The sources that the program is likely to import.
    pub(super) to_compile: Vec<String>,
    pub(super) natives: Vec<Native>,
    /// A hash of the fields above, and of the contents of `files`.
    pub(super) digest: String,
}

/// A native extension that has no source file to fall back on.
#[derive(Serialize, Deserialize)]
pub(super) struct Native {
    pub(super) module: String,
    pub(super) path: String,
    pub(super) distribution: Option<String>,
    /// False if the program never imports it, or imports it only in code that can do without it.
    pub(super) is_needed: bool,
}

impl Packages {
    pub(super) fn select(environment: &Environment, wanted: &Wanted) -> Result<Self> {
        if wanted.modules.is_empty() && wanted.distributions.is_empty() && wanted.groups.is_empty() {
            return Ok(Self::default());
        }
        let folder = environment.folder.as_os_str().as_encoded_bytes();
        let key = Key::new().with(folder).with_json(&environment.files).with_json(wanted);
        let json = SELECTIONS.get_or_build(key, || {
            let packages = Selection::follow(environment, wanted)?.into_packages()?;
            Ok(serde_json::to_vec(&packages).expect("the keys are strings"))
        })?;
        serde_json::from_slice(&json).map_err(|error| format!("cannot read the list of packages: {error}"))
    }
}

/// How much the program depends on a module.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Need {
    /// The code that imports it can do without it.
    Optional,
    /// It is part of a package that is needed, which may import it lazily.
    Possible,
    Needed,
}

struct Selection<'a> {
    environment: &'a Environment,
    /// The files of the modules that have been reached.
    modules: BTreeMap<&'a str, Need>,
    waiting: Vec<&'a str>,
    units: BTreeMap<String, Need>,
    distributions: BTreeMap<String, Need>,
    requirements: BTreeMap<String, BTreeSet<String>>,
}

impl<'a> Selection<'a> {
    fn follow(environment: &'a Environment, wanted: &Wanted) -> Result<Self> {
        let mut selection = Self {
            environment,
            modules: BTreeMap::new(),
            waiting: Vec::new(),
            units: BTreeMap::new(),
            distributions: BTreeMap::new(),
            requirements: BTreeMap::new(),
        };
        for module in &wanted.modules {
            selection.reach(module, Need::Needed);
        }
        for name in &wanted.distributions {
            selection.add_distribution(name, Need::Possible);
        }
        for group in &wanted.groups {
            selection.reach_entry_points(group, Need::Needed);
        }
        while let Some(path) = selection.waiting.pop() {
            selection.visit(path)?;
        }
        Ok(selection)
    }

    fn reach(&mut self, module: &str, need: Need) {
        if let Some(path) = modules::find(&self.environment.files, module) {
            self.reach_file(path, need);
        }
    }

    fn reach_file(&mut self, path: &'a str, need: Need) {
        if !raise(&mut self.modules, path, need) {
            return;
        }
        self.waiting.push(path);
        match self.environment.owner_of(path) {
            Some(name) => self.add_distribution(name, need),
            // Nothing lists the files of a library that was copied in, so its whole folder is taken.
            None => _ = raise(&mut self.units, path.split('/').next().unwrap_or(path).into(), need),
        }
    }

    fn reach_entry_points(&mut self, group: &str, need: Need) {
        for (name, distribution) in &self.environment.distributions {
            for module in distribution.entry_points.get(group).into_iter().flatten() {
                self.add_distribution(name, need);
                with_parents(module).iter().for_each(|module| self.reach(module, need));
            }
        }
    }

    fn add_distribution(&mut self, name: &str, need: Need) {
        let environment = self.environment;
        if !raise(&mut self.distributions, name.into(), need) {
            return;
        }
        raise(&mut self.units, environment.distributions[name].folder.clone(), need);
        for unit in environment.units_of(name) {
            if let Some((path, _)) = environment.files.get_key_value(&format!("{unit}/__init__.py")) {
                self.reach_file(path, Need::Optional);
            }
            raise(&mut self.units, unit, need);
        }
        let requirements = environment.requirements_of(name);
        for required in &requirements {
            self.add_distribution(required, need.min(Need::Possible));
        }
        self.requirements.insert(name.into(), requirements);
    }

    fn visit(&mut self, path: &'a str) -> Result<()> {
        if !path.ends_with(".py") {
            return Ok(());
        }
        let need = self.modules[path];
        let scan = scan(path, &self.environment.read(path)?);
        for import in &scan.imports {
            for module in import.candidates() {
                if let Some(target) = modules::find(&self.environment.files, &module)
                    && let Some(most) = self.need_through(import, path, target)
                {
                    let is_required = most == Need::Needed && self.requires(path, target);
                    self.reach_file(
                        target,
                        if is_required && need > Need::Optional { most } else { most.min(need) },
                    );
                }
            }
        }
        let own_prefix = format!("{}.", self.environment.unit_of(path).replace('/', "."));
        for name in &scan.names {
            if name.starts_with(&own_prefix) {
                self.reach(name, need.min(Need::Possible));
            }
            if scan.computes_imports {
                self.reach_entry_points(name, Need::Optional);
            }
        }
        Ok(())
    }

    /// True if the distribution of the file `importer` requires that of `target`.
    fn requires(&self, importer: &str, target: &str) -> bool {
        let requirements = self.environment.owner_of(importer).and_then(|name| self.requirements.get(name));
        let owner = self.environment.owner_of(target);
        requirements.zip(owner).is_some_and(|(requirements, owner)| requirements.contains(owner))
    }

    /// Returns how much the file `importer` needs the file `target`, or `None` if `import` never runs.
    fn need_through(&self, import: &Import, importer: &str, target: &str) -> Option<Need> {
        let environment = self.environment;
        let owner = environment.owner_of(importer);
        let is_own = environment.unit_of(importer) == environment.unit_of(target)
            || (owner.is_some() && owner == environment.owner_of(target));
        match import.guard {
            Guard::Script => None,
            Guard::TypeChecking => is_own.then_some(Need::Possible),
            _ if self.requires(importer, target) => Some(Need::Needed),
            Guard::Try => Some(Need::Optional),
            _ if is_own => Some(Need::Needed),
            Guard::None if !import.in_function => Some(Need::Needed),
            _ => Some(Need::Optional),
        }
    }

    fn into_packages(self) -> Result<Packages> {
        let environment = self.environment;
        let mut files = BTreeMap::new();
        for (unit, &need) in &self.units {
            for path in environment.files_of(unit) {
                raise(&mut files, path, need);
            }
        }
        let mut packages = Packages::default();
        let mut key = Key::new();
        for (path, need) in files {
            if let Some(module) = native_module(path) {
                if modules::find(&environment.files, &module) == Some(path) {
                    packages.natives.push(Native {
                        module,
                        path: path.into(),
                        distribution: environment.owner_of(path).map(String::from),
                        is_needed: self.modules.get(path) == Some(&Need::Needed),
                    });
                    key = key.with(environment.read(path)?);
                }
            } else if !is_for_other_machines(path) {
                key = key.with(environment.read(path)?);
                packages.files.push(path.into());
                let is_likely = need > Need::Optional && (self.modules.contains_key(path) || !is_test(path));
                if is_likely && path.ends_with(".py") {
                    packages.to_compile.push(path.into());
                }
            }
        }
        packages.digest = key.with_json(&packages).to_string();
        Ok(packages)
    }
}

/// Records that `item` is needed at least as much as `need`. Returns true if that is news.
fn raise<T: Ord>(needs: &mut BTreeMap<T, Need>, item: T, need: Need) -> bool {
    let is_news = needs.get(&item).is_none_or(|known| *known < need);
    if is_news {
        needs.insert(item, need);
    }
    is_news
}

/// True for machine code, which nothing in a component can load.
fn is_for_other_machines(path: &str) -> bool {
    path.contains(".so.")
        || [".so", ".a", ".dylib", ".dll", ".exe", ".pyd"].iter().any(|end| path.ends_with(end))
}
