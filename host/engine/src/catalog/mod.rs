//! Everything that is deployed in a store, project by project.
//!
//! Tools and limits belong to a project, and an execution finds them only in its own. The names of flows,
//! schedules and webhooks are shared, because callers use them. A catalog is never changed in place: each
//! deployment stores a whole new one. Only `deployments.rs` does I/O.

mod agent_marks;
mod budget;
mod changes;
mod deployments;
mod entries;
mod format_1;
mod grants;
mod marks;
mod project;
mod subject;

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

pub(crate) use budget::{Balance, payers};
pub use budget::{Remaining, account_prefix};
pub(crate) use changes::Purpose;
pub use changes::{Changes, ProjectRef};
pub(crate) use deployments::Deployments;
pub(crate) use entries::Entries;
pub use entries::{Flow, Schedule, Tool};
use loom_journal::{ExecutionId, Fingerprint, State, payload::Start};
use loom_manifest::{BudgetSpec, Limits, WebhookSpec, suggest};
pub(crate) use marks::{mark_outcome, under};
pub use project::Project;
use serde::{Deserialize, Serialize};
pub(crate) use subject::subject_of;

use crate::error::{Error, Result};

/// One deployment: every project, and what can be started.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Catalog {
    /// Counts the store's deployments, from 1.
    #[serde(skip)]
    pub version: u64,
    /// Set if the stored deployment `version` cannot be read, so that this is an earlier one. It says why.
    #[serde(skip)]
    pub(crate) damage: Option<String>,
    /// Every project that has ever been deployed, in the order of their ids.
    pub projects: Vec<Project>,
    /// The flows of the files that were deployed with no manifest.
    pub(crate) files: BTreeMap<String, Flow>,
    /// Whether a damaged deployment may have had projects that this one lacks. Their executions wait.
    pub(crate) may_lack_projects: bool,
    pub(crate) pauses: Pauses,
    /// The version that a rollback goes back to, or 0.
    pub previous: u64,

    // `index` derives the rest from those.
    /// What can be started.
    #[serde(skip)]
    pub(crate) flows: BTreeMap<String, Flow>,
    /// The schedules in force, by name.
    #[serde(skip)]
    pub schedules: BTreeMap<String, Schedule>,
    #[serde(skip)]
    pub(crate) webhooks: BTreeMap<String, WebhookSpec>,
    #[serde(skip)]
    pub(crate) tenants: BTreeSet<String>,
    /// The widest of each limit among the projects. They apply to what belongs to no project.
    #[serde(skip)]
    pub limits: Limits,
}

/// What `loom pause` holds.
#[derive(Clone, Debug, Default, Serialize, Deserialize, schemars::JsonSchema)]
pub struct Pauses {
    /// Everything.
    pub all: bool,
    /// These flows.
    pub flows: BTreeSet<String>,
    /// The tools with these names, in every project.
    pub tools: BTreeSet<String>,
}

impl Catalog {
    /// Reads a stored deployment of any format.
    pub(crate) fn parse(version: u64, text: &str) -> serde_json::Result<Self> {
        #[derive(Deserialize)]
        struct Probe {
            projects: Option<serde::de::IgnoredAny>,
        }

        let catalog = match serde_json::from_str::<Probe>(text)?.projects {
            Some(_) => serde_json::from_str(text)?,
            None => format_1::convert(text)?,
        };
        Ok(Self { version, ..catalog }.index())
    }

    pub(crate) fn text(&self) -> String {
        serde_json::to_string(self).expect("paths come from TOML text")
    }

    /// What stands in for the damaged deployment `version`, given the last one that can be read. The damaged
    /// one may have removed a schedule or changed a URL, so nothing runs until an operator has acted.
    pub(crate) fn in_place_of(mut self, version: u64, why: &str) -> Self {
        self.projects.iter_mut().for_each(|project| project.is_unconfirmed = true);
        self.may_lack_projects = true;
        self.damage = Some(format!("deployment {version} is damaged ({why})"));
        self.previous = self.version;
        self.version = version;
        self.index()
    }

    /// Brings the derived fields up to date.
    pub(crate) fn index(mut self) -> Self {
        self.flows = self.files.clone();
        self.schedules.clear();
        self.webhooks.clear();
        self.tenants.clear();
        for project in self.projects.iter().filter(|project| !project.is_unconfirmed) {
            self.flows.extend(project.entries.flows.clone());
            self.schedules.extend(project.entries.schedules.clone());
            self.webhooks.extend(project.entries.webhooks.clone());
            self.tenants.extend(project.entries.tenants.keys().cloned());
        }
        let limits = self.deployed().map(|project| project.entries.limits);
        self.limits = limits.reduce(Limits::widest).unwrap_or_default();
        self
    }

    pub(crate) fn deployed(&self) -> impl Iterator<Item = &Project> + Clone {
        self.projects.iter().filter(|project| project.is_deployed())
    }

