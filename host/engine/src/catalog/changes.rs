//! Making the next catalog: which project a manifest replaces, and what a deployment changes.

use std::{collections::BTreeSet, sync::Arc};

use loom_journal::Millis;
use loom_manifest::suggest;

use super::{Catalog, Entries, Project};
use crate::error::{Error, Result};

/// Why a manifest is being deployed.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Purpose {
    /// `loom run` needs it for one execution.
    Run,
    /// Somebody has asked for the deployment itself.
    Deploy,
}

/// Names a project.
#[derive(Clone, Debug)]
pub struct ProjectRef {
    pub(crate) id: Arc<str>,
    /// What users call it.
    pub name: String,
}

loom_journal::documents! {
    derive(Default, PartialEq, serde::Deserialize, schemars::JsonSchema);

    /// What a deployment did. Each item is a kind and a name, such as `flow order`.
    Changes {
        /// The entries that are new.
        added: Vec<String>,
        /// The entries whose settings or code differ.
        changed: Vec<String>,
        /// The entries that can no longer be started, scheduled or called by new executions.
        removed: Vec<String>
    }
}

impl Changes {
    /// Compares two catalogs, project by project.
    pub(crate) fn between(old: &Catalog, new: &Catalog) -> Self {
        let mut changes = Self::default();
        for project in &new.projects {
            changes.add(&old.entries_of(project), &project.entries);
        }
        let files = |catalog: &Catalog| Entries { flows: catalog.files.clone(), ..Entries::default() };
        changes.add(&files(old), &files(new));
        changes
    }

    fn add(&mut self, old: &Entries, new: &Entries) {
        let mut old = old.texts();
        for (label, text) in new.texts() {
            match old.remove(&label) {
                None => self.added.push(label),
                Some(before) if before != text => self.changed.push(label),
                Some(_) => {}
            }
        }
        self.removed.extend(old.into_keys());
    }
}

impl Project {
    /// Whether the manifest that `new` was made from is this project's, though no `name` says so.
    fn seems_to_be(&self, new: &Self) -> bool {
        let sources = self.source.as_ref().zip(new.source.as_ref());
        let is_from_same_file = sources.is_some_and(|(old, new)| old.file == new.file);
        if self.is_deployed() && self.entries.flows.is_empty() && !self.is_named {
            // It declares only tenants or tools, so it has no name to share.
            let is_from_same_folder = sources.is_some_and(|(old, new)| old.folder == new.folder);
            return is_from_same_file || (is_from_same_folder && new.entries.flows.is_empty());
        } else if self.entries.name_in_common(&new.entries).is_none() {
            return false;
        } else if self.is_named {
            return is_from_same_file && !new.is_named;
        }
        // The source is unknown for a project of format 1, and for one that came through the API.
        let Some((old_source, new_source)) = sources else { return true };
        // Two teams may each have a folder `app`. Then each has flows that the other lacks.
        let has_all_of =
            |one: &Self, other: &Self| other.entries.flows.keys().all(|it| one.flow(it).is_some());
        let is_revision =
            old_source.folder == new_source.folder && (has_all_of(self, new) || has_all_of(new, self));
        is_from_same_file || is_revision || self.declares_the_same_as(new)
    }

    /// Whether `new` comes from elsewhere and has none of the flows that this has ever had.
    fn is_stranger_to(&self, new: &Self) -> bool {
        let is_from_same_file = self.source.is_some() && self.source == new.source;
        let both_have_flows = self.flows().next().is_some() && !new.entries.flows.is_empty();
        !is_from_same_file
            && both_have_flows
            && new.entries.flows.keys().all(|name| self.flow(name).is_none())
    }

    /// Whether the two have the same entries, whatever their code. Two checkouts of one manifest do.
    fn declares_the_same_as(&self, other: &Self) -> bool {
        let declared = |project: &Self| {
            let flows = project.entries.flows.values().map(|flow| flow.entry.clone());
            let tools = project.entries.tools.iter().map(|(name, tool)| (name.clone(), tool.spec.clone()));
            (Vec::from_iter(flows), Vec::from_iter(tools))
        };
        declared(self) == declared(other)
    }
}

impl Catalog {
    /// All that this catalog deploys under the ids of `project`, which may be from a later one.
    fn entries_of(&self, project: &Project) -> Entries {
        let mut entries = Entries::default();
        for part in self.projects.iter().filter(|part| project.has_id(&part.id)) {
            entries.extend(part.entries.clone());
        }
        entries
    }

