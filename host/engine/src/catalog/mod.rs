//! The catalog: everything that is deployed in a store, project by project.
//!
//! A *project* is what one manifest deploys. An *entry* is one table of a manifest, such as `[flows.order]`.
//! A *bare file* is a component that was deployed without a manifest, and its flows belong to no project.
//!
//! - Tools and limits belong to a project, and an execution finds them only in its own project. The names of
//!   flows, schedules, webhooks, projections and views are shared by all projects, because callers use those names.
//! - A stored catalog never changes. Each deployment stores a whole new catalog, as JSON, so the serde names
//!   in this folder are a stored format.
//! - A project is never dropped. It keeps its removed entries for the executions that began with them.
//!
//! Only `deployments.rs` and `created_tenants.rs` do I/O. The [commands](crate::commands) write deployments.

mod agent_marks;
mod budget;
mod changes;
mod created_tenants;
mod deployments;
pub(crate) mod edit;
mod entries;
mod format_1;
mod grants;
mod interfaces;
mod marks;
mod project;
mod project_identity;
mod projections;
mod queues;
mod sql_grants;
mod subject;

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

pub(crate) use budget::{Balance, payers};
pub use budget::{Remaining, chain_account_prefix};
pub use changes::Changes;
pub(crate) use created_tenants::{CreatedTenant, CreatedTenants};
pub(crate) use deployments::Deployments;
pub use edit::DeployedProject;
pub(crate) use entries::{Entries, FlowEntry};
pub use entries::{Flow, Schedule, Tool};
use loom_journal::{
    ExecutionId, Fingerprint, State,
    payload::{ProjectRef, Start},
};
use loom_manifest::{FlowSpec, Limits, Upgrade, WebhookSpec, suggest, view::ViewSpec};
pub(crate) use marks::{mark_outcome, prefix_pointers};
pub use project::Project;
pub use projections::Projection;
pub use queues::{QueueKind, QueueSpec};
pub(crate) use queues::{head_start, place_id};
use serde::{Deserialize, Serialize};
pub(crate) use subject::subject_of;

use crate::{
    capacity::Parties,
    error::{Error, Result},
    guest::Allowance,
};

/// The contents of one deployment.
///
/// Many methods take a [`Start`], which is an execution's first event. They answer for that execution.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Catalog {
    /// The deployment's number. A store's first deployment is 1.
    #[serde(skip)]
    pub version: u64,
    /// Why the stored deployment `version` cannot be read. If this is set, the contents come from an earlier
    /// deployment.
    #[serde(skip)]
    pub(crate) damage: Option<String>,
    /// Every project that has ever been deployed, sorted by id.
    pub projects: Vec<Project>,
    #[serde(rename = "files")]
    pub(crate) bare_file_flows: BTreeMap<String, Flow>,
    /// True if a damaged deployment may have had projects that this catalog lacks. Their executions wait.
    pub(crate) may_lack_projects: bool,
    pub(crate) pauses: Pauses,
    /// The version that a rollback restores, or 0 if there is none.
    pub previous: u64,
    /// True once a tenant has been created at run time. Until then, no node spends a read on looking for one.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(crate) may_have_created_tenants: bool,
    /// Unlike the rest of a catalog, these change without a deployment.
    #[serde(skip)]
    pub(crate) created_tenants: Arc<CreatedTenants>,

    // `index` derives the remaining fields from the stored ones.
    /// The flows that can be started, by name.
    #[serde(skip)]
    pub(crate) flows: BTreeMap<String, Flow>,
    /// The active schedules, by name.
    #[serde(skip)]
    pub schedules: BTreeMap<String, Schedule>,
    #[serde(skip)]
    pub(crate) webhooks: BTreeMap<String, WebhookSpec>,
    /// The projections, by name.
    #[serde(skip)]
    pub projections: BTreeMap<String, Projection>,
    /// The views, by name.
    #[serde(skip)]
    pub views: BTreeMap<String, Arc<ViewSpec>>,
    #[serde(skip)]
    pub(crate) tenants: BTreeSet<String>,
    /// The widest value of each limit among the projects. These apply to anything that has no project.
    #[serde(skip)]
    pub limits: Limits,
}

