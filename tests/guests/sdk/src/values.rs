//! Values that must arrive as they were meant, or be refused.

use std::collections::BTreeMap;

use loom::{Failure, Result};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::tools::{double, undo};

#[derive(Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Purge {
    dry_run: bool,
    #[serde(alias = "keepLogs")]
    keep_logs: bool,
    inside: Vec<Option<Purge>>,
    by_name: BTreeMap<String, Action>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
enum Action {
    Wipe { dry_run: Option<bool> },
}

/// Gives what it read.
#[loom::flow]
pub async fn purge(request: Purge) -> Result<Purge> {
    Ok(request)
}

/// Reads each value as a step's output. It gives `keep_logs`, or the refusal.
#[loom::flow]
pub async fn read_purges(values: Vec<Value>) -> Result<Vec<String>> {
    let mut results = Vec::new();
    for value in values {
        results.push(match loom::step::<Purge>("echo", &value).await {
            Ok(purge) => purge.keep_logs.to_string(),
            Err(failure) => failure.to_string(),
        });
    }
    Ok(results)
}

/// Has no number to give.
#[loom::tool]
pub fn average() -> Result<Option<f64>> {
    Ok(Some(f64::NAN))
}

/// Makes one wrong call in each of many sagas, and gives their failures.
#[loom::flow]
pub async fn wrong_arguments() -> Result<Vec<String>> {
    let mut failures = Vec::new();
    for case in 0.. {
        let result = loom::saga(async |saga| {
            saga.on_failure(undo::step(&case));
            wrong_call(case).await
        });
        match result.await {
            Ok(()) => break,
            Err(failure) => failures.push(failure.to_string()),
        }
    }
    Ok(failures)
}

async fn wrong_call(case: u64) -> Result<()> {
    match case {
        0 => loom::step::<Value>("echo", &[Some(f64::NAN)]).await.map(drop)?,
        1 => loom::step::<Value>("echo", &BTreeMap::from([((1, 2), 3)])).await.map(drop)?,
        2 => loom::child::<Value>("raw", &f32::INFINITY).await.map(drop)?,
        3 => loom::gate("never").view(&f64::NAN).timeout(Default::default()).await?,
        4 => average::step().await.map(drop)?,
        5 => loom::parallel(0, [double::step(&1)]).await.map(drop)?,
        6 => loom::emit("probe.average", &f64::NAN),
        7 => loom::surface("ui").merge("totals", &[1]),
        8 => {
            loom::emit("", &1);
            undo::step(&99).await?;
        }
        9 => return Err(Failure::permanent("declined", "no").with_data(&f64::NAN)),
        _ => {}
    }
    Ok(())
}
