//! Compensation. Each `undo` step leaves a `probe.undone` event.

use std::time::Duration;

use loom::{Failure, Result};
use serde_json::{Value, json};

use crate::tools::{decline, double, nap, undo};

fn give_up() -> Result<()> {
    Err(Failure::permanent("gave_up", "on purpose").with_data(&7))
}

fn report(result: Result<()>) -> Value {
    let Err(failure) = result else { return Value::Null };
    let failed: Vec<_> = failure.failed_compensations.iter().map(|also| also.root().code).collect();
    json!([failure.code, failure.data_as::<u32>(), failed, failure.is_cancelled()])
}

/// Unwinds past a compensator that fails.
#[loom::flow]
pub async fn unwind() -> Result<Value> {
    let result = loom::saga(async |saga| {
        saga.step(double::step(&1), undo::step).await?;
        saga.on_failure(decline::step());
        saga.step(double::step(&2), undo::step).await?;
        give_up()
    });
    Ok(report(result.await))
}

/// Undoes a step that `try_join!` dropped in flight.
#[loom::flow]
pub async fn dropped_step() -> Result<Value> {
    let result = loom::saga(async |saga| {
        loom::try_join!(saga.step(nap::step(&100), undo::step), async { give_up() })?;
        Ok(())
    });
    Ok(report(result.await))
}

/// To be cancelled while it waits on the gate `hold`. The timeout around the saga must let it unwind.
#[loom::flow]
pub async fn cancel_body() -> Result<()> {
    let saga = loom::saga(async |saga| {
        saga.step(double::step(&1), undo::step).await?;
        saga.step(double::step(&2), undo::step).await?;
        loom::gate("hold").await
    });
    loom::emit("probe.report", &report(loom::timeout(Duration::from_hours(1), saga).await));
    Ok(())
}

/// To be cancelled while its compensator `nap` takes this many milliseconds.
#[loom::flow]
pub async fn cancel_compensator(ms: u64) -> Result<()> {
    let result = loom::saga(async |saga| {
        saga.on_failure(undo::step(&1));
        saga.on_failure(nap::step(&ms));
        give_up()
    });
    loom::emit("probe.report", &report(result.await));
    Ok(())
}

/// A timeout drops a saga while its second step is in flight.
#[loom::flow]
pub async fn timed_out_saga() -> Result<Value> {
    let saga = loom::saga(async |saga| {
        saga.on_failure(undo::step(&1));
        saga.on_failure(decline::step());
        saga.step(nap::step(&100), undo::step).await?;
        loom::gate("never").await
    });
    Ok(report(loom::timeout(Duration::from_millis(1), saga).await))
}

/// To be cancelled. The first saga to end makes `try_join!` drop the other.
#[loom::flow]
pub async fn joined_sagas() -> Result<()> {
    let holding = async |gate: &str, undone: &[u64]| {
        let saga = loom::saga(async |saga| {
            undone.iter().for_each(|it| saga.on_failure(undo::step(it)));
            loom::gate::<()>(gate).await
        });
        saga.await
    };
    loom::try_join!(holding("first", &[1]), holding("second", &[2, 3, 4])).map(drop)
}

/// To be cancelled while its timeout waits for something that is no operation.
#[loom::flow]
pub async fn cancel_channel() -> Result<()> {
    let result = loom::timeout(Duration::from_hours(1), std::future::pending()).await;
    undo::step(&1).await?;
    result
}

/// To be cancelled, after which one branch waits for ever.
#[loom::flow]
pub async fn cancel_stuck() -> Result<()> {
    loom::saga(async |saga| {
        saga.on_failure(undo::step(&1));
        loom::join!(loom::gate("hold"), std::future::pending::<()>()).0
    })
    .await
}

/// Its step succeeds, but the output cannot be read.
#[loom::flow]
pub async fn unreadable_step() -> Result<String> {
    loom::saga(async |saga| saga.step(loom::step("double", &1), |_| undo::step(&1)).await).await
}