/// What `loom pause` has paused.
#[derive(Clone, Debug, Default, Serialize, Deserialize, schemars::JsonSchema)]
pub struct Pauses {
    /// True if everything is paused.
    pub all: bool,
    /// The names of the paused flows.
    pub flows: BTreeSet<String>,
    /// The names of the paused tools. Each name applies in every project.
    pub tools: BTreeSet<String>,
    /// The names of the paused tenants.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub tenants: BTreeSet<String>,
}

// Reading and writing the stored form.
impl Catalog {
    /// Reads a stored deployment of any format.
    fn parse(version: u64, text: &str) -> serde_json::Result<Self> {
        /// Format 1 has no `projects`.
        #[derive(Deserialize)]
        struct FormatProbe {
            projects: Option<serde::de::IgnoredAny>,
        }

        let catalog = match serde_json::from_str::<FormatProbe>(text)?.projects {
            Some(_) => serde_json::from_str(text)?,
            None => format_1::convert(text)?,
        };
        Ok(Self { version, ..catalog }.index())
    }

    pub(crate) fn to_json(&self) -> String {
        serde_json::to_string(self).expect("every path comes from TOML text, so it is valid UTF-8")
    }

    /// Turns the last readable catalog into a substitute for the damaged deployment `version`.
    ///
    /// The damaged deployment may have removed a schedule or changed a URL. So no project runs until an
    /// operator has deployed it again or rolled back.
    fn substitute_for_damaged(mut self, version: u64, why: &str) -> Self {
        for project in &mut self.projects {
            project.is_unconfirmed = true;
        }
        self.may_lack_projects = true;
        self.may_have_created_tenants = true;
        self.damage = Some(format!("deployment {version} is damaged ({why})"));
        self.previous = self.version;
        self.version = version;
        self.index()
    }

    /// Rebuilds the derived fields.
    pub(crate) fn index(mut self) -> Self {
        self.flows = self.bare_file_flows.clone();
        self.schedules.clear();
        self.webhooks.clear();
        self.projections.clear();
        self.views.clear();
        self.tenants.clear();
        for project in self.projects.iter().filter(|project| !project.is_unconfirmed) {
            self.flows.extend(project.entries.flows.clone());
            self.schedules.extend(project.entries.schedules.clone());
            self.webhooks.extend(project.entries.webhooks.clone());
            self.projections.extend(project.entries.projections.clone());
            self.views.extend(project.entries.views.clone());
            self.tenants.extend(project.entries.tenants.keys().cloned());
        }
        let limits = self.deployed_projects().map(|project| project.entries.limits);
        self.limits = limits.reduce(Limits::widest).unwrap_or_default();
        self
    }
}

// Questions about the deployment as a whole.
impl Catalog {
    pub(crate) fn deployed_projects(&self) -> impl Iterator<Item = &Project> + Clone {
        self.projects.iter().filter(|project| project.is_deployed())
    }

    /// The flow `name`, if it can be started. Otherwise the error says why it cannot.
    pub(crate) fn flow(&self, name: &str) -> Result<&Flow> {
        if let Some(flow) = self.flows.get(name) {
            return Ok(flow);
        }
        let may_be_due_to_damage = self.damage.is_some() || self.project_of_flow(name).is_some();
        if may_be_due_to_damage && let Some(report) = self.damage_report() {
            return Err(Error::Conflict(format!("`{name}` cannot be started, because {report}")));
        }
        let former_project = self.projects.iter().find(|project| project.removed.flows.contains_key(name));
        Err(Error::NotFound(match former_project {
            Some(project) => {
                format!("there is no flow `{name}`; it was removed from the project `{}`", project.name)
            }
            None if self.flows.is_empty() => format!(
                "there is no flow `{name}`, because nothing is deployed; deploy a loom.toml with `loom deploy`"
            ),
            None => format!("there is no flow `{name}`; {}", suggest(name, self.flows.keys())),
        }))
    }

