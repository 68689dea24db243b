//! A tool's table, exactly as it is written in `loom.toml`.

use std::{collections::BTreeMap, num::NonZeroU32, path::PathBuf};

use serde::{Deserialize, Serialize};

use super::{Connections, Dir, OnExhausted, RetrySpec, SecretSpec};
use crate::{Breaker, Keyed, ModelSpec, Rate, Size, Span};

/// `[tools.NAME]`, with the keys of every kind of tool side by side.
///
/// This form exists only until the tool is deployed. The engine and the providers use the [`ToolSpec`](super::ToolSpec) that is made from it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct ToolEntry {
    /// The path of the tool's component.
    pub module: Option<String>,
    /// The tool's id inside its component. The default is the name of the entry.
    pub export: Option<String>,
    /// For a tool that has no component, the URL that its input is POSTed to.
    pub url: Option<String>,
    /// If this is set, `url` is an MCP server. Each of the server's tools that is listed here becomes the tool
    /// `NAME.TOOL`.
    pub mcp: Option<Vec<String>>,
    /// If this is set, the user's own processes run the tool. They claim its tasks from the queue of this name.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub worker: Option<String>,
    /// A worker's task is lost after this long with no heartbeat.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub heartbeat: Option<Span>,
    /// If this is set, the tool calls a language model.
    pub model: Option<ModelSpec>,
    /// What an agent is told about the tool, in place of what its component says.
    pub description: Option<String>,
    /// True if two attempts with one idempotency key have the effect of one.
    pub idempotent: Option<bool>,
    /// The longest time that an attempt may take.
    pub timeout: Option<Span>,
    /// The memory limit of the tool's instance.
    pub memory: Option<Size>,
    /// The retry policy of steps that do not bring their own.
    pub retry: RetrySpec,
    /// What happens to a step when its attempts run out.
    pub on_exhausted: OnExhausted,
    /// If this is set, the tool is idempotent, but only for this long after a step's first attempt.
    pub idempotent_for: Option<Span>,
    /// True if a cancellation may cut an attempt off.
    pub interruptible: bool,
    /// How often attempts may begin.
    pub rate: Option<Keyed<Rate>>,
    /// How many attempts may run at once.
    pub concurrency: Option<Keyed<NonZeroU32>>,
    /// Stops attempts while the tool keeps failing.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub breaker: Option<Breaker>,
    /// True if the tool runs even when a budget is spent.
    pub unmetered: bool,
    /// True if the host adds an approval link to the field `link` of the tool's input.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub links: bool,

    /// The folders that the tool sees.
    pub dirs: Vec<Dir>,
    /// The origins that the tool may reach.
    pub egress: Vec<String>,
    /// The private address ranges that those origins may resolve to.
    pub private_networks: Vec<String>,
    /// The secrets that the tool sees only as placeholders.
    pub secrets: Vec<SecretSpec>,
    /// The secrets whose values the tool sees.
    pub plain_secrets: Vec<String>,
    /// The headers of a `url` tool's requests. In their values, `${NAME}` stands for a secret.
    pub headers: BTreeMap<String, String>,
    /// The HTTP proxy that the tool's connections tunnel through.
    pub proxy: Option<String>,
    /// A PEM file of further certificate authorities to trust.
    pub ca: Option<PathBuf>,
    /// A PEM file with the certificate chain that the tool presents.
    pub client_cert: Option<PathBuf>,
    /// A PEM file with that certificate's key.
    pub client_key: Option<PathBuf>,
    /// The largest body that the tool may send or receive.
    pub max_body: Option<Size>,
    /// How many requests one attempt may have open.
    pub max_requests: Option<NonZeroU32>,
    /// The databases that `loom.sql` reaches, by name.
    pub connections: Connections,

    /// This schema replaces the input schema that the component describes.
    pub input_schema: Option<serde_json::Value>,
    /// This schema replaces the output schema that the component describes.
    pub output_schema: Option<serde_json::Value>,
    /// Regular expressions that no input may match.
    pub deny_input: Vec<String>,
    /// Regular expressions that no output, failure or event may match.
    pub deny_output: Vec<String>,
}

/// The TOML header of the entry of the tool `name`. The name is quoted if TOML requires that.
pub fn tool_header(name: &str) -> String {
    let is_bare = name.chars().all(|c| c.is_ascii_alphanumeric() || "_-".contains(c));
    if is_bare { format!("[tools.{name}]") } else { format!("[tools.{name:?}]") }
}

impl ToolEntry {
    /// The entry of a tool that has the same policies and guards, and that the workers of `queue` run.
    pub(super) fn for_worker(&self, queue: &str) -> Self {
        Self {
            worker: Some(queue.into()),
            heartbeat: self.heartbeat,
            description: self.description.clone(),
            idempotent: self.idempotent,
            timeout: self.timeout,
            retry: self.retry,
            on_exhausted: self.on_exhausted,
            idempotent_for: self.idempotent_for,
            interruptible: self.interruptible,
            rate: self.rate.clone(),
            concurrency: self.concurrency.clone(),
            breaker: self.breaker,
            unmetered: self.unmetered,
            links: self.links,
            input_schema: self.input_schema.clone(),
            output_schema: self.output_schema.clone(),
            deny_input: self.deny_input.clone(),
            deny_output: self.deny_output.clone(),
            ..Self::default()
        }
    }

    /// Every path in the entry, apart from `module`.
    pub fn paths_mut(&mut self) -> impl Iterator<Item = &mut PathBuf> {
        let files = [&mut self.ca, &mut self.client_cert, &mut self.client_key].into_iter().flatten();
        self.dirs.iter_mut().map(|dir| &mut dir.host).chain(files)
    }
}
