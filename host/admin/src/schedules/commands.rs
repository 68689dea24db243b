//! Making, finding, pausing, deleting and running schedules.

use futures_util::future::try_join_all;
use loom_engine::{
    Engine, Error, Result,
    commands::{self, Placement, StartRequest},
    storage::seal_text,
};
use loom_journal::{ExecutionId, Json, Key, Millis};
use loom_manifest::ScheduleSpec;
use loom_store::{ScheduleFilter, ScheduleRow};

use super::stored::{Body, Cursor, Origin, Schedule};

/// One deployment may make many schedules fail for the same reason, so only this many are described.
const MOST_DESCRIBED: usize = 5;

/// The most occurrences that one backfill starts.
const MAX_BACKFILL: usize = 1000;

/// A run-time schedule to store.
pub struct NewSchedule {
    /// The schedule's name. Each tenant has its own names.
    pub name: String,
    /// The schedule's settings, apart from its input.
    pub spec: ScheduleSpec,
    /// The input of its runs.
    pub input: Option<Json>,
    /// The subject of its runs, unless the flow takes one from its input.
    pub subject: Option<String>,
    /// If this is `None`, a schedule that exists stays as paused as it is.
    pub is_paused: Option<bool>,
}

fn row_name(tenant: Option<&str>, name: &str) -> String {
    tenant.map_or_else(|| name.into(), |tenant| format!("{tenant}~~{name}"))
}

fn declared_elsewhere(name: &str) -> Error {
    Error::Conflict(format!(
        "a manifest declares [schedules.{name}], so only a deployment can change or remove it"
    ))
}

/// Creates a run-time schedule, or replaces the one that has its name. `may_replace` is given the flow of that one.
pub async fn set_schedule(
    engine: &Engine,
    new: NewSchedule,
    may_replace: impl Fn(&str) -> bool,
) -> Result<Schedule> {
    let NewSchedule { name, spec, input, subject, is_paused } = new;
    let release = commands::deployed(engine).await?;
    engine.limits().check_id("the schedule's name", &name).map_err(Error::Invalid)?;
    if engine.catalog().schedules.contains_key(&name) {
        return Err(declared_elsewhere(&name));
    }
    let now = engine.now();
    let times = spec.times().map_err(Error::Invalid)?;
    let first = times.after(now).ok_or_else(|| Error::Invalid(format!("{:?} never comes", spec.cron)))?;
    let cursor = Cursor::default();
    let origin = Origin::Manifest(0);
    let draft = Schedule { name, spec, input, subject, cursor, had_damaged_cursor: false, origin };
    let subject = release.subject_of_start(&draft.start_request(first))?;

    let Schedule { name, spec, input, .. } = draft;
    let tenant = spec.tenant.as_deref();
    let key = subject.as_ref().map(|_| Key::generate());
    let body = Json::of(&Body { spec: spec.clone(), input, subject: subject.clone() });
    let body = seal_text(key.as_ref(), body.text().into());
    let row_name = row_name(tenant, &name);
    loop {
        let wrapped_key = match subject.as_ref().zip(key.as_ref()) {
            Some((subject, key)) => Some(engine.keys().seal(tenant, subject, key).await?),
            None => None,
        };
        let old_row = engine.store().schedule(&row_name).await?;
        if old_row.as_ref().is_some_and(|row| !may_replace(&row.flow)) {
            return Err(Error::Conflict(format!("the name `{name}` is taken; choose another")));
        }
        let mut cursor = Cursor { at: now, ..Cursor::default() };
        // A schedule that cannot be read is replaced like a new one.
        if let Some(row) = old_row.clone()
            && let Ok(old) = Schedule::open(engine, row).await
        {
            let keeps_times =
                old.spec.cron == spec.cron && old.spec.time_zone == spec.time_zone && !old.is_paused();
            cursor =
                Cursor { at: if keeps_times { old.cursor.at } else { now }, is_refused: false, ..old.cursor };
        }
        cursor.is_paused = is_paused.unwrap_or(cursor.is_paused);
        let row = ScheduleRow {
            name: row_name.clone(),
            revision: engine.clock().entropy().to_string(),
            flow: spec.flow.clone(),
            due_at: times.after(cursor.at).filter(|_| !cursor.is_paused),
            wrapped_key,
            cursor: Json::of(&cursor).text().into(),
            body: body.clone(),
            is_refused: false,
        };
        let old_revision = old_row.as_ref().map(|row| &*row.revision);
        if engine.store().swap_schedule(old_revision, row.clone().into()).await? {
            engine.announce_work();
            return Schedule::open(engine, row).await;
        }
    }
}

/// Finds a schedule of either kind. With no `tenant`, this also finds a manifest's schedule that has one.
pub async fn find_schedule(engine: &Engine, tenant: Option<&str>, name: &str) -> Result<Option<Schedule>> {
    engine.refresh_catalog().await?;
    engine.limits().check_id("the schedule's name", name).map_err(Error::Invalid)?;
    if let Some(row) = engine.store().schedule(&row_name(tenant, name)).await? {
        return Ok(Some(Schedule::open(engine, row).await?));
    }
    let declared = Schedule::read_declared(engine, name).await?;
    Ok(declared.filter(|schedule| tenant.is_none() || schedule.spec.tenant.as_deref() == tenant))
}