    pub(crate) fn flow(&self, name: &str) -> Result<&Flow> {
        if let Some(flow) = self.flows.get(name) {
            return Ok(flow);
        }
        if let Some(trouble) = self.trouble().filter(|_| self.damage.is_some() || self.owner(name).is_some())
        {
            return Err(Error::Conflict(format!("`{name}` cannot be started, as {trouble}")));
        }
        let remover = self.projects.iter().find(|project| project.removed.flows.contains_key(name));
        Err(Error::NotFound(match remover {
            Some(project) => {
                format!(
                    "there is no flow `{name}`, as it has been removed from the project `{}`",
                    project.name
                )
            }
            None if self.flows.is_empty() => {
                format!(
                    "there is no flow `{name}`, as nothing is deployed; `loom deploy` registers a loom.toml"
                )
            }
            None => format!("there is no flow `{name}`; {}", suggest(name, self.flows.keys())),
        }))
    }

    /// The project that deploys the flow `name`.
    pub(crate) fn owner(&self, name: &str) -> Option<&Project> {
        self.projects.iter().find(|project| project.entries.flows.contains_key(name))
    }

    /// The project of the execution that began with `start`. The flow of a bare file has none.
    pub fn project(&self, start: &Start) -> Option<&Project> {
        let entry = start.entry.as_deref()?;
        let with_id = |id: &str| self.projects.iter().find(|project| project.has_id(id));
        let Some(membership) = &start.project else {
            return with_id(&format_1::id(entry)).or_else(|| self.owner(entry));
        };
        // No project is ever dropped, so an unknown id is that of an imported log, whose fork runs under the
        // flow of its name here. Or a damaged deployment has lost it, and then only its own name will do.
        with_id(&membership.id).or_else(|| {
            let name = membership.id.rsplit_once('@').map(|(name, _)| name);
            self.owner(entry).filter(|project| !self.may_lack_projects || name == Some(&project.name))
        })
    }

    /// The limits of the execution that began with `start`.
    pub(crate) fn limits_of(&self, start: &Start) -> Limits {
        self.project(start).map_or(self.limits, |project| project.entries.limits)
    }

    /// The limits of a new execution of the flow `name`.
    pub(crate) fn limits_of_flow(&self, name: &str) -> Limits {
        self.owner(name).map_or(self.limits, |project| project.entries.limits)
    }

    /// Whether every execution has [`limits`](Self::limits).
    pub(crate) fn has_uniform_limits(&self) -> bool {
        self.projects.iter().all(|project| project.entries.limits == self.limits)
    }

    /// The budget that each project gives `tenant`. All of them apply to each of the tenant's executions.
    pub(crate) fn budgets_of(&self, tenant: &str, start: &Start) -> impl Iterator<Item = BudgetSpec> {
        let declared = self.projects.iter().filter_map(move |project| project.entries.tenants.get(tenant));
        let kept = self.project(start).and_then(|project| project.removed.tenants.get(tenant));
        declared.chain(kept.filter(|_| !self.tenants.contains(tenant))).filter_map(|spec| spec.budget)
    }

    /// A misspelt tenant would escape its budget.
    pub(crate) fn check_tenant(&self, tenant: Option<&str>) -> Result<()> {
        match tenant.filter(|name| !self.tenants.contains(*name)) {
            Some(name) => Err(Error::NotFound(format!("there is no [tenants.{name}]; add it to loom.toml"))),
            None => Ok(()),
        }
    }

    /// Whether the execution must wait, for a pause or for a damaged deployment to be mended.
    pub(crate) fn holds(&self, state: &State) -> bool {
        let start = &state.start;
        let is_paused = |name: &Arc<str>| self.pauses.flows.contains(&**name);
        let is_unconfirmed = match self.project(start) {
            Some(project) => project.is_unconfirmed,
            None => self.may_lack_projects && start.entry.is_some(),
        };
        self.pauses.all
            || is_paused(&state.flow)
            || start.entry.as_ref().is_some_and(is_paused)
            || is_unconfirmed
    }

    /// What a damaged deployment holds up, and how to mend that.
    pub(crate) fn trouble(&self) -> Option<String> {
        let waiting = self.deployed().filter(|project| project.is_unconfirmed);
        let names: Vec<_> = waiting.map(|project| format!("`{}`", project.name)).collect();
        let cause = match &self.damage {
            Some(damage) => damage,
            None if names.is_empty() => return None,
            None => "a deployment was damaged",
        };
        Some(match names.is_empty() {
            true => format!("{cause}; deploy each project again"),
            false => format!(
                "{cause}; deploy {} again, or `loom deploy --rollback` goes on with the last one that can be read",
                names.join(", ")
            ),
        })
    }

    /// The party whose share of the node an execution uses. Once any tenant is declared, the executions
    /// that have no tenant count as one more party.
    pub(crate) fn party_of<'a>(&self, id: &'a ExecutionId) -> Option<&'a str> {
        id.tenant().or(self.has_tenants().then_some(""))
    }

    pub(crate) fn has_tenants(&self) -> bool {
        !self.tenants.is_empty()
    }

    /// Every module that a flow or a tool runs, including those of removed entries.
    pub fn modules(&self) -> impl Iterator<Item = &Fingerprint> {
        self.files.values().map(|flow| &flow.module).chain(self.projects.iter().flat_map(Project::modules))
    }
}
