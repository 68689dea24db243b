//! Turning the limits of a flow or a tool into the rules of its queue, and an input into a ticket for that queue.

use std::{num::NonZeroU32, sync::Arc};

use loom_journal::{Digest, ExecutionId, Json, Key, State, payload::Start};
use loom_manifest::{Breaker, Debounce, FlowSpec, KeyPath, Keyed, Priority, Rate, tool_header};
use loom_store::{BreakerRule, ConcurrencyRule, DebounceRule, KeyHash, NewTicket, QueueRules, RateRule};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Catalog, Project, Tool, subject::value_at};
use crate::clock::after;

/// Whether a queue holds the starts of a flow or the steps of a tool.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum QueueKind {
    /// The queue holds starts.
    Flow,
    /// The queue holds steps.
    Tool,
}

impl QueueKind {
    /// The kind, as JSON has it.
    pub fn name(self) -> &'static str {
        match self {
            Self::Flow => "flow",
            Self::Tool => "tool",
        }
    }
}

/// The queue of one flow or tool, with the limits that a deployment sets for it.
pub struct QueueSpec<'a> {
    /// What waits in the queue.
    pub kind: QueueKind,
    /// The name of the flow or the tool.
    pub name: &'a str,
    catalog: &'a Catalog,
    project: &'a Project,
    concurrency: Option<&'a Keyed<NonZeroU32>>,
    rate: Option<&'a Keyed<Rate>>,
    debounce: Option<&'a Debounce>,
    breaker: Option<Breaker>,
}

/// How far an execution that began with `start` moves forward in queues, in milliseconds.
pub(crate) fn head_start(start: &Start) -> i64 {
    Priority::head_start(start.priority.unwrap_or(0))
}

/// Identifies a place under the `concurrency` limit of a queue, for one key.
pub(crate) fn place_id(queue: &str, key: KeyHash) -> Digest {
    Digest::of(&[queue.as_bytes(), &key.0.to_be_bytes()])
}

/// The string or number at `path` in `input`. The number 7 and the string "7" are the same key.
fn read_key(input: &Json, path: &KeyPath) -> Option<String> {
    let value = value_at(input, path.as_str())?;
    let is_number = value.get().starts_with(|first: char| first == '-' || first.is_ascii_digit());
    if is_number { Some(value.get().into()) } else { serde_json::from_str(value.get()).ok() }
}

impl Catalog {
    fn flow_queue_spec<'a>(
        &'a self,
        project: &'a Project,
        name: &'a str,
        spec: &'a FlowSpec,
    ) -> QueueSpec<'a> {
        QueueSpec {
            kind: QueueKind::Flow,
            name,
            catalog: self,
            project,
            concurrency: spec.concurrency.as_ref(),
            rate: spec.rate.as_ref(),
            debounce: spec.debounce.as_ref(),
            breaker: None,
        }
    }

    fn tool_queue_spec<'a>(&'a self, project: &'a Project, name: &'a str, tool: &'a Tool) -> QueueSpec<'a> {
        let policy = &tool.spec.policy;
        QueueSpec {
            kind: QueueKind::Tool,
            name,
            catalog: self,
            project,
            concurrency: policy.concurrency.as_ref(),
            rate: policy.rate.as_ref(),
            debounce: None,
            breaker: policy.breaker,
        }
    }

    /// The queue of the flow `name` in `project`, if that flow has limits.
    pub(crate) fn flow_queue<'a>(&'a self, project: &'a Project, name: &'a str) -> Option<QueueSpec<'a>> {
        let spec = project.flow(name)?.spec().filter(|spec| spec.has_queue())?;
        Some(self.flow_queue_spec(project, name, spec))
    }

    /// The queue that admits an execution of `flow` which begins with `start`, if that flow has limits. A child
    /// that borrows its parent's entry has none.
    pub(crate) fn start_queue<'a>(&'a self, flow: &'a str, start: &Start) -> Option<QueueSpec<'a>> {
        self.flow_queue(self.project(start).filter(|_| start.entry.as_deref() == Some(flow))?, flow)
    }

    /// The queue for the execution's steps at `tool`, whose name is `name`, if that tool has limits.
    pub(crate) fn step_queue<'a>(
        &'a self,
        state: &State,
        name: &'a str,
        tool: &'a Tool,
    ) -> Option<QueueSpec<'a>> {
        if !tool.spec.policy.has_queue() {
            return None;
        }
        Some(self.tool_queue_spec(self.project(&state.start)?, name, tool))
    }

    /// Finds the flow or the tool that the stored queue `queue` belongs to. It may have no limits any more.
    pub fn find_queue<'a>(&'a self, queue: &'a str) -> Option<QueueSpec<'a>> {
        let (kind, rest) = queue.split_once('\n')?;
        let (project_id, name) = rest.split_once('\n')?;
        let project = self.projects.iter().find(|project| project.has_id(project_id))?;
        if kind == QueueKind::Flow.name() {
            Some(self.flow_queue_spec(project, name, project.flow(name)?.spec()?))
        } else {
            Some(self.tool_queue_spec(project, name, project.tool(name)?))
        }
    }

    /// The rules of the stored queue `queue`.
    pub(crate) fn queue_rules(&self, queue: &Arc<str>) -> QueueRules {
        let rules = match self.find_queue(queue) {
            Some(spec) => spec.rules(),
            // A damaged deployment may have lost the limits, so the queue waits until that is mended.
            None => QueueRules {
                deployment: self.version,
                is_paused: self.may_lack_projects,
                ..QueueRules::default()
            },
        };
        QueueRules { queue: queue.clone(), ..rules }
    }
}

