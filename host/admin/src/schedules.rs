//! Starting flows by the clock.
//!
//! An occurrence's execution is named after its time, so any number of nodes may start it, any
//! number of times, and it runs once. Each schedule's cursor only saves them from trying for ever.

use loom_engine::{
    Engine, Error, Result,
    catalog::Schedule,
    commands::{self, Launch, StartRequest},
};
use loom_journal::{ExecutionId, Json, Millis};
use loom_manifest::{CatchUp, Overlap};
use loom_store::Keyed;
use serde::{Deserialize, Serialize};

/// An occurrence that is found later than this was missed.
const GRACE: Millis = 60_000;
/// How often a schedule that waits for its last run looks again.
const RECHECK: Millis = 250;

#[derive(Default, Serialize, Deserialize)]
struct Cursor {
    /// The last occurrence that was started or passed over.
    at: Millis,
    /// The last one that was started.
    last: Option<ExecutionId>,
    /// Whether that one has been told to make way.
    is_cancelled: bool,
}

/// Runs every execution and every schedule as it becomes due, for as long as the future is polled.
pub async fn serve(engine: &Engine) -> ! {
    let up_since = engine.now();
    engine.serve(|| tend_schedules(engine, up_since)).await
}

/// Starts what is due, and says when to look again.
pub(crate) async fn tend_schedules(engine: &Engine, up_since: Millis) -> Option<Millis> {
    let mut soonest = None;
    for (name, schedule) in &engine.catalog().schedules {
        let next = tend_schedule(engine, name, schedule, up_since).await.unwrap_or_else(|error| {
            engine.storage().warn_of(&error, &format!("[schedules.{name}] waits"));
            Some(engine.now() + RECHECK)
        });
        soonest = soonest.into_iter().chain(next).min();
    }
    soonest
}

/// Deals with at most one occurrence, so that a long catch-up holds nothing else up.
async fn tend_schedule(
    engine: &Engine,
    name: &str,
    Schedule { spec, since }: &Schedule,
    up_since: Millis,
) -> Result<Option<Millis>> {
    let (key, now, times) =
        (format!("#schedule/{name}"), engine.now(), spec.times().map_err(Error::Invalid)?);
    let Keyed { revision, value } = engine.store().keyed(&key).await?;
    // If another node was first, its cursor is as good.
    let save = |cursor: Cursor| {
        engine
            .store()
            .swap(&key, Keyed { revision: revision + 1, value: Some(Json::of(&cursor).text().into()) })
    };
    let mut cursor: Cursor = match value.as_deref().map(serde_json::from_str) {
        None => Cursor::default(),
        Some(Ok(cursor)) => cursor,
        // Nothing says which past occurrences have run, so none of them is started.
        Some(Err(_)) => {
            save(Cursor { at: now, ..Cursor::default() }).await?;
            tracing::error!("the cursor of [schedules.{name}] was damaged, so it goes on from now");
            return Ok(Some(now));
        }
    };
    let Some(mut at) = times.after(cursor.at.max(*since)) else { return Ok(None) };
    if at > now {
        return Ok(Some(at));
    } else if spec.catch_up != CatchUp::All {
        at = times.at_or_before(now).unwrap_or(at).max(at);
    }

    let last = match &cursor.last {
        Some(id) => engine.store().head(id).await?.zip(engine.store().find(id).await?),
        None => None,
    };
    let is_running = last.as_ref().is_some_and(|(head, _)| !head.listing.status.is_terminal());
    // A run that catches up began after this occurrence, and is no reason to skip it.
    let was_running = last
        .as_ref()
        .is_some_and(|(head, first)| first.started_at <= at && (is_running || head.updated_at > at));
    let has_waited = spec.overlap == Overlap::Queue && was_running;
    let mut is_wanted = spec.catch_up != CatchUp::None || now - at <= GRACE || has_waited;
    match (spec.overlap, last) {
        // With no server up, the last run could not end.
        (Overlap::Skip, _) if was_running && (spec.catch_up != CatchUp::All || up_since <= at) => {
            is_wanted = false
        }
        (Overlap::Allow, _) => {}
        (overlap, Some((head, _))) if is_running && is_wanted => {
            if overlap == Overlap::Cancel && !cursor.is_cancelled {
                let (reason, by) =
                    (format!("the schedule `{name}` is due again"), format!("schedule:{name}"));
                // It may have just ended, and then so much the better.
                let _ = commands::cancel(engine, &head.id.0, reason, false, Some(by.into())).await;
                save(Cursor { is_cancelled: true, ..cursor }).await?;
            }
            return Ok(Some(now + RECHECK));
        }
        _ => {}
    }
    let request = StartRequest::scheduled(name, spec, at);
    let id = request.id.as_deref().unwrap_or_default();
    if !is_wanted {
        tracing::info!(
            "{id} is skipped: {}",
            if was_running { "the last run had not ended" } else { "it was missed" }
        );
    } else {
        match commands::start(engine, &request, None, Launch::Here).await {
            Ok(id) => cursor.last = Some(id),
            Err(Error::Store(fault)) => return Err(fault.into()),
            Err(refusal) => tracing::error!("{id} was not started: {refusal}"),
        }
    }
    save(Cursor { at, is_cancelled: false, ..cursor }).await?;
    Ok(Some(now))
}
