//! What `loom.toml` holds. `docs/manifest.md` is the reference.

mod agents;
mod expand;

use std::{collections::BTreeMap, num::NonZeroU32, path::PathBuf, sync::Arc};

pub use agents::{AgentSpec, ModelSpec, Price, Provider};
pub(crate) use expand::{AGENT, AGENTS_MODULE, MENU};
use loom_journal::{Dollars, payload::Retry};
use serde::{Deserialize, Serialize};

use crate::{Limits, Rate, Size, Span};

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
    pub tools: BTreeMap<String, ToolSpec>,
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

/// The built-in tool that runs SQL.
pub(crate) const SQL: &str = "loom.sql";

/// Whether `granted`, an item of a flow's `sql`, covers a statement of a connection.
pub(crate) fn grants_sql(granted: &str, connection: &str, statement: &str) -> bool {
    let rest = granted.strip_prefix(connection);
    rest.is_some_and(|rest| rest.is_empty() || rest.strip_prefix('.') == Some(statement))
}

/// `[flows.NAME]`
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct FlowSpec {
    /// The path of its component, unless it is an agent.
    #[serde(default)]
    pub module: String,
    /// Makes it an agent, which has no code of its own.
    pub agent: Option<AgentSpec>,
    /// Whether MCP clients are offered it as a tool.
    #[serde(default)]
    pub mcp: bool,
    /// What they are told of it, in place of what its component says.
    pub description: Option<String>,
    /// Its id inside the component, if not `NAME`.
    pub export: Option<String>,
    /// The tools that it may call.
    #[serde(default)]
    pub tools: Vec<String>,
    /// What it may run through `loom.sql`: each item is `CONNECTION.STATEMENT`, or a whole `CONNECTION`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub sql: Vec<String>,
    /// The flows of other components that it may spawn.
    #[serde(default)]
    pub children: Vec<String>,
    /// How long after its start it is cancelled.
    pub deadline: Option<Span>,
    /// How long its cleanup may take.
    pub cancel_grace: Option<Span>,
    /// Its memory limit.
    pub memory: Option<Size>,
    /// When it moves to newly deployed code.
    #[serde(default)]
    pub upgrade: Upgrade,
    /// What each of its chains may spend, children included.
    pub budget: Option<BudgetSpec>,
    /// What all of them may spend together.
    pub total_budget: Option<BudgetSpec>,
    /// The types of domain event that compaction leaves in place, and that keep a log from retention.
    #[serde(default)]
    pub keep: Vec<String>,
    /// The keys, with dots between, that lead to the subject in its input.
    pub subject: Option<String>,
    /// When its logs are compacted and deleted.
    pub retention: Option<Retention>,
    /// What a node must have to run it.
    pub label: Option<Arc<str>>,
}

/// Checks a node's or a flow's label.
pub fn check_label(label: &str) -> Result<String, String> {
    let fits = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || "-.".contains(c);
    match (1..=64).contains(&label.len()) && label.chars().all(fits) {
        true => Ok(label.into()),
        false => Err("a label is 1 to 64 lower-case letters, digits, `-` and `.`".into()),
    }
}

/// A flow's `retention`.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct Retention {
    /// A log is compacted once it has not changed for this long.
    pub compact_after: Option<Span>,
    /// And whenever it has over this many events that are not.
    pub compact_over: Option<u64>,
    /// A chain is deleted this long after its end.
    pub delete_after: Option<Span>,
}

/// `[schedules.NAME]`
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct ScheduleSpec {
    /// What it starts.
    pub flow: String,
    /// When.
    pub cron: String,
    /// The IANA zone that `cron` is read in, if not UTC.
    pub time_zone: Option<String>,
    /// The flow's input.
    pub input: Option<serde_json::Value>,
    /// Whom it runs for.
    pub tenant: Option<String>,
    /// What to do when the last run has not ended.
    #[serde(default)]
    pub overlap: Overlap,
    /// Which missed occurrences to run.
    #[serde(default)]
    pub catch_up: CatchUp,
}

/// What becomes of an occurrence when the last run has not ended.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Overlap {
    /// It does not run.
    #[default]
    Skip,
    /// It runs beside that one.
    Allow,
    /// It runs after that one.
    Queue,
    /// It cancels that one, and runs after it.
    Cancel,
}

