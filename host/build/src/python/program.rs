//! Follows the program's imports through the project's sources, to learn what it wants from its packages.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;

use super::{
    archive::PROJECT,
    environment::{Environment, normalize, required_name},
    modules,
    project::Project,
    scan::{Guard, Import, Scan, scan, with_parents},
};

/// An import for the guest to make.
#[derive(Serialize)]
pub(super) struct ModuleImport {
    module: String,
    names: Vec<String>,
}

/// An import that the program may make during a call.
#[derive(Serialize)]
pub(super) struct DeferredImport {
    #[serde(flatten)]
    import: ModuleImport,
    /// The file and the line, if the program makes this import unconditionally.
    required_at: Option<(String, usize)>,
}

/// What the project names in its virtual environment.
#[derive(Default, Serialize)]
pub(super) struct Wanted {
    pub(super) modules: BTreeSet<String>,
    pub(super) distributions: BTreeSet<String>,
    /// Groups of entry points.
    pub(super) groups: BTreeSet<String>,
}

pub(super) struct Program {
    /// The project's sources that the program may import.
    pub(super) sources: Vec<String>,
    /// The imports of packages that the program makes before it has done anything else, in order.
    pub(super) leading: Vec<ModuleImport>,
    pub(super) deferred: Vec<DeferredImport>,
    pub(super) wanted: Wanted,
}

impl Program {
    /// `name` is the program's main module.
    pub(super) fn analyze(name: &str, project: &Project, environment: &Environment) -> Self {
        let main = format!("{name}.py");
        let mut analysis = Analysis { project, environment, scans: BTreeMap::new() };
        analysis.scan_from(vec![&main]);
        let imported: BTreeSet<_> = analysis.scans.keys().cloned().collect();
        let computes_imports = analysis.scans.values().any(|scan| scan.computes_imports);
        if computes_imports {
            analysis.scan_from(project.ordinary_sources().collect());
        }
        let mut leading = Vec::new();
        analysis.add_leading(&main, &mut BTreeSet::new(), &mut leading);
        Self {
            sources: analysis.scans.keys().cloned().collect(),
            leading,
            deferred: analysis.deferred(&imported),
            wanted: analysis.wanted(computes_imports),
        }
    }
}

/// True for a file that belongs to a test suite.
pub(super) fn is_test(path: &str) -> bool {
    path.split('/').any(|part| part == "tests" || part == "conftest.py" || part.starts_with("test_"))
}

struct Analysis<'a> {
    project: &'a Project,
    environment: &'a Environment,
    scans: BTreeMap<String, Scan>,
}

impl<'a> Analysis<'a> {
    fn sources_of(&self, import: &Import) -> Vec<&'a str> {
        import.candidates().iter().filter_map(|module| modules::find(&self.project.files, module)).collect()
    }

    /// Lists the modules in the virtual environment that are among `candidates`, unless the project hides them.
    fn installed(&self, mut candidates: Vec<String>) -> Vec<String> {
        if candidates[0] == "loom" || modules::find(&self.project.files, &candidates[0]).is_some() {
            return Vec::new();
        }
        candidates.retain(|module| modules::find(&self.environment.files, module).is_some());
        candidates
    }

    fn scan_from(&mut self, mut waiting: Vec<&'a str>) {
        while let Some(path) = waiting.pop() {
            if let Some(source) = self.project.files.get(path).filter(|_| !self.scans.contains_key(path)) {
                let mut scan = scan(path, source);
                scan.imports.retain(|import| import.guard < Guard::TypeChecking);
                waiting.extend(scan.imports.iter().flat_map(|import| self.sources_of(import)));
                self.scans.insert(path.into(), scan);
            }
        }
    }

    /// Goes through a file's top level as Python would. Returns false once a statement has had an effect.
    fn add_leading(
        &self,
        path: &str,
        started: &mut BTreeSet<String>,
        leading: &mut Vec<ModuleImport>,
    ) -> bool {
        let Some(scan) = self.scans.get(path).filter(|_| started.insert(path.into())) else { return true };
        for import in scan.imports.iter().filter(|import| import.is_leading) {
            let sources = self.sources_of(import);
            if sources.is_empty() && !self.installed(import.candidates()).is_empty() {
                leading.push(ModuleImport { module: import.module.clone(), names: import.names.clone() });
            }
            if !sources.into_iter().all(|source| self.add_leading(source, started, leading)) {
                return false;
            }
        }
        !scan.has_effects
    }

    /// `imported` holds the sources that `import` statements lead to.
    fn deferred(&self, imported: &BTreeSet<String>) -> Vec<DeferredImport> {
        let mut deferred = Vec::new();
        for (path, scan) in &self.scans {
            // A file's top level may itself run during a call.
            for import in
                scan.imports.iter().filter(|import| import.in_function || import.guard == Guard::None)
            {
                // The project's own modules run only when the program imports them.
                if self.sources_of(import).is_empty() {
                    let is_required = import.guard == Guard::None && imported.contains(path);
                    deferred.push(DeferredImport {
                        import: ModuleImport { module: import.module.clone(), names: import.names.clone() },
                        required_at: is_required.then(|| (format!("{PROJECT}{path}"), import.line)),
                    });
                }
            }
        }
        deferred
    }

    fn wanted(&self, computes_imports: bool) -> Wanted {
        let distributions = &self.environment.distributions;
        let mut wanted = Wanted::default();
        for import in self.scans.values().flat_map(|scan| &scan.imports) {
            wanted.modules.extend(self.installed(import.candidates()));
        }
        if computes_imports {
            wanted.distributions.extend(self.project.dependencies.iter().map(|line| required_name(line)));
            for name in self.scans.values().flat_map(|scan| &scan.names) {
                wanted.modules.extend(self.installed(with_parents(name)));
                wanted.distributions.insert(normalize(name));
                if distributions.values().any(|distribution| distribution.entry_points.contains_key(name)) {
                    wanted.groups.insert(name.clone());
                }
            }
            wanted.distributions.retain(|name| distributions.contains_key(name));
        }
        wanted
    }
}
