//! A flow that lives on messages. It continues as new every few, so its log stays short for ever.

use loom::Ending;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

const MESSAGES_PER_EXECUTION: usize = 3;

#[derive(Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
struct Tally {
    total: i64,
}

/// `{"add": 5}` or `"stop"`.
#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
enum Command {
    Add(i64),
    Stop,
}

/// Adds up the numbers sent to the topic `tally`, until told to stop.
#[loom::flow]
async fn inbox(mut tally: Tally) -> loom::Result<Ending<Tally, Tally>> {
    for _ in 0..MESSAGES_PER_EXECUTION {
        match loom::receive("tally").await {
            Ok(Command::Add(amount)) => tally.total = tally.total.saturating_add(amount),
            Ok(Command::Stop) => return Ok(Ending::Done(tally)),
            Err(failure) if failure.code == "invalid_message" => eprintln!("skipped: {}", failure.message),
            Err(failure) => return Err(failure),
        }
    }
    Ok(Ending::Continue(tally))
}

loom::export!(flows: [inbox]);
