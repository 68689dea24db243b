//! A request to start an execution, and the checks on it that need only the catalog.

use loom_journal::{Json, Millis};
use loom_manifest::ScheduleSpec;

use crate::{
    catalog::{Catalog, Flow, subject_of},
    error::{Error, Result},
    execution::By,
    notify::SpanId,
};

/// What to start.
#[derive(Clone, Debug)]
pub struct StartRequest {
    /// The flow's name.
    pub flow: String,
    /// Its input.
    pub input: Json,
    /// The id to start or join. With none, one is made up.
    pub id: Option<String>,
    /// Whom it runs for.
    pub tenant: Option<String>,
    /// Whose data it holds, unless its entry finds that in the input.
    pub subject: Option<String>,
    /// Who starts it.
    pub owner: By,
    /// The span that its own belongs to.
    pub span: Option<SpanId>,
}

impl StartRequest {
    /// For no tenant.
    pub fn new(flow: &str, input: Json, id: Option<&str>) -> Self {
        Self {
            flow: flow.into(),
            input,
            id: id.map(Into::into),
            tenant: None,
            subject: None,
            owner: None,
            span: None,
        }
    }

    /// The start of the occurrence at `time` of the schedule `name`.
    pub fn scheduled(name: &str, spec: &ScheduleSpec, time: Millis) -> Self {
        let request = Self::new(&spec.flow, spec.input_at(time), Some(&ScheduleSpec::id_at(name, time)));
        Self { tenant: spec.tenant.clone(), owner: Some(format!("schedule:{name}").into()), ..request }
    }
}

/// Checks an id that `owner` has chosen.
pub fn check_new_id(catalog: &Catalog, id: &str, owner: &By) -> Result<()> {
    catalog.limits.check_id("the id", id).map_err(Error::Invalid)?;
    let is_another = |name: &&str| owner.as_deref().and_then(|it| it.strip_prefix("schedule:")) != Some(name);
    match id
        .rsplit_once('@')
        .map(|it| it.0)
        .filter(|name| catalog.schedules.contains_key(*name))
        .filter(is_another)
    {
        Some(name) => {
            Err(Error::Invalid(format!("ids that begin with `{name}@` are those of [schedules.{name}]")))
        }
        None if [".", ".."].contains(&id) => {
            Err(Error::Invalid("the id may not be `.` or `..`, which no URL can hold".into()))
        }
        None => Ok(()),
    }
}

/// Checks a start against `catalog`, and finds its flow and its subject.
pub(crate) fn admit<'a>(catalog: &'a Catalog, request: &StartRequest) -> Result<(&'a Flow, Option<String>)> {
    request.id.iter().try_for_each(|id| check_new_id(catalog, id, &request.owner))?;
    let flow = catalog.flow(&request.flow)?;
    catalog.check_tenant(request.tenant.as_deref())?;
    let limits = catalog.limits_of_flow(&request.flow);
    request.id.iter().try_for_each(|id| limits.check_id("the id", id)).map_err(Error::Invalid)?;
    limits.check_value("the input", &request.input).map_err(Error::Invalid)?;
    flow.check_input(&request.flow, &request.input).map_err(Error::Invalid)?;
    let subject = subject_of(&limits, flow, &request.input, request.subject.as_deref());
    Ok((flow, subject.map_err(Error::Invalid)?))
}
