//! A request to start an execution, and the checks on it that need only the catalog.

use std::sync::Arc;

use loom_journal::{Attributes, ExecutionId, Json, Millis, escape_id, syntax::id::RESERVED_CHARS};
use loom_manifest::{Limits, Priority, ScheduleSpec};
use loom_store::NewMail;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::By;
use crate::{
    catalog::{Catalog, Flow, subject_of},
    error::{Error, Result},
    notify::SpanId,
};

/// The owner of a scheduled execution is this prefix, followed by the schedule's name.
const SCHEDULE_OWNER_PREFIX: &str = "schedule:";

/// How a log names the schedule `name` as the giver of a command.
pub fn schedule_as_actor(name: &str) -> By {
    Some(loom_journal::Actor::named(format!("{SCHEDULE_OWNER_PREFIX}{name}")))
}

/// A request to start an execution.
#[derive(Clone, Debug)]
pub struct StartRequest {
    /// The flow's name.
    pub flow: String,
    /// The flow's input.
    pub input: Json,
    /// The id of the execution to start or join. If there is none, the engine generates one.
    pub id: Option<String>,
    /// The tenant that the execution runs for.
    pub tenant: Option<String>,
    /// The person whose data the execution holds. The flow's entry may take this from the input instead.
    pub subject: Option<String>,
    /// Who starts the execution.
    pub owner: By,
    /// The parent of the execution's tracing span.
    pub span: Option<SpanId>,
    /// The execution is not admitted before this time.
    pub not_before: Option<Millis>,
    /// This replaces the `priority` of the flow's entry.
    pub priority: Option<Priority>,
    /// What to do if an execution with this id has ended.
    pub if_ended: IfEnded,
    /// A JSON object of attributes, in addition to those that the flow's entry takes from the input.
    pub attributes: Option<Json>,
    /// What has asked for the start.
    pub cause: StartCause,
    /// A message or a request that is stored together with the execution. The engine addresses and seals it.
    pub first_mail: Option<NewMail>,
}

/// What asks for a start. Entities and events have ids that nobody else may take.
#[derive(Clone, Debug, PartialEq)]
pub enum StartCause {
    /// A caller or a schedule.
    Caller,
    /// A request to the entity with this key.
    Entity(Arc<str>),
    /// A published event.
    Event,
}

/// The id of the entity `key` of `flow`. Different keys give different ids.
pub(super) fn entity_id(flow: &str, key: &str) -> String {
    format!("{flow}:{}", escape_part(key, &['%']))
}

/// The id with which an event starts `flow`. Different events give different ids.
pub(super) fn event_run_id(flow: &str, event_type: &str, event_id: &str) -> String {
    event_run_prefix(flow, event_type) + &escape_part(event_id, &['%'])
}

fn event_run_prefix(flow: &str, event_type: &str) -> String {
    format!("{flow}:{}:", escape_part(event_type, &['%', ':']))
}

fn escape_part(text: &str, also_reserved: &[char]) -> String {
    escape_id(text, &[&RESERVED_CHARS[..], also_reserved].concat()).into()
}

/// What a start does if an execution with its id has ended.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum IfEnded {
    /// The start joins that execution, and gets its result.
    #[default]
    Join,
    /// The flow runs again under the same id. The earlier run keeps its log.
    Anew,
}

/// What the checks on a request have found out.
pub(crate) struct CheckedStart<'a> {
    pub(crate) flow: &'a Flow,
    pub(crate) subject: Option<String>,
    pub(crate) attributes: Attributes,
}

impl StartRequest {
    /// A request with no tenant, subject, owner, parent span or delay.
    pub fn new(flow: &str, input: Json, id: Option<&str>) -> Self {
        Self {
            flow: flow.into(),
            input,
            id: id.map(Into::into),
            tenant: None,
            subject: None,
            owner: None,
            span: None,
            not_before: None,
            priority: None,
            if_ended: IfEnded::Join,
            attributes: None,
            cause: StartCause::Caller,
            first_mail: None,
        }
    }

    /// The request that the schedule `name` makes for its occurrence at `time`.
    pub fn scheduled(name: &str, spec: &ScheduleSpec, time: Millis) -> Self {
        let request = Self::new(&spec.flow, spec.input_at(time), Some(&ScheduleSpec::id_at(name, time)));
        let owner = schedule_as_actor(name);
        Self { tenant: spec.tenant.clone(), owner, ..request }
    }