    /// Deploys `new` in place of the project that it is, and returns which that is.
    ///
    /// A project that only `loom run` has deployed gives way if it has one of the flows' names, unless
    /// `busy` has one of its flows.
    pub(crate) fn put_project(
        &mut self,
        new: &Project,
        purpose: Purpose,
        busy: &BTreeSet<String>,
        now: Millis,
    ) -> Result<ProjectRef> {
        let version = self.version + 1;
        // Such a manifest may be another application's, so the old executions must not get its tools.
        let was_rewritten = |old: &&mut Project| {
            if old.is_named {
                return new.is_named && old.name == new.name && old.is_stranger_to(new);
            }
            let is_same_file = old.source.is_some() && old.source == new.source;
            is_same_file && !old.seems_to_be(new)
        };
        self.projects.iter_mut().filter(was_rewritten).for_each(|old| old.empty(version));
        let mut project = self.take_project(new, version)?;
        for other in &mut self.projects {
            let Some((kind, name)) = new.entries.name_in_common(&other.entries) else { continue };
            let is_idle = !other.entries.flows.keys().any(|flow| busy.contains(flow));
            let is_unattended = other.entries.schedules.is_empty() && other.entries.webhooks.is_empty();
            if !(other.is_trial && is_idle && is_unattended) {
                return Err(name_is_taken(kind, name, other, &project));
            }
            other.empty(version);
        }
        self.files.retain(|name, _| !new.entries.flows.contains_key(name));
        project.is_trial &= purpose == Purpose::Run;
        project.is_unconfirmed = false;
        project.source = new.source.clone().or(project.source);
        project.replace(new.entries.clone(), version, now);
        project.is_of_format_1 = false;
        // Format 1 did not say who declared a tenant, so each of its projects has a copy that would outlast this one.
        for other in self.projects.iter_mut().filter(|other| other.is_of_format_1) {
            other.entries.tenants.retain(|name, _| !new.entries.tenants.contains_key(name));
        }
        let deployed = ProjectRef { id: project.id.clone(), name: project.name.clone() };
        self.projects.push(project);
        self.projects.sort_by(|a, b| a.id.cmp(&b.id));
        Ok(deployed)
    }

    /// Removes from the catalog the projects that `new` replaces, and returns them as one, or a new one.
    fn take_project(&mut self, new: &Project, version: u64) -> Result<Project> {
        let has_its_name = |old: &Project| {
            let is_related = old.entries.name_in_common(&new.entries).is_some();
            new.is_named && old.name == new.name && (is_related || (old.is_named && !old.is_stranger_to(new)))
        };
        let parts = self.projects.extract_if(.., |old| has_its_name(old) || old.seems_to_be(new));
        let merged = parts.reduce(|mut project, other| {
            project.absorb(other);
            project
        });
        let is_free = |name: &str| !self.deployed().any(|other| other.name == name);
        let name = match &merged {
            _ if new.is_named && !is_free(&new.name) => {
                return Err(Error::Conflict(format!(
                    "the name `{}` is taken by a project whose manifest has no `name`; choose another",
                    new.name
                )));
            }
            _ if new.is_named => new.name.clone(),
            // A project of format 1 was named after a flow, for want of anything better.
            Some(project) if project.source.is_some() || new.source.is_none() => project.name.clone(),
            _ => {
                let numbered = (2..).map(|number| format!("{}-{number}", new.name));
                let mut names = [new.name.clone()].into_iter().chain(numbered);
                names.find(|name| is_free(name)).expect("the numbers have no end")
            }
        };
        let project = merged.unwrap_or_else(|| Project { is_trial: true, ..Project::new(&name, version) });
        Ok(Project { name, is_named: new.is_named, ..project })
    }

    /// Removes all that the project `name` deploys. Its executions go on.
    pub(crate) fn remove_project(&mut self, name: &str) -> Result<()> {
        let version = self.version + 1;
        let known: Vec<_> = self.deployed().map(|project| project.name.clone()).collect();
        let mut projects = self.projects.iter_mut().filter(|project| project.name == name).peekable();
        if projects.peek().is_none() {
            return Err(Error::NotFound(format!("there is no project `{name}`; {}", suggest(name, known))));
        }
        projects.for_each(|project| project.empty(version));
        Ok(())
    }

    /// Makes every project what it was in `old`. What has been added since is kept for its executions.
    pub(crate) fn restore(&mut self, old: &Self, now: Millis) {
        let version = self.version + 1;
        for project in &mut self.projects {
            let earlier = old.projects.iter().find(|part| project.has_id(&part.id));
            let Some(earlier) = earlier else {
                project.empty(version);
                continue;
            };
            project.replace(old.entries_of(project), version, now);
            project.name = earlier.name.clone();
            project.is_named = earlier.is_named;
            project.source = earlier.source.clone();
        }
        self.files.extend(old.files.clone());
        self.files.retain(|name, _| old.owner(name).is_none());
        self.previous = old.previous;
        self.confirm_all();
    }

    /// Lets every project run as it stands, whatever a damaged deployment may have changed.
    pub(crate) fn confirm_all(&mut self) {
        self.projects.iter_mut().for_each(|project| project.is_unconfirmed = false);
    }
}

fn name_is_taken(kind: &str, name: &str, owner: &Project, taker: &Project) -> Error {
    let owner = &owner.name;
    let taker = &taker.name;
    Error::Conflict(format!(
        "the {kind} `{name}` belongs to the project `{owner}`, so the project `{taker}` cannot have it\n  \
         if they are one project, put name = {owner:?} at the top of loom.toml\n  \
         otherwise rename the {kind}, or first run `loom undeploy {owner}`"
    ))
}