/// Which occurrences run after their time, as when no server was up.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum CatchUp {
    /// Only the last.
    #[default]
    Latest,
    /// Each, in order.
    All,
    /// None that is over a minute late.
    None,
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

/// Ceilings on what attempts use.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct BudgetSpec {
    /// Their running time.
    pub time: Option<Span>,
    /// Their inputs, outputs and HTTP bodies.
    pub bytes: Option<Size>,
    /// As they report.
    pub tokens: Option<u64>,
    /// As they report.
    pub cost_usd: Option<Dollars>,
    /// The count starts again this often, from the Unix epoch. With none it never does.
    pub per: Option<Span>,
}

/// Which module a successor, or a child from the same component, runs.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Upgrade {
    /// The pinned one.
    #[default]
    Never,
    /// The one deployed by then.
    OnContinue,
}

/// `[tools.NAME]`
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct ToolSpec {
    /// The path of its component.
    pub module: Option<String>,
    /// Its id inside the component, if not `NAME`.
    pub export: Option<String>,
    /// Where to POST its input, for a tool with no component.
    pub url: Option<String>,
    /// Makes `url` an MCP server, of whose tools these become tools too, as `NAME.TOOL`.
    pub mcp: Option<Vec<String>>,
    /// Makes it a call of a model.
    pub model: Option<ModelSpec>,
    /// What an agent is told of it, in place of what its component says.
    pub description: Option<String>,
    /// Whether running it twice under one idempotency key is as good as once.
    pub idempotent: Option<bool>,
    /// The longest that an attempt may take.
    pub timeout: Option<Span>,
    /// Its memory limit.
    pub memory: Option<Size>,
    /// For steps that bring no policy of their own.
    pub retry: RetrySpec,
    /// What happens when its attempts run out.
    pub on_exhausted: OnExhausted,
    /// Makes it idempotent, but only for this long after a step's first attempt.
    pub idempotent_for: Option<Span>,
    /// Whether a cancellation may cut an attempt off.
    pub interruptible: bool,
    /// How often its attempts may begin.
    pub rate: Option<Rate>,
    /// How many may run at once.
    pub concurrency: Option<NonZeroU32>,
    /// Whether it runs even when a budget is spent.
    pub unmetered: bool,

    /// The folders that it sees.
    pub dirs: Vec<Dir>,
    /// The origins that it may reach.
    pub egress: Vec<String>,
    /// The private address ranges that those may resolve to.
    pub private_networks: Vec<String>,
    /// Secrets that it sees only as placeholders.
    pub secrets: Vec<SecretSpec>,
    /// Secrets that it sees.
    pub plain_secrets: Vec<String>,
    /// Headers for a `url` tool's request, in which `${NAME}` stands for a secret.
    pub headers: BTreeMap<String, String>,
    /// The HTTP proxy that its connections tunnel through.
    pub proxy: Option<String>,
    /// A PEM file of further certificate authorities that it trusts.
    pub ca: Option<PathBuf>,
    /// A PEM file with the certificate chain that it presents.
    pub client_cert: Option<PathBuf>,
    /// A PEM file with that certificate's key.
    pub client_key: Option<PathBuf>,
    /// The largest body that it may send or receive.
    pub max_body: Option<Size>,
    /// How many requests one attempt may have open.
    pub max_requests: Option<NonZeroU32>,
    /// The databases that `loom.sql` reaches, by name.
    pub connections: BTreeMap<String, ConnectionSpec>,

    /// Replaces the input schema that its component describes.
    pub input_schema: Option<serde_json::Value>,
    /// Replaces the output schema.
    pub output_schema: Option<serde_json::Value>,
    /// Regular expressions that no input may match.
    pub deny_input: Vec<String>,
    /// Regular expressions that no output, failure or event may match.
    pub deny_output: Vec<String>,
}

/// The header of a tool's entry, as `loom.toml` needs it written.
pub fn tool_header(name: &str) -> String {
    let is_bare = name.chars().all(|c| c.is_ascii_alphanumeric() || "_-".contains(c));
    if is_bare { format!("[tools.{name}]") } else { format!("[tools.{name:?}]") }
}