    /// The project that deploys the flow `name`.
    pub(crate) fn project_of_flow(&self, name: &str) -> Option<&Project> {
        self.projects.iter().find(|project| project.entries.flows.contains_key(name))
    }

    /// The limits of a new execution of the flow `name`.
    pub(crate) fn limits_of_flow(&self, name: &str) -> Limits {
        self.project_of_flow(name).map_or(self.limits, |project| project.entries.limits)
    }

    /// True if every execution has the same [`limits`](Self::limits), whatever its project.
    pub(crate) fn has_uniform_limits(&self) -> bool {
        self.projects.iter().all(|project| project.entries.limits == self.limits)
    }

    pub(crate) fn has_tenants(&self) -> bool {
        !self.tenants.is_empty() || !self.created_tenants.is_empty()
    }

    /// Refuses a tenant that was neither declared nor created, because a misspelt tenant would escape its budget.
    pub(crate) fn check_tenant(&self, tenant: Option<&str>) -> Result<()> {
        match tenant {
            Some(name) if !self.tenants.contains(name) && !self.created_tenants.contains(name) => {
                // A manifest is checked by itself, so its own entries can name only the tenants that it declares.
                let or_create =
                    if self.version > 0 { ", or create it with `loom tenant create`" } else { "" };
                Err(Error::NotFound(format!("there is no [tenants.{name}]; add it to loom.toml{or_create}")))
            }
            _ => Ok(()),
        }
    }

    /// The name of a model that a flow may call, and whose cost is unknown.
    pub(crate) fn unpriced_model(&self) -> Option<&str> {
        self.deployed_projects().find_map(|project| {
            let flows = project.entries.flows.values().filter_map(Flow::spec);
            flows.flat_map(|flow| &flow.tools).map(String::as_str).find(|name| {
                let kind = project.tool(name).map(|tool| &tool.spec.kind);
                matches!(kind, Some(loom_manifest::ToolKind::Model(model)) if model.price.is_none())
            })
        })
    }

    /// Returns a copy of a release's catalog that also has the tenants that were created in `deployed`.
    pub(crate) fn with_tenants_of(&self, deployed: &Self) -> Self {
        Self { created_tenants: deployed.created_tenants.clone(), ..self.clone() }
    }

    /// If a damaged deployment keeps anything from running, returns a message with the cause and the remedy.
    pub(crate) fn damage_report(&self) -> Option<String> {
        let unconfirmed = self.deployed_projects().filter(|project| project.is_unconfirmed);
        let names: Vec<_> = unconfirmed.map(|project| format!("`{}`", project.name)).collect();
        let cause = match &self.damage {
            Some(damage) => damage,
            None if names.is_empty() => return None,
            None => "a deployment was damaged",
        };
        if names.is_empty() {
            return Some(format!("{cause}; deploy each project again"));
        }
        Some(format!(
            "{cause}; deploy {} again, or run `loom deploy --rollback` to use the last readable deployment",
            names.join(", ")
        ))
    }

    /// The names of the flows that events of this type start.
    pub(crate) fn subscribers<'a>(
        &'a self,
        event_type: &'a str,
    ) -> impl Iterator<Item = (&'a String, &'a Flow)> {
        let subscribes = move |spec: &FlowSpec| spec.on.iter().any(|listed| listed == event_type);
        self.flows.iter().filter(move |(_, flow)| flow.spec().is_some_and(subscribes))
    }

    /// The queues that workers can claim tasks from, including those of removed tools.
    pub fn worker_queues(&self) -> BTreeSet<&str> {
        let tools = self.projects.iter().flat_map(Project::tools);
        tools.filter_map(|tool| Some(&*tool.spec.kind.worker()?.queue)).collect()
    }

    /// Every module that a flow or a tool runs, including those of removed entries.
    pub fn modules(&self) -> impl Iterator<Item = &Fingerprint> {
        let of_bare_files = self.bare_file_flows.values().map(|flow| &flow.module);
        of_bare_files.chain(self.projects.iter().flat_map(Project::modules))
    }
}

