//! What `loom.toml` holds. `docs/manifest.md` is the reference.

use std::{collections::BTreeMap, path::PathBuf};

use loom_journal::payload::Retry;
use serde::{Deserialize, Serialize};

use crate::{Limits, Size, Span};

/// A project's flows and tools, and what each may do.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Manifest {
    /// By name.
    pub flows: BTreeMap<String, FlowSpec>,
    /// By name.
    pub tools: BTreeMap<String, ToolSpec>,
    /// For all of them.
    pub limits: Limits,
}

/// `[flows.NAME]`
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct FlowSpec {
    /// The path of its component.
    pub module: String,
    /// Its id inside the component, if not `NAME`.
    pub export: Option<String>,
    /// The tools that it may call.
    #[serde(default)]
    pub tools: Vec<String>,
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
    /// Whether running it twice under one idempotency key is as good as once.
    pub idempotent: bool,
    /// The longest that an attempt may take.
    pub timeout: Option<Span>,
    /// Its memory limit.
    pub memory: Option<Size>,
    /// For steps that bring no policy of their own.
    pub retry: RetrySpec,
    /// The folders that it sees.
    pub dirs: Vec<Dir>,
}

impl ToolSpec {
    /// Whether the world can see it run.
    pub fn has_effects(&self) -> bool {
        self.url.is_some() || self.dirs.iter().any(|dir| dir.writable)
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