impl ToolSpec {
    /// Whether the world can see it run.
    pub fn has_effects(&self) -> bool {
        self.url.is_some()
            || !self.connections.is_empty()
            || !self.egress.is_empty()
            || self.dirs.iter().any(|dir| dir.writable)
    }

    /// Whether an attempt with an unknown result may be followed by another.
    pub fn is_safe_to_repeat(&self) -> bool {
        self.idempotent == Some(true)
            || self.idempotent_for.is_some()
            || !self.connections.is_empty()
            || !self.has_effects()
    }

    pub(crate) fn is_throttled(&self) -> bool {
        self.rate.is_some() || self.concurrency.is_some()
    }

    /// Every path in the entry, apart from `module`.
    pub fn paths_mut(&mut self) -> impl Iterator<Item = &mut PathBuf> {
        let files = [&mut self.ca, &mut self.client_cert, &mut self.client_key].into_iter().flatten();
        self.dirs.iter_mut().map(|dir| &mut dir.host).chain(files)
    }
}

/// `[tools."loom.sql".connections.NAME]`
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct ConnectionSpec {
    /// The secret that holds its URL.
    pub secret: String,
    /// Whether its transactions may only read, and so need no table of keys.
    #[serde(default)]
    pub read_only: bool,
    /// All the SQL that it runs, by name.
    pub statements: BTreeMap<String, String>,
}

/// What becomes of a step whose last attempt has failed transiently.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum OnExhausted {
    /// It fails.
    #[default]
    Fail,
    /// It waits for an operator.
    Park,
}

/// One of a tool's `secrets`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(untagged, deny_unknown_fields)]
#[serde(
    expecting = "a secret is written \"NAME\", or { name = \"NAME\", hosts = [\"api.example.com\"], body = true }"
)]
pub enum SecretSpec {
    /// For the tool's only origin.
    Name(String),
    /// With settings of its own.
    Bound {
        /// The secret.
        name: String,
        /// The origins that it is sent to. The default is the tool's only origin.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        hosts: Option<Vec<String>>,
        /// Whether its placeholder is swapped in a request's body too.
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        body: bool,
    },
}

impl SecretSpec {
    /// The secret's name.
    pub fn name(&self) -> &str {
        match self {
            Self::Name(name) | Self::Bound { name, .. } => name,
        }
    }

    /// The origins that it is sent to, if it names any.
    pub fn hosts(&self) -> Option<&[String]> {
        match self {
            Self::Name(_) => None,
            Self::Bound { hosts, .. } => hosts.as_deref(),
        }
    }

    /// Whether its placeholder is swapped in a request's body too.
    pub fn may_be_in_body(&self) -> bool {
        matches!(self, Self::Bound { body: true, .. })
    }
}

/// A folder granted to a tool.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Dir {
    /// Its path on the host.
    pub host: PathBuf,
    /// Its path as the tool sees it.
    pub guest: String,
    /// Whether the tool may change it.
    #[serde(default)]
    pub writable: bool,
}

/// A tool's `retry`.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct RetrySpec {
    /// The first attempt counts.
    pub max_attempts: u32,
    /// The wait after the first failure.
    pub backoff: Span,
    /// Grows each later wait.
    pub multiplier: f64,
    /// Caps it.
    pub max_backoff: Span,
}

impl Default for RetrySpec {
    fn default() -> Self {
        Self { max_attempts: 5, backoff: Span(100), multiplier: 2.0, max_backoff: Span(30_000) }
    }
}

impl From<RetrySpec> for Retry {
    fn from(spec: RetrySpec) -> Self {
        Self {
            max_attempts: spec.max_attempts,
            backoff_ms: spec.backoff.0,
            backoff_multiplier: spec.multiplier,
            max_backoff_ms: spec.max_backoff.0.max(spec.backoff.0),
        }
    }
}

pub(crate) fn check_retry(retry: &Retry) -> Result<(), String> {
    if retry.max_attempts == 0 {
        Err("a retry policy needs `max-attempts` of 1 or more, as the first attempt counts".into())
    } else if !(1.0..=f64::MAX).contains(&retry.backoff_multiplier) {
        Err(format!("a retry policy needs a multiplier of 1 or more, not {}", retry.backoff_multiplier))
    } else {
        Ok(())
    }
}
