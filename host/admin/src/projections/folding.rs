//! Running a projection's code on a batch, and finding the event at fault if the code fails.

use std::sync::Arc;

use loom_engine::{Engine, Result, catalog::Projection, commands::run_projection};
use loom_journal::Json;
use serde::Serialize;
use serde_json::value::RawValue;

use super::unfolded::{FoldedEvent, Unfolded};

/// A result whose error is the fault of the projection's code.
pub(super) type Folding<T> = std::result::Result<T, String>;

/// One item of the code's input.
#[derive(Serialize)]
struct Fold<'a> {
    state: Arc<RawValue>,
    events: &'a [FoldedEvent],
}

/// Returns the new state of each of `rows`, in order. The list ends early if the code fails, with that failure.
///
/// The rows must belong to one tenant, because they share an instance.
pub(super) async fn fold_rows(
    engine: &Engine,
    projection: &Projection,
    rows: &[&Unfolded],
) -> Result<Vec<Folding<Json>>> {
    let folds = Vec::from_iter(rows.iter().map(|row| Fold { state: row.state.raw(), events: &row.events }));
    if let Ok(states) = run(engine, projection, &folds).await? {
        return Ok(states.into_iter().map(Ok).collect());
    }
    // The batch may only have been too much for one instance.
    let mut results = Vec::new();
    for row in rows {
        let result = fold_event_by_event(engine, projection, row).await?;
        let has_failed = result.is_err();
        results.push(result);
        if has_failed {
            break;
        }
    }
    Ok(results)
}

async fn fold_event_by_event(
    engine: &Engine,
    projection: &Projection,
    row: &Unfolded,
) -> Result<Folding<Json>> {
    let mut state = row.state.clone();
    for events in row.events.chunks(1) {
        match run(engine, projection, &[Fold { state: state.raw(), events }]).await? {
            Ok(mut states) => state = states.remove(0),
            Err(why) => {
                let FoldedEvent { sequence, event_type, execution_id, .. } = &events[0];
                return Ok(Err(format!("at event {sequence} ({event_type}) of {execution_id}: {why}")));
            }
        }
    }
    Ok(Ok(state))
}

/// Returns one state for each of `folds`.
async fn run(engine: &Engine, projection: &Projection, folds: &[Fold<'_>]) -> Result<Folding<Vec<Json>>> {
    let limits = engine.catalog().limits_of_projection(projection);
    let check = |output: Json| {
        let states: Vec<Json> = serde_json::from_str::<Vec<&RawValue>>(output.text())
            .and_then(|states| states.iter().map(|state| Json::parse(state.get())).collect())
            .ok()
            .filter(|states: &Vec<_>| states.len() == folds.len())
            .ok_or("the code must return a list that has one state for each item of its input")?;
        states.iter().try_for_each(|state| limits.check_value("the projection's state", state))?;
        Ok(states)
    };
    Ok(run_projection(engine, projection, &Json::of(&folds)).await?.and_then(check))
}
