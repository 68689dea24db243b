//! The edits that turn a copy of the current catalog into the next deployment.
//!
//! Each function changes only the stored fields, and leaves `version` as it is. After an error the catalog
//! may be half edited, so the caller must discard it.

use std::{collections::BTreeSet, mem, sync::Arc};

use loom_journal::Millis;
use loom_manifest::suggest;

use super::{
    Catalog, Project,
    entries::SharedName,
    project_identity::{Relation, relation},
};
use crate::error::{Error, Result};

/// Why a manifest is being deployed.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Purpose {
    /// `loom run` needs the manifest for one execution.
    Run,
    /// The user has asked for the deployment itself.
    Deploy,
}

/// The project that a manifest was deployed as.
#[derive(Clone, Debug)]
pub struct DeployedProject {
    pub(crate) id: Arc<str>,
    /// The project's name, as users see it.
    pub name: String,
}

/// Deploys `new`, either as the next version of an existing project or as a new project.
///
/// If another project has the name of one of the new flows, schedules or webhooks, the deployment is refused
/// unless that project can be displaced. No project that has one of the `busy_flows` can be.
pub(crate) fn deploy_project(
    catalog: &mut Catalog,
    new: &Project,
    purpose: Purpose,
    busy_flows: &BTreeSet<String>,
    now: Millis,
) -> Result<DeployedProject> {
    let version = catalog.version + 1;
    let existing = take_existing_project(catalog, new, version);
    let name = choose_name(catalog, new, existing.as_ref())?;
    let mut project =
        existing.unwrap_or_else(|| Project { is_run_only: true, ..Project::new(&name, version) });
    project.name = name;

    for other in &mut catalog.projects {
        let Some(shared) = new.entries.first_shared_name(&other.entries) else { continue };
        if !can_be_displaced(other, busy_flows) {
            return Err(name_is_taken(shared, &other.name, &project.name));
        }
        other.remove_all_entries(version);
    }
    catalog.bare_file_flows.retain(|name, _| !new.entries.flows.contains_key(name));
    // Format 1 did not record who declared a tenant, so each of its projects has a copy of every tenant.
    // Those copies would outlive the entry in this manifest.
    for other in catalog.projects.iter_mut().filter(|other| other.is_of_format_1) {
        other.entries.tenants.retain(|name, _| !new.entries.tenants.contains_key(name));
    }

    project.is_named = new.is_named;
    project.is_run_only &= purpose == Purpose::Run;
    project.is_unconfirmed = false;
    project.is_of_format_1 = false;
    project.source = new.source.clone().or(project.source);
    project.replace_entries(new.entries.clone(), version, now);

    let deployed = DeployedProject { id: project.id.clone(), name: project.name.clone() };
    catalog.projects.push(project);
    catalog.projects.sort_by(|a, b| a.id.cmp(&b.id));
    Ok(deployed)
}

/// Takes the projects that `new` is the next version of out of the catalog, and merges them into one.
/// It also removes the entries of the projects that `new` supersedes.
fn take_existing_project(catalog: &mut Catalog, new: &Project, version: u64) -> Option<Project> {
    let mut merged: Option<Project> = None;
    for mut old in mem::take(&mut catalog.projects) {
        match relation(&old, new) {
            Relation::SameProject => match &mut merged {
                Some(merged) => merged.merge(old),
                None => merged = Some(old),
            },
            Relation::Supersedes => {
                old.remove_all_entries(version);
                catalog.projects.push(old);
            }
            Relation::Unrelated => catalog.projects.push(old),
        }
    }
    merged
}

/// The name to deploy `new` under. `catalog` must hold only the other projects.
fn choose_name(catalog: &Catalog, new: &Project, existing: Option<&Project>) -> Result<String> {
    let is_taken = |name: &str| catalog.deployed_projects().any(|other| other.name == name);
    if new.is_named {
        if is_taken(&new.name) {
            return Err(Error::Conflict(format!(
                "the name `{}` is taken by a project whose manifest has no `name`; choose another",
                new.name
            )));
        }
        return Ok(new.name.clone());
    }
    // A project keeps its name, unless its folder has just become known. Until then it has had a makeshift
    // name: a project of format 1 is named after one of its flows.
    if let Some(existing) = existing
        && (existing.source.is_some() || new.source.is_none())
    {
        return Ok(existing.name.clone());
    }
    let mut name = new.name.clone();
    let mut number = 1;
    while is_taken(&name) {
        number += 1;
        name = format!("{}-{number}", new.name);
    }
    Ok(name)
}

/// True if `project` gives up its entries when another project wants one of its names.
fn can_be_displaced(project: &Project, busy_flows: &BTreeSet<String>) -> bool {
    let entries = &project.entries;
    let is_busy = entries.flows.keys().any(|flow| busy_flows.contains(flow));
    project.is_run_only && !is_busy && entries.schedules.is_empty() && entries.webhooks.is_empty()
}

fn name_is_taken(SharedName { kind, name }: SharedName<'_>, owner: &str, claimant: &str) -> Error {
    Error::Conflict(format!(
        "the {kind} `{name}` belongs to the project `{owner}`, so the project `{claimant}` cannot have it\n  \
         if they are one project, put name = {owner:?} at the top of loom.toml\n  \
         otherwise rename the {kind}, or first run `loom undeploy {owner}`"
    ))
}

/// Adds the flows of a bare file, except those whose names a project has.
pub(crate) fn deploy_bare_file(catalog: &mut Catalog, file: &Catalog) {
    for (name, flow) in &file.bare_file_flows {
        if catalog.project_of_flow(name).is_none() {
            catalog.bare_file_flows.insert(name.clone(), flow.clone());
        }
    }
}

/// Removes every entry of the project `name`. The project's open executions keep running.
pub(crate) fn remove_project(catalog: &mut Catalog, name: &str) -> Result<()> {
    if !catalog.projects.iter().any(|project| project.name == name) {
        let known = catalog.deployed_projects().map(|project| &project.name);
        return Err(Error::NotFound(format!("there is no project `{name}`; {}", suggest(name, known))));
    }
    let version = catalog.version + 1;
    for project in catalog.projects.iter_mut().filter(|project| project.name == name) {
        project.remove_all_entries(version);
    }
    Ok(())
}

/// Returns every project to what it was in `old`. Entries that were added since then count as removed, so
/// the executions that began with them can still use them.
pub(crate) fn restore(catalog: &mut Catalog, old: &Catalog, now: Millis) {
    let version = catalog.version + 1;
    for project in &mut catalog.projects {
        // A rollback accepts the old entries, whatever a damaged deployment may have changed.
        project.is_unconfirmed = false;
        let Some(earlier) = old.projects.iter().find(|earlier| project.has_id(&earlier.id)) else {
            project.remove_all_entries(version);
            continue;
        };
        project.replace_entries(project.entries_among(&old.projects), version, now);
        project.name = earlier.name.clone();
        project.is_named = earlier.is_named;
        project.source = earlier.source.clone();
    }
    catalog.bare_file_flows.extend(old.bare_file_flows.clone());
    catalog.bare_file_flows.retain(|name, _| old.project_of_flow(name).is_none());
    catalog.previous = old.previous;
}
