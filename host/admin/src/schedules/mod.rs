//! Starting flows on a schedule.
//!
//! An *occurrence* is one time at which a schedule is due, and a *run* is the execution that it starts. A run's id
//! is made from the occurrence's time. So any number of nodes may start the run, any number of times, and it still
//! runs once. Each schedule also has a cursor, but only so that the nodes can stop trying old occurrences.
//!
//! A manifest has few schedules, so a server looks at them all. There may be millions of run-time schedules, so
//! each is a row with its next time, and a server reads only the rows that are due.

mod commands;
mod occurrences;
mod stored;

pub use commands::{
    NewSchedule, backfill_schedule, delete_schedule, describe_refused_schedules, find_schedule,
    list_schedules, pause_schedule, run_schedule, set_schedule,
};
use futures_util::future::join_all;
use loom_engine::{Engine, Error, Result};
use loom_journal::Millis;
use loom_store::ScheduleRow;
use occurrences::{RECHECK_AFTER, advance};
pub use stored::Schedule;

/// How many run-time schedules one round advances. Their writes share a few commits.
const DUE_PER_ROUND: usize = 256;

/// A run-time schedule that cannot be read is tried again after this long.
const UNREADABLE_RECHECK: Millis = 60_000;

/// Starts the runs that are due. Returns the time at which a manifest's schedule next needs this.
pub(crate) async fn advance_schedules(engine: &Engine, up_since: Millis) -> Option<Millis> {
    let mut next_calls = Vec::new();
    for name in engine.catalog().schedules.keys() {
        match advance_declared(engine, name, up_since).await {
            Ok(next_call) => next_calls.extend(next_call),
            Err(error) => {
                engine.storage().warn_of(&error, &format!("[schedules.{name}] will be tried again"));
                next_calls.push(engine.now() + RECHECK_AFTER);
            }
        }
    }
    if let Err(error) = advance_due_rows(engine, up_since).await {
        engine.storage().warn_of(&error, "a schedule will be tried again");
    }
    next_calls.into_iter().min()
}

async fn advance_declared(engine: &Engine, name: &str, up_since: Millis) -> Result<Option<Millis>> {
    let Some(mut schedule) = Schedule::read_declared(engine, name).await? else { return Ok(None) };
    let before = schedule.cursor.clone();
    let next_call = advance(engine, &mut schedule, up_since).await?;
    if schedule.cursor != before || schedule.had_damaged_cursor {
        // If another node has stored a cursor since the read, that cursor is as good.
        schedule.save(engine, next_call).await?;
    }
    Ok(next_call)
}

async fn advance_due_rows(engine: &Engine, up_since: Millis) -> Result<()> {
    let rows = engine.store().due_schedules(engine.now(), DUE_PER_ROUND).await?;
    join_all(rows.into_iter().map(|row| advance_row(engine, row, up_since))).await.into_iter().collect()
}

async fn advance_row(engine: &Engine, row: ScheduleRow, up_since: Millis) -> Result<()> {
    let advanced = async {
        let mut schedule = Schedule::open(engine, row.clone()).await?;
        let next_call = advance(engine, &mut schedule, up_since).await?;
        schedule.save(engine, next_call).await
    };
    match advanced.await {
        Ok(_) => Ok(()),
        Err(fault @ Error::Store(_)) => Err(fault),
        // The row must not stay first in line, where it would hide the others.
        Err(error) => {
            let old = row.revision.clone();
            let postponed = ScheduleRow { due_at: Some(engine.now() + UNREADABLE_RECHECK), ..row };
            engine.store().swap_schedule(Some(&old), postponed.into()).await?;
            Err(error)
        }
    }
}