impl QueueSpec<'_> {
    /// The name of the project that the flow or the tool belongs to.
    pub fn project_name(&self) -> &str {
        &self.project.name
    }

    fn rules(&self) -> QueueRules {
        let Self { kind, name, catalog, project, .. } = *self;
        let pauses = &catalog.pauses;
        let queue: Arc<str> = format!("{}\n{}\n{name}", kind.name(), project.id).into();
        let paused_names = if kind == QueueKind::Flow { &pauses.flows } else { &pauses.tools };
        QueueRules {
            deployment: catalog.version,
            // Format 1 counted a tool's attempts under its name alone, and its projects carry that count on.
            counted_as: if kind == QueueKind::Tool && project.is_of_format_1 {
                name.into()
            } else {
                queue.clone()
            },
            queue,
            concurrency: self
                .concurrency
                .map(|rule| ConcurrencyRule { limit: rule.limit.get().into(), is_keyed: rule.key.is_some() }),
            rate: self.rate.map(|rule| RateRule {
                count: rule.limit.count.into(),
                period: after(0, rule.limit.per.0),
                is_keyed: rule.key.is_some(),
            }),
            breaker: self.breaker.map(|breaker| BreakerRule {
                failures: breaker.failures.get().into(),
                cooldown: after(0, breaker.cooldown.0),
            }),
            is_paused: pauses.all || paused_names.contains(name) || project.is_unconfirmed,
            paused_tenants: pauses.tenants.clone(),
        }
    }

    /// Each limit that has a key, by its name in the manifest.
    fn key_paths(&self) -> impl Iterator<Item = (&'static str, &KeyPath)> {
        let paths = [
            ("concurrency", self.concurrency.and_then(|rule| rule.key.as_ref())),
            ("rate", self.rate.and_then(|rule| rule.key.as_ref())),
            ("debounce", self.debounce.and_then(|rule| rule.key.as_ref())),
        ];
        paths.into_iter().filter_map(|(limit, path)| Some((limit, path?)))
    }

    /// True if a [ticket](Self::ticket) needs the store's secret.
    pub(crate) fn has_keys(&self) -> bool {
        self.key_paths().next().is_some()
    }

    /// Refuses an input that lacks a key. Otherwise a misspelt path would give all inputs the same key.
    pub(crate) fn check_keys(&self, input: &Json) -> Result<(), String> {
        let Some((limit, path)) = self.key_paths().find(|(_, path)| read_key(input, path).is_none()) else {
            return Ok(());
        };
        let entry = match self.kind {
            QueueKind::Flow => format!("[flows.{}]", self.name),
            QueueKind::Tool => tool_header(self.name),
        };
        Err(format!(
            "{entry} takes the key of its `{limit}` from `{}`, and the input has no string or number there",
            path.as_str()
        ))
    }

    /// The ticket with which the execution `id`, which began with `start`, queues `input`.
    ///
    /// `secret` may be `None` if the queue [has no keys](Self::has_keys). An input that was accepted before a key
    /// was deployed may lack that key. Such inputs share one key, and replace no other start.
    pub(crate) fn ticket(
        &self,
        id: &ExecutionId,
        start: &Start,
        input: &Json,
        secret: Option<&Key>,
    ) -> NewTicket {
        let rules = self.rules();
        // Tenants choose their keys, so one tenant's keys never equal another's.
        let scope = |limit: &str| [&*rules.queue, id.tenant().unwrap_or_default(), limit].join("\n");
        let hash = |limit: &str, path: &KeyPath| {
            let text = format!("{}\n{}", scope(limit), read_key(input, path)?);
            let hash = secret.expect("a queue with keys is given the secret").hash(text.as_bytes());
            Some(KeyHash(Digest::of(&[hash.as_bytes()]).0 as i64))
        };
        let shared = |limit: &str| KeyHash(Digest::of(&[scope(limit).as_bytes()]).0 as i64);
        let key =
            |limit: &str, path: Option<&KeyPath>| Some(hash(limit, path?).unwrap_or_else(|| shared(limit)));
        let debounce = self.debounce.and_then(|debounce| {
            let key = match &debounce.key {
                Some(path) => hash("debounce", path)?,
                None => shared("debounce"),
            };
            let max = debounce.max.map_or(u64::MAX, |max| max.0);
            Some(DebounceRule { key, period: after(0, debounce.period.0), max })
        });
        NewTicket {
            concurrency_key: self.concurrency.and_then(|rule| key("concurrency", rule.key.as_ref())),
            rate_key: self.rate.and_then(|rule| key("rate", rule.key.as_ref())),
            head_start: head_start(start),
            debounce,
            rules: Arc::new(rules),
        }
    }
}
