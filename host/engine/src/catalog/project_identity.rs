//! Deciding whether a manifest is a new version of a project that is already in the catalog.
//!
//! The answer matters to open executions, because they call the tools of their project's latest version. If
//! another application were taken for the same project, they would call that application's tools.
//! `docs/deploying.md` states these rules for users.

use super::Project;

/// How a new manifest relates to an existing project.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Relation {
    /// The manifest is the project's next version. The project's executions get the new tools.
    SameProject,
    /// The manifest has taken over the project's name or file, but it may be another application's. The
    /// project's entries are removed, and its executions keep the old tools.
    Supersedes,
    /// The manifest is another project's.
    Unrelated,
}

/// How the manifest that `new` was made from relates to the project `old`.
pub(super) fn relation(old: &Project, new: &Project) -> Relation {
    let location = Location::compare(old, new);
    let claims_name = new.is_named && new.name == old.name;
    let shares_entry = old.entries.first_shared_name(&new.entries).is_some();

    if old.is_named {
        let has_dropped_name = !new.is_named && location.is_same_file && shares_entry;
        if claims_name && !location.is_identical() && has_only_unknown_flows(old, new) {
            Relation::Supersedes
        } else if claims_name || has_dropped_name {
            Relation::SameProject
        } else {
            Relation::Unrelated
        }
    } else if resembles_unnamed(old, new, location, shares_entry) {
        Relation::SameProject
    } else if location.is_identical() {
        Relation::Supersedes
    } else if claims_name && shares_entry {
        Relation::SameProject
    } else {
        Relation::Unrelated
    }
}

/// How the places that two manifests were read from compare.
#[derive(Clone, Copy, Default)]
struct Location {
    /// False if either manifest was stored in format 1, or came through the HTTP API with no `source`. The
    /// other fields are then false too.
    is_known: bool,
    /// True if both have the same path on the same machine.
    is_same_file: bool,
    /// True if their folders, or their Git repositories, have the same name.
    is_same_folder_name: bool,
}

impl Location {
    fn compare(old: &Project, new: &Project) -> Self {
        match (&old.source, &new.source) {
            (Some(old), Some(new)) => Self {
                is_known: true,
                is_same_file: old.file == new.file,
                is_same_folder_name: old.folder == new.folder,
            },
            _ => Self::default(),
        }
    }

    fn is_identical(self) -> bool {
        self.is_same_file && self.is_same_folder_name
    }
}

/// True if the location and the entries of `new` show that it is the project `old`, which has no `name`.
fn resembles_unnamed(old: &Project, new: &Project, location: Location, shares_entry: bool) -> bool {
    if old.is_deployed() && old.entries.flows.is_empty() {
        // The project declares only tenants or tools, so it has no flow, schedule or webhook to share.
        return location.is_same_file || (location.is_same_folder_name && new.entries.flows.is_empty());
    }
    if !shares_entry {
        return false;
    }
    if !location.is_known || location.is_same_file {
        return true;
    }
    // Two teams may each have a folder `app`. In that case each team has flows that the other lacks.
    let only_adds_or_only_removes = knows_every_flow_of(old, new) || knows_every_flow_of(new, old);
    (location.is_same_folder_name && only_adds_or_only_removes) || declare_same_flows_and_tools(old, new)
}

/// True if `project` has, or once had, every flow that `other` deploys.
fn knows_every_flow_of(project: &Project, other: &Project) -> bool {
    other.entries.flows.keys().all(|name| project.flow(name).is_some())
}

/// True if both projects have flows, and `old` has never had any of the flows of `new`.
fn has_only_unknown_flows(old: &Project, new: &Project) -> bool {
    let both_have_flows = old.flows().next().is_some() && !new.entries.flows.is_empty();
    both_have_flows && new.entries.flows.keys().all(|name| old.flow(name).is_none())
}

/// True if the two have the same flow and tool entries, whatever their code. Two checkouts of a manifest do.
fn declare_same_flows_and_tools(old: &Project, new: &Project) -> bool {
    let old_flows = old.entries.flows.values().map(|flow| &flow.entry);
    let new_flows = new.entries.flows.values().map(|flow| &flow.entry);
    let old_tools = old.entries.tools.iter().map(|(name, tool)| (name, &tool.spec));
    let new_tools = new.entries.tools.iter().map(|(name, tool)| (name, &tool.spec));
    old_flows.eq(new_flows) && old_tools.eq(new_tools)
}
