//! Starting flows on a schedule.
//!
//! An *occurrence* is one time at which a schedule is due, and a *run* is the execution that it starts. A run's id
//! is made from the occurrence's time. So any number of nodes may start the run, any number of times, and it still
//! runs once. Each schedule also has a cursor, but only so that the nodes can stop trying old occurrences.

use loom_engine::{
    Engine, Error, Result,
    catalog::Schedule,
    commands::{self, Placement, StartRequest},
};
use loom_journal::{ExecutionId, Json, Millis};
use loom_manifest::{CatchUp, Overlap, ScheduleSpec};
use loom_store::{Row, VersionedValue};
use serde::{Deserialize, Serialize};

/// An occurrence counts as missed if a node first sees it more than this long after its time.
const MISSED_AFTER: Millis = 60_000;
/// How soon a schedule is checked again, after an error or while it waits for its previous run.
const RECHECK_AFTER: Millis = 250;

/// Runs every execution and every schedule as it becomes due, for as long as the future is polled.
pub async fn serve(engine: &Engine) -> ! {
    let up_since = engine.now();
    engine.serve(|| advance_schedules(engine, up_since)).await
}

/// Starts the runs that are due. Returns the time at which to call this again.
async fn advance_schedules(engine: &Engine, up_since: Millis) -> Option<Millis> {
    let mut next_calls = Vec::new();
    for (name, schedule) in &engine.catalog().schedules {
        match advance_schedule(engine, name, schedule, up_since).await {
            Ok(next_call) => next_calls.extend(next_call),
            Err(error) => {
                engine.storage().warn_of(&error, &format!("[schedules.{name}] will be tried again"));
                next_calls.push(engine.now() + RECHECK_AFTER);
            }
        }
    }
    next_calls.into_iter().min()
}

/// Handles at most one occurrence of a schedule, so that a long catch-up delays nothing else.
/// Returns the time at which to call this again, or `None` if the schedule has no further occurrence.
async fn advance_schedule(
    engine: &Engine,
    name: &str,
    schedule: &Schedule,
    up_since: Millis,
) -> Result<Option<Millis>> {
    let spec = &schedule.spec;
    let now = engine.now();
    let times = spec.times().map_err(Error::Invalid)?;
    let stored = StoredCursor::read(engine, name).await?;
    let Some(mut cursor) = stored.parse() else {
        // It is not known which past occurrences have run, so none of them is started.
        stored.replace(engine, Cursor { at: now, ..Cursor::default() }).await?;
        tracing::error!("the cursor of [schedules.{name}] was damaged, so the schedule goes on from now");
        return Ok(Some(now));
    };

    let Some(next) = times.after(cursor.at.max(schedule.since)) else { return Ok(None) };
    if next > now {
        return Ok(Some(next));
    }
    let at = match spec.catch_up {
        CatchUp::All => next,
        CatchUp::Latest | CatchUp::None => times.at_or_before(now).unwrap_or(next).max(next),
    };

    let previous = PreviousRun::read(engine, &cursor).await?;
    match decide(spec, at, previous.as_ref(), now, up_since) {
        Decision::WaitFor(running) => {
            if spec.overlap == Overlap::Cancel && !cursor.is_cancelled {
                cancel_run(engine, name, running).await;
                stored.replace(engine, Cursor { is_cancelled: true, ..cursor }).await?;
            }
            return Ok(Some(now + RECHECK_AFTER));
        }
        Decision::Skip(why) => tracing::info!("{} is skipped: {why}", ScheduleSpec::id_at(name, at)),
        Decision::Start => {
            if let Some(run) = start_run(engine, name, spec, at).await? {
                cursor.last = Some(run);
            }
        }
    }
    stored.replace(engine, Cursor { at, is_cancelled: false, ..cursor }).await?;
    Ok(Some(now))
}

