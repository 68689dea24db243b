//! What `loom.toml` holds. `docs/manifest.md` is the reference.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::{BudgetSpec, FlowSpec, Limits, ScheduleSpec, Size, Span, ToolEntry};

/// A project's flows and tools, and what each may do.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Manifest {
    /// The project's name. With none, it is named after its folder.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
    /// By name.
    pub flows: BTreeMap<String, FlowSpec>,
    /// By name.
    pub tools: BTreeMap<String, ToolEntry>,
    /// By name.
    pub tenants: BTreeMap<String, TenantSpec>,
    /// By name.
    pub schedules: BTreeMap<String, ScheduleSpec>,
    /// By name.
    pub webhooks: BTreeMap<String, WebhookSpec>,
    /// For all of them.
    pub limits: Limits,
}

/// Where a manifest was read. That tells a project with no `name` from others.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Source {
    /// The name of its folder or, at the top of a Git checkout, of the repository.
    pub folder: String,
    /// A hash of the machine's name and the manifest's path there.
    pub file: loom_journal::Digest,
}

/// `[webhooks.NAME]`
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct WebhookSpec {
    /// The pure tool that verifies a request, and says what it means.
    pub tool: String,
    /// The flows that it may start, message or answer.
    pub flows: Vec<String>,
    /// Whom it acts for.
    pub tenant: Option<String>,
    /// The largest request.
    pub max_body: Option<Size>,
    /// How long an answer or a message is kept that comes before its gate or its execution.
    pub keep_early: Option<Span>,
}

/// `[tenants.NAME]`
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct TenantSpec {
    /// What all of its executions may spend together.
    pub budget: Option<BudgetSpec>,
}

impl Source {
    /// The name of a project from here, if its manifest gives none.
    pub fn default_name(&self) -> String {
        let fits = |c: char| c.is_alphanumeric() || "_-.".contains(c);
        let name: String = self.folder.chars().map(|c| if fits(c) { c } else { '-' }).take(60).collect();
        let name = name.trim_start_matches(['-', '.']);
        if name.is_empty() { "project".into() } else { name.into() }
    }
}