// Questions about one execution.
impl Catalog {
    /// The execution's project. An execution of a bare file has none.
    pub fn project(&self, start: &Start) -> Option<&Project> {
        let entry = start.entry.as_deref()?;
        let with_id = |id: &str| self.projects.iter().find(|project| project.has_id(id));
        let Some(membership) = &start.project else {
            // Format 1 did not record an execution's project.
            return with_id(&format_1::project_id(entry)).or_else(|| self.project_of_flow(entry));
        };
        if let Some(project) = with_id(&membership.id) {
            return Some(project);
        }
        // No project is ever dropped, so an unknown id has two possible causes. The execution may be a fork
        // of an imported log, and then it runs in the project that has its flow here. Or a damaged deployment
        // may have lost the project, and then only a project of the same name may take its place.
        let project = self.project_of_flow(entry)?;
        let name_in_id = membership.id.rsplit_once('@').map(|(name, _)| name);
        (!self.may_lack_projects || name_in_id == Some(&project.name)).then_some(project)
    }

    /// The flow whose entry governs the execution. If that flow has been removed, this is its last version.
    pub(crate) fn governing_flow(&self, start: &Start) -> Option<&Flow> {
        self.project(start)?.flow(start.entry.as_deref()?)
    }

    /// The settings in the entry that governs the execution.
    pub fn spec(&self, start: &Start) -> Option<&FlowSpec> {
        self.governing_flow(start)?.spec()
    }

    pub(crate) fn limits_of(&self, start: &Start) -> Limits {
        self.project(start).map_or(self.limits, |project| project.entries.limits)
    }

    /// The memory and the CPU that the execution's flow may use.
    pub(crate) fn allowance(&self, start: &Start) -> Allowance {
        let limits = self.limits_of(start);
        let memory = self.spec(start).and_then(|spec| spec.memory).unwrap_or(limits.memory);
        Allowance { memory, cpu: limits.cpu }
    }

    /// True if the execution is paused, or if it must wait for an operator to mend a damaged deployment.
    pub(crate) fn must_wait(&self, state: &State) -> bool {
        let start = &state.start;
        let is_paused = |name: &Arc<str>| self.pauses.flows.contains(&**name);
        let is_unconfirmed = match self.project(start) {
            Some(project) => project.is_unconfirmed,
            None => self.may_lack_projects && start.entry.is_some(),
        };
        self.pauses.all
            || state.id.tenant().is_some_and(|tenant| self.pauses.tenants.contains(tenant))
            || is_paused(&state.flow)
            || start.entry.as_ref().is_some_and(is_paused)
            || is_unconfirmed
    }

    /// The parties whose shares of the node an execution of `flow` uses. Once any tenant is declared, the
    /// executions that have no tenant count as one more tenant.
    pub(crate) fn parties_of(&self, id: &ExecutionId, flow: &str) -> Parties {
        Parties::of_flow(id.tenant().or(self.has_tenants().then_some("")), flow)
    }

    /// The deployed version of the execution's flow, if its entry moves successors and children to new code.
    fn upgrade_target(&self, start: &Start) -> Option<&Flow> {
        let flow = self.project(start)?.entries.flows.get(start.entry.as_deref()?)?;
        // An entity's state is of use only to code that is an entity too.
        let upgrades = match start.entity {
            Some(_) => flow.is_entity() && flow.export == start.export,
            None => flow.spec()?.upgrade == Upgrade::OnContinue,
        };
        upgrades.then_some(flow)
    }

    /// The module for the execution's successor, and for a child from the execution's own component.
    pub(crate) fn next_module(&self, state: &State) -> Fingerprint {
        self.upgrade_target(&state.start).map_or(&state.module, |flow| &flow.module).clone()
    }

    /// The project and the deployment that the execution's successor belongs to.
    ///
    /// A successor that runs new code needs no removed entry, so it moves to the current deployment.
    pub(crate) fn next_membership(&self, start: &Start) -> Option<ProjectRef> {
        if self.upgrade_target(start).is_some()
            && let Some(project) = self.project(start)
        {
            return Some(ProjectRef { id: project.id.clone(), deployment: self.version });
        }
        start.project.clone()
    }
}