/// Returns a page of the schedules of both kinds that match `filter`, and the `after` of the next page.
///
/// The filter's `prefix` is that of the names, without the `tenant`.
pub async fn list_schedules(
    engine: &Engine,
    tenant: Option<&str>,
    mut filter: ScheduleFilter,
) -> Result<(Vec<Schedule>, Option<String>)> {
    filter.prefix = row_name(tenant, &filter.prefix);
    let mut found = Vec::new();
    for row in engine.store().list_schedules(&filter).await? {
        found.push((row.name.clone(), Schedule::open(engine, row).await?));
    }
    for (name, declared) in &engine.refresh_catalog().await?.schedules {
        let full_name = row_name(declared.spec.tenant.as_deref(), name);
        let matches = filter.subject.is_none()
            && full_name.starts_with(&filter.prefix)
            && full_name > filter.after
            && (filter.flows.is_empty() || filter.flows.contains(&declared.spec.flow));
        if matches && let Some(schedule) = Schedule::read_declared(engine, name).await? {
            found.push((full_name, schedule));
        }
    }
    found.sort_by(|(a, _), (b, _)| a.cmp(b));
    found.truncate(filter.limit);
    let next = found.last().filter(|_| found.len() == filter.limit).map(|(name, _)| name.clone());
    Ok((found.into_iter().map(|(_, schedule)| schedule).collect(), next))
}

/// Says why some of the refused run-time schedules cannot start their runs.
pub async fn describe_refused_schedules(engine: &Engine) -> Result<Vec<String>> {
    let filter = ScheduleFilter { is_refused: true, limit: MOST_DESCRIBED, ..ScheduleFilter::default() };
    let mut descriptions = Vec::new();
    for row in engine.store().list_schedules(&filter).await? {
        let name = row.name.clone();
        let request = Schedule::open(engine, row).await?.start_request(engine.now());
        if let Err(why) = commands::deployed(engine).await?.check_start(&request) {
            descriptions.push(format!(
                "the schedule `{name}` cannot start its run: {why}; fix the deployment, or set the schedule again"
            ));
        }
    }
    Ok(descriptions)
}

/// Deletes a run-time schedule. Its runs go on.
pub async fn delete_schedule(engine: &Engine, schedule: &Schedule) -> Result<()> {
    match &schedule.origin {
        Origin::Manifest(_) => Err(declared_elsewhere(&schedule.name)),
        Origin::Row(row) => Ok(engine.store().delete_schedule(&row.name).await?),
    }
}

/// Pauses or resumes a schedule. The occurrences of a pause never run. Returns false if somebody has changed the
/// schedule since it was read.
pub async fn pause_schedule(engine: &Engine, schedule: &mut Schedule, is_paused: bool) -> Result<bool> {
    if schedule.is_paused() == is_paused {
        return Ok(true);
    }
    schedule.cursor.is_paused = is_paused;
    schedule.cursor.at = schedule.cursor.at.max(engine.now());
    let is_saved = schedule.save(engine, schedule.next_at()).await?;
    engine.announce_work();
    Ok(is_saved)
}

/// Starts a run now, whatever the schedule's `overlap` and pause. A repeat with the same `id` starts nothing.
pub async fn run_schedule(
    engine: &Engine,
    schedule: &Schedule,
    id: &str,
    placement: Placement,
) -> Result<ExecutionId> {
    let request = schedule.start_request(engine.now());
    start_once(engine, StartRequest { id: Some(format!("{}@run-{id}", schedule.name)), ..request }, placement)
        .await
}

/// Starts the occurrences from `from` to `to`, apart from those that have run. Returns the ids of all of them.
pub async fn backfill_schedule(
    engine: &Engine,
    schedule: &Schedule,
    (from, to): (Millis, Millis),
    placement: Placement,
) -> Result<Vec<ExecutionId>> {
    if from > to || to > engine.now() {
        return Err(Error::Invalid("a backfill needs `from` before `to`, and both in the past".into()));
    }
    let times = schedule.spec.times().map_err(Error::Invalid)?;
    let occurrences = std::iter::successors(times.after(from.saturating_sub(1)), |time| times.after(*time));
    let occurrences = Vec::from_iter(occurrences.take_while(|time| *time <= to).take(MAX_BACKFILL + 1));
    if occurrences.len() > MAX_BACKFILL {
        return Err(Error::Invalid(format!(
            "that range has more than {MAX_BACKFILL} occurrences; backfill it in parts"
        )));
    }
    try_join_all(
        occurrences.into_iter().map(|time| start_once(engine, schedule.start_request(time), placement)),
    )
    .await
}

/// An execution that has the request's id counts as its run, even if the schedule's input has changed since.
async fn start_once(engine: &Engine, request: StartRequest, placement: Placement) -> Result<ExecutionId> {
    let id = ExecutionId::for_tenant(request.tenant.as_deref(), request.id.as_deref().unwrap_or_default());
    if engine.store().find(&id).await?.is_some_and(|row| *row.flow == request.flow) {
        return Ok(id);
    }
    commands::start(engine, &request, None, placement).await
}