    /// Checks that the request may create an execution under `catalog`.
    pub(crate) fn check<'a>(&self, catalog: &'a Catalog) -> Result<CheckedStart<'a>> {
        if let Some(id) = self.id.as_ref().filter(|_| self.cause == StartCause::Caller) {
            check_new_id(catalog, id, &self.owner)?;
        }
        let flow = catalog.flow(&self.flow)?;
        if flow.is_entity() && !matches!(self.cause, StartCause::Entity(_)) {
            return Err(Error::Invalid(format!(
                "`{0}` is an entity, so its first request starts it; use `loom call {0}/KEY NAME`",
                self.flow
            )));
        }
        catalog.check_tenant(self.tenant.as_deref())?;
        let limits = catalog.limits_of_flow(&self.flow);
        if let Some(id) = &self.id {
            // The project's limit may be tighter than the catalog's, which `check_new_id` has applied.
            check_id_syntax(&limits, id)?;
        }
        limits.check_value("the input", &self.input).map_err(Error::Invalid)?;
        flow.check_input(&self.flow, &self.input).map_err(Error::Invalid)?;
        if let Some(queue) =
            catalog.project_of_flow(&self.flow).and_then(|project| catalog.flow_queue(project, &self.flow))
        {
            queue.check_keys(&self.input).map_err(Error::Invalid)?;
        }
        let subject = subject_of(&limits, flow, &self.input, self.subject.as_deref());
        let mut attributes = flow.attributes_of(&self.input).map_err(Error::Invalid)?;
        if let Some(given) = &self.attributes {
            attributes = attributes.with(given).map_err(Error::Invalid)?;
        }
        Ok(CheckedStart { flow, subject: subject.map_err(Error::Invalid)?, attributes })
    }

    /// If the request has an id that a schedule would give a run, and comes from somebody else, returns the name
    /// that this schedule would have in the store.
    pub(crate) fn rival_schedule(&self) -> Option<ExecutionId> {
        let (name, time) = self.id.as_ref()?.rsplit_once('@')?;
        let is_occurrence = time.starts_with(|c: char| c.is_ascii_digit()) && time.ends_with('Z');
        let is_rival =
            is_occurrence && self.cause == StartCause::Caller && self.owner != schedule_as_actor(name);
        is_rival.then(|| ExecutionId::for_tenant(self.tenant.as_deref(), name))
    }

    /// The full id of the execution that the request would join, if the request has an id.
    ///
    /// A request may join an execution that it could no longer create. So this checks only that the id and
    /// the tenant are well formed.
    pub(crate) fn id_to_join(&self, limits: &Limits) -> Result<Option<ExecutionId>> {
        let Some(id) = &self.id else { return Ok(None) };
        check_id_syntax(limits, id)?;
        if let Some(tenant) = &self.tenant {
            limits.check_id("the tenant", tenant).map_err(Error::Invalid)?;
        }
        Ok(Some(ExecutionId::for_tenant(self.tenant.as_deref(), id)))
    }
}

/// Checks that `owner` may give a new execution the id `id`.
pub fn check_new_id(catalog: &Catalog, id: &str, owner: &By) -> Result<()> {
    check_id_syntax(&catalog.limits, id)?;
    let owning_schedule = owner.as_ref().and_then(|owner| owner.name.strip_prefix(SCHEDULE_OWNER_PREFIX));
    if let Some((name, _)) = id.rsplit_once('@')
        && catalog.schedules.contains_key(name)
        && owning_schedule != Some(name)
    {
        return Err(Error::Invalid(format!(
            "ids that begin with `{name}@` are reserved for [schedules.{name}]"
        )));
    }
    if let Some((name, _)) = id.split_once(':')
        && let Some(flow) = catalog.flows.get(name)
    {
        if flow.is_entity() {
            return Err(Error::Invalid(format!(
                "ids that begin with `{name}:` are reserved for that entity"
            )));
        }
        for event_type in flow.spec().iter().flat_map(|spec| &spec.on) {
            let prefix = event_run_prefix(name, event_type);
            if id.starts_with(&prefix) {
                return Err(Error::Invalid(format!(
                    "ids that begin with `{prefix}` are reserved for events"
                )));
            }
        }
    }
    if id == "." || id == ".." {
        return Err(Error::Invalid("the id may not be `.` or `..`, which no URL can hold".into()));
    }
    Ok(())
}

/// Checks the length and the characters of an id.
fn check_id_syntax(limits: &Limits, id: &str) -> Result<()> {
    limits.check_id("the id", id).map_err(Error::Invalid)
}
