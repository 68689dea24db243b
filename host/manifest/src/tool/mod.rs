//! Tools. A [`ToolEntry`] is what a user writes, and a [`ToolSpec`] is that entry once it has been checked.
//!
//! A `ToolSpec` holds only settings that fit its [`ToolKind`]. Nothing here runs a tool or opens its component.

mod access;
mod entry;
mod keys;
mod kind;
mod links;
mod policy;
mod sql;

pub use access::{Access, Dir, SecretSpec};
pub use entry::{ToolEntry, tool_header};
pub use kind::{Endpoint, KindTraits, MEMORY, MENU, SQL, ToolKind, WorkerSpec, built_in_tools};
pub use links::check_recipient;
pub use policy::{AttemptPolicy, OnExhausted, RetrySpec, check_retry};
use serde::{Deserialize, Serialize};
use serde_json::Value;
pub(crate) use sql::grants_sql;
pub use sql::{ConnectionSpec, Connections, add_granted_statements, removed_statements};

use crate::Size;

/// A tool whose kind is known, and whose settings fit that kind. Deployments store this form.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ToolSpec {
    /// What runs when the tool is called.
    pub kind: ToolKind,
    /// The tool's name inside its component or on its MCP server. By default it is the name of the entry.
    pub export: String,
    /// What an agent is told about the tool, in place of what its component says.
    pub description: Option<String>,
    /// The memory limit of the tool's instance.
    pub memory: Option<Size>,
    /// When the tool's attempts may run, and what happens after one fails.
    pub policy: AttemptPolicy,
    /// What the tool may touch.
    pub access: Access,
    /// True if the tool may be given approval links for the gates of the execution that calls it.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub links: bool,
    /// The checks on the tool's input.
    pub input: ValueChecks,
    /// The checks on the tool's output. The deny patterns also cover its failures and events.
    pub output: ValueChecks,
}

/// What an entry requires of a tool's input or output.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ValueChecks {
    /// This schema replaces the schema that the component describes.
    pub schema: Option<Value>,
    /// Regular expressions that the value must not match.
    pub deny: Vec<String>,
}

impl ToolSpec {
    /// Checks the entry of the tool `name`. The entry must come from an [expanded](crate::Manifest::expand) manifest.
    pub fn new(name: &str, entry: ToolEntry) -> Result<Self, String> {
        check_retry(&entry.retry.into())?;
        let kind = ToolKind::of(name, &entry)?;
        kind.check_keys(&entry)?;
        keys::check_links_key(&entry)?;
        Ok(Self::of_kind(kind, name, entry))
    }

    /// Converts an entry that an earlier release has checked and stored. Today's rules for keys do not apply to it.
    pub fn from_stored(name: &str, entry: ToolEntry) -> Result<Self, String> {
        Ok(Self::of_kind(ToolKind::of(name, &entry)?, name, entry))
    }

    fn of_kind(kind: ToolKind, name: &str, entry: ToolEntry) -> Self {
        Self {
            kind,
            export: entry.export.unwrap_or_else(|| name.into()),
            description: entry.description,
            memory: entry.memory,
            policy: AttemptPolicy {
                idempotent: entry.idempotent == Some(true),
                idempotent_for: entry.idempotent_for,
                timeout: entry.timeout,
                retry: entry.retry,
                on_exhausted: entry.on_exhausted,
                interruptible: entry.interruptible,
                rate: entry.rate,
                concurrency: entry.concurrency,
                breaker: entry.breaker,
                unmetered: entry.unmetered,
            },
            access: Access {
                dirs: entry.dirs,
                egress: entry.egress,
                private_networks: entry.private_networks,
                secrets: entry.secrets,
                plain_secrets: entry.plain_secrets,
                proxy: entry.proxy,
                ca: entry.ca,
                client_cert: entry.client_cert,
                client_key: entry.client_key,
                max_body: entry.max_body,
                max_requests: entry.max_requests,
            },
            links: entry.links,
            input: ValueChecks { schema: entry.input_schema, deny: entry.deny_input },
            output: ValueChecks { schema: entry.output_schema, deny: entry.deny_output },
        }
    }

    /// The spec of a tool that has no entry, because its file was run without a manifest. It grants nothing.
    pub fn without_entry(export: &str) -> Self {
        Self {
            kind: ToolKind::Component(String::new()),
            export: export.into(),
            description: None,
            memory: None,
            policy: AttemptPolicy::default(),
            access: Access::default(),
            links: false,
            input: ValueChecks::default(),
            output: ValueChecks::default(),
        }
    }

    /// The spec of a tool that has the same policies, and that the workers of `queue` run.
    pub fn for_workers(&self, queue: &str) -> Self {
        let heartbeat = self.kind.worker().map_or(kind::DEFAULT_HEARTBEAT, |worker| worker.heartbeat);
        let kind = ToolKind::Worker(WorkerSpec { queue: queue.into(), heartbeat });
        let mut spec = Self { kind, access: Access::default(), ..self.clone() };
        // The new kind does not say that the tool is safe to repeat.
        spec.policy.idempotent |= self.kind.traits().is_idempotent || !self.has_effects();
        spec
    }

    /// True if the outside world can see the tool run.
    pub fn has_effects(&self) -> bool {
        self.kind.traits().has_effects || !self.access.egress.is_empty() || self.access.has_writable_dir()
    }

    /// True if an attempt with an unknown result may be followed by another attempt.
    pub fn is_safe_to_repeat(&self) -> bool {
        self.policy.idempotent
            || self.policy.idempotent_for.is_some()
            || self.kind.traits().is_idempotent
            || !self.has_effects()
    }

    /// True if the tool runs even when a budget is spent.
    pub fn is_unmetered(&self) -> bool {
        self.policy.unmetered || self.kind.traits().is_unmetered
    }

    /// If the tool `name` was declared by another entry, as an MCP server's tools are, returns that entry's name.
    /// A grant of that entry covers the tool.
    pub fn declared_by<'a>(&self, name: &'a str) -> Option<&'a str> {
        match self.kind {
            ToolKind::McpCall(_) => declaring_entry(name, &self.export),
            _ => None,
        }
    }
}

/// If `name` is `SERVER.EXPORT`, returns `SERVER`.
pub(crate) fn declaring_entry<'a>(name: &'a str, export: &str) -> Option<&'a str> {
    name.strip_suffix(export)?.strip_suffix('.')
}