/// What to do about an occurrence that is due.
enum Decision<'a> {
    /// Start the occurrence's run.
    Start,
    /// Do not run the occurrence, for this reason.
    Skip(&'static str),
    /// Wait for this execution of the previous run to end, and then decide again.
    WaitFor(&'a ExecutionId),
}

/// Applies `overlap` and `catch-up` to the occurrence at the time `at`. This server has been up since `up_since`.
fn decide<'a>(
    spec: &ScheduleSpec,
    at: Millis,
    previous: Option<&'a PreviousRun>,
    now: Millis,
    up_since: Millis,
) -> Decision<'a> {
    let overlaps = previous.is_some_and(|run| run.was_running_at(at));
    // While no server was up, the previous run had no chance to end. `catch-up = "all"` excuses such an overlap.
    let is_overlap_excused = spec.catch_up == CatchUp::All && at < up_since;
    let is_skipped_for_overlap = spec.overlap == Overlap::Skip && overlaps && !is_overlap_excused;
    // An occurrence that is late because it has been queued does not count as missed.
    let was_queued = spec.overlap == Overlap::Queue && overlaps;
    let is_missed = spec.catch_up == CatchUp::None && now - at > MISSED_AFTER && !was_queued;
    if is_skipped_for_overlap || is_missed {
        return Decision::Skip(if overlaps { "the previous run had not ended" } else { "it was missed" });
    }
    match previous {
        Some(run) if run.is_running() && spec.overlap != Overlap::Allow => Decision::WaitFor(&run.head.id),
        _ => Decision::Start,
    }
}

/// Starts the run of the occurrence at the time `at`. If the engine refuses, logs why and returns `None`.
async fn start_run(
    engine: &Engine,
    name: &str,
    spec: &ScheduleSpec,
    at: Millis,
) -> Result<Option<ExecutionId>> {
    let request = StartRequest::scheduled(name, spec, at);
    match commands::start(engine, &request, None, Placement::Here).await {
        Ok(id) => Ok(Some(id)),
        Err(Error::Store(fault)) => Err(fault.into()),
        Err(refusal) => {
            tracing::error!("{} was not started: {refusal}", ScheduleSpec::id_at(name, at));
            Ok(None)
        }
    }
}

async fn cancel_run(engine: &Engine, name: &str, run: &ExecutionId) {
    let reason = format!("the schedule `{name}` is due again");
    let by = commands::schedule_as_actor(name);
    // The cancellation fails if the run has just ended, which serves the schedule as well.
    let _ = commands::cancel(engine, &run.0, reason, false, by).await;
}

/// The chain that a schedule started last.
struct PreviousRun {
    first: Row,
    head: Row,
}

impl PreviousRun {
    /// Returns `None` if the schedule has started no run, or if that run has been deleted.
    async fn read(engine: &Engine, cursor: &Cursor) -> Result<Option<Self>> {
        let Some(id) = &cursor.last else { return Ok(None) };
        let head = engine.store().find_head(id).await?;
        let first = engine.store().find(id).await?;
        Ok(first.zip(head).map(|(first, head)| Self { first, head }))
    }

    fn is_running(&self) -> bool {
        !self.head.listing.status.is_terminal()
    }

    /// A run that was started late, to catch up, may have begun after `time`. Such a run was not running then.
    fn was_running_at(&self, time: Millis) -> bool {
        self.first.started_at <= time && (self.is_running() || self.head.updated_at > time)
    }
}

/// How far a schedule has got. It is stored as JSON, so the names of its fields are part of the storage format.
#[derive(Default, Serialize, Deserialize)]
struct Cursor {
    /// The time of the latest occurrence that was started or skipped.
    at: Millis,
    /// The latest run that was started.
    last: Option<ExecutionId>,
    /// True if that run has been cancelled because the schedule is due again.
    is_cancelled: bool,
}

/// A schedule's cursor, as it was read from the store.
struct StoredCursor {
    key: String,
    keyed: VersionedValue,
}

impl StoredCursor {
    async fn read(engine: &Engine, schedule: &str) -> Result<Self> {
        let key = format!("#schedule/{schedule}");
        let keyed = engine.store().get_value(&key).await?;
        Ok(Self { key, keyed })
    }

    /// Returns `None` if the stored text is damaged.
    fn parse(&self) -> Option<Cursor> {
        match &self.keyed.value {
            Some(text) => serde_json::from_str(text).ok(),
            None => Some(Cursor::default()),
        }
    }

    /// Stores `cursor`, unless another node has stored a cursor since the read. That node's cursor is as good.
    async fn replace(self, engine: &Engine, cursor: Cursor) -> Result<()> {
        let keyed = VersionedValue {
            revision: self.keyed.revision + 1,
            value: Some(Json::of(&cursor).text().into()),
        };
        engine.store().swap_value(&self.key, keyed).await?;
        Ok(())
    }
}
