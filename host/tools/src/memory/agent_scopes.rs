//! Finding the notes that an agent has kept for itself, so that they are deleted with it.
//!
//! An agent that has no `memory` setting draws a scope at random. Only the agent's log names that scope.

use std::collections::BTreeSet;

use loom_engine::{
    Result,
    history::{History, Redaction},
};
use loom_journal::{Body, Json, Sequence};
use loom_manifest::MEMORY;
use loom_store::Row;
use serde::Deserialize;

/// The `scope` in `input`, if the agent loop drew it. Such a scope is `agent-` and 32 hex digits.
fn drawn_scope(input: &Json) -> Option<String> {
    #[derive(Deserialize)]
    struct Input {
        scope: String,
    }

    let Input { scope } = serde_json::from_str(input.text()).ok()?;
    let digits = scope.strip_prefix("agent-")?;
    (digits.len() == 32 && digits.bytes().all(|digit| digit.is_ascii_hexdigit())).then_some(scope)
}

/// The names of the scopes that the execution `row` has drawn, if it is an agent.
pub(super) async fn drawn_by(history: &History, row: &Row) -> Result<BTreeSet<String>> {
    let mut names = BTreeSet::new();
    if row.is_imported || !history.outline(row).await?.start.export.starts_with("loom.") {
        return Ok(names);
    }
    // A conversation hands its scope to its successor, which may not have used it yet.
    let input = history.state(row, Some(Sequence(0))).await?.start.input;
    if row.id != row.id.chain() || row.forked_from.is_some() {
        names.extend(drawn_scope(&input));
    }
    let mut from = Sequence(0);
    while from <= row.tip {
        let (records, next) = history.events_of_type(row, from, "STEP_STARTED", Redaction::Exact).await?;
        for record in records {
            if let Body::StepStarted(task) = record.decode()?.body
                && &*task.tool == MEMORY
            {
                names.extend(drawn_scope(&task.input));
            }
        }
        from = next.max(from.next());
    }
    Ok(names)
}
