//! Deciding what to do about a schedule's occurrences, and starting their runs.

use loom_engine::{
    Engine, Error, Result,
    commands::{self, Placement},
};
use loom_journal::{ExecutionId, Millis};
use loom_manifest::{CatchUp, Overlap, ScheduleSpec};
use loom_store::Row;

use super::stored::{Cursor, Schedule};

/// An occurrence counts as missed if a node first sees it more than this long after its time.
const MISSED_AFTER: Millis = 60_000;

/// How soon a schedule is checked again, after an error or while it waits for its previous run.
pub(super) const RECHECK_AFTER: Millis = 250;
/// A schedule that has waited long for its previous run is checked less often, but at least this often.
const SLOWEST_RECHECK: Millis = 10_000;
/// A run that the deployment has long refused is tried less often, but at least this often.
const SLOWEST_RETRY: Millis = 600_000;

/// Handles at most one occurrence of a schedule, so that a long catch-up delays nothing else, and moves its cursor.
/// Returns the time at which to call this again, or `None` if the schedule has no further occurrence.
pub(super) async fn advance(
    engine: &Engine,
    schedule: &mut Schedule,
    up_since: Millis,
) -> Result<Option<Millis>> {
    let Schedule { name, spec, cursor, .. } = &*schedule;
    let now = engine.now();
    let times = spec.times().map_err(Error::Invalid)?;
    let Some(next) = times.after(cursor.at) else { return Ok(None) };
    if next > now {
        return Ok(Some(next));
    }
    let at = match spec.catch_up {
        CatchUp::All if !cursor.is_paused => next,
        _ => times.at_or_before(now).unwrap_or(next).max(next),
    };
    let previous = PreviousRun::read(engine, cursor).await?;
    match decide(spec, at, previous.as_ref(), now, up_since) {
        _ if cursor.is_paused => {}
        Decision::WaitFor(running) => {
            if spec.overlap == Overlap::Cancel && !cursor.is_cancelled {
                cancel_run(engine, name, running).await;
                schedule.cursor.is_cancelled = true;
            }
            return Ok(Some(now + ((now - next) / 100).clamp(RECHECK_AFTER, SLOWEST_RECHECK)));
        }
        Decision::Skip(why) => tracing::info!("{} is skipped: {why}", ScheduleSpec::id_at(name, at)),
        Decision::Start => match commands::start(engine, &schedule.start_request(at), None, Placement::Here)
            .await
        {
            Ok(run) => schedule.cursor.last = Some(run),
            Err(fault @ Error::Store(_)) => return Err(fault),
            // The occurrence stays due, so that `catch-up` applies to it once the deployment takes it.
            Err(refusal @ (Error::Invalid(_) | Error::NotFound(_))) => {
                if !std::mem::replace(&mut schedule.cursor.is_refused, true) {
                    tracing::error!("the schedule `{}` cannot start its run: {refusal}", schedule.name);
                }
                return Ok(Some(now + ((now - next) / 10).clamp(RECHECK_AFTER, SLOWEST_RETRY)));
            }
            Err(refusal) => tracing::error!("{} was not started: {refusal}", ScheduleSpec::id_at(name, at)),
        },
    }
    schedule.cursor.at = at;
    schedule.cursor.is_cancelled = false;
    schedule.cursor.is_refused = false;
    Ok(times.after(at))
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
