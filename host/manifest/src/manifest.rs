//! The top level of `loom.toml`, and the entries of webhooks and tenants.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::{
    BudgetSpec, FlowSpec, Limits, ProjectionSpec, ScheduleSpec, Size, Span, ToolEntry, view::ViewSpec,
};

/// A project's flows and tools, and what each of them may do.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Manifest {
    /// The project's name. By default a project is named after its folder.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
    /// The flows, by name.
    pub flows: BTreeMap<String, FlowSpec>,
    /// The tools, by name.
    pub tools: BTreeMap<String, ToolEntry>,
    /// The tenants, by name.
    pub tenants: BTreeMap<String, TenantSpec>,
    /// The schedules, by name.
    pub schedules: BTreeMap<String, ScheduleSpec>,
    /// The webhooks, by name.
    pub webhooks: BTreeMap<String, WebhookSpec>,
    /// The projections, by name.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub projections: BTreeMap<String, ProjectionSpec>,
    /// The views, by name.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub views: BTreeMap<String, ViewSpec>,
    /// The limits that apply to the whole project.
    pub limits: Limits,
}

/// Where a manifest was read from. This distinguishes projects that have no `name`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Source {
    /// The name of the manifest's folder. At the top of a Git checkout, this is the name of the repository.
    pub folder: String,
    /// A hash of the machine's name and of the manifest's path on that machine.
    pub file: loom_journal::Digest,
}

impl Source {
    /// The name that a project from this source gets if its manifest gives none.
    pub fn default_name(&self) -> String {
        let sanitize = |c: char| if c.is_alphanumeric() || "_-.".contains(c) { c } else { '-' };
        let name: String = self.folder.chars().map(sanitize).take(60).collect();
        let name = name.trim_start_matches(['-', '.']);
        if name.is_empty() { "project".into() } else { name.into() }
    }
}

/// `[webhooks.NAME]`
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct WebhookSpec {
    /// The tool that verifies a request and says what to do with it. The tool must have no effects.
    pub tool: String,
    /// The flows that the webhook may start, message or answer.
    pub flows: Vec<String>,
    /// The tenant that the webhook acts for.
    pub tenant: Option<String>,
    /// The size of the largest request that the webhook accepts.
    pub max_body: Option<Size>,
    /// How long to keep an answer that arrives before its gate opens, or a message that arrives before its
    /// execution starts.
    pub keep_early: Option<Span>,
}

/// `[tenants.NAME]`
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct TenantSpec {
    /// What all of the tenant's executions may spend together.
    pub budget: Option<BudgetSpec>,
}
