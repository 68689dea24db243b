//! A tool's table, exactly as it is written in `loom.toml`.

use std::{collections::BTreeMap, num::NonZeroU32, path::PathBuf};

use serde::{Deserialize, Serialize};

use super::{Connections, Dir, OnExhausted, RetrySpec, SecretSpec};
use crate::{ModelSpec, Rate, Size, Span};

/// `[tools.NAME]`, with the keys of every kind of tool side by side.
///
/// Only parsing works with this form. Everything else uses the [`ToolSpec`](super::ToolSpec) that is made from it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct ToolEntry {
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
    pub connections: Connections,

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

impl ToolEntry {
    /// Every path in the entry, apart from `module`.
    pub fn paths_mut(&mut self) -> impl Iterator<Item = &mut PathBuf> {
        let files = [&mut self.ca, &mut self.client_cert, &mut self.client_key].into_iter().flatten();
        self.dirs.iter_mut().map(|dir| &mut dir.host).chain(files)
    }
}
