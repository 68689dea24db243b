//! Finding the notes that an agent has kept for itself, so that they are deleted with it.
//!
//! An agent that has no `memory` setting draws a scope of `loom.memory` at random. Only its log names that scope.

use std::collections::BTreeSet;

use loom_journal::{Body, Json, Sequence};
use loom_store::{Filter, Row};
use serde::Deserialize;

use crate::{Engine, Error, Result, Sight};

/// The most forks of one execution that are looked through.
const MAX_FORKS: usize = 1000;

/// The `scope` in `input`, if the agent loop drew it. Such a one is `agent-` and 32 hex digits.
fn scope_in(input: &Json) -> Option<String> {
    #[derive(Deserialize)]
    struct Input {
        scope: String,
    }

    let Input { scope } = serde_json::from_str(input.text()).ok()?;
    let digits = scope.strip_prefix("agent-")?;
    (digits.len() == 32 && digits.bytes().all(|digit| digit.is_ascii_hexdigit())).then_some(scope)
}

impl Engine {
    /// The store's names for the scopes that nothing could reach once `rows` are deleted.
    pub(super) async fn scopes_ending_with(&self, rows: &[Row]) -> Result<BTreeSet<String>> {
        let mut scopes = BTreeSet::new();
        for row in rows {
            scopes.extend(self.own_scopes(row).await?);
        }
        if scopes.is_empty() {
            return Ok(scopes);
        }
        // A fork replays its origin's draw, and so the two share their notes.
        let mut origins: Vec<_> = rows.iter().map(|row| row.id.clone()).collect();
        let mut relatives = Vec::new();
        for (origin, _) in rows.iter().filter_map(|row| row.forked_from.as_ref()) {
            relatives.extend(self.store().find(origin).await?);
            origins.push(origin.clone());
        }
        let forks = Filter { forked_from: origins, limit: MAX_FORKS, ..Filter::default() };
        relatives.extend(self.store().list(&forks).await?);
        for relative in relatives.iter().filter(|relative| rows.iter().all(|row| row.id != relative.id)) {
            let mut used = self.own_scopes(relative).await?;
            if let Some(latest) = self.store().head(&relative.id).await?.filter(|head| head.id != relative.id)
            {
                used.extend(self.own_scopes(&latest).await?);
            }
            scopes.retain(|scope| !used.contains(scope));
        }
        Ok(scopes)
    }

    /// A log that is damaged or erased has none, as it must still be possible to delete it.
    async fn own_scopes(&self, row: &Row) -> Result<BTreeSet<String>> {
        match self.read_own_scopes(row).await {
            Err(fault @ Error::Store(_)) => Err(fault),
            scopes => Ok(scopes.unwrap_or_default()),
        }
    }

    async fn read_own_scopes(&self, row: &Row) -> Result<BTreeSet<String>> {
        let mut scopes = BTreeSet::new();
        if row.is_imported || !self.outline(row).await?.start.export.starts_with("loom.") {
            return Ok(scopes);
        }
        let subject = row.seal.as_ref().map(|seal| &*seal.subject);
        // A conversation hands its scope to its successor, which may not have used it yet.
        let input = self.state(row, Some(Sequence(0))).await?.start.input;
        let is_handed_on = row.id != row.id.chain() || row.forked_from.is_some();
        let mut names = BTreeSet::from_iter(scope_in(&input).filter(|_| is_handed_on));
        let mut from = Sequence(0);
        while from <= row.tip {
            let (records, next) = self.events_of_type(row, (from, "STEP_STARTED"), Sight::Exact).await?;
            for record in records {
                if let Body::StepStarted(task) = record.decode()?.body
                    && &*task.tool == "loom.memory"
                {
                    names.extend(scope_in(&task.input));
                }
            }
            from = next.max(from.next());
        }
        for name in names {
            scopes.insert(self.host.shelf(row.id.tenant(), subject, &name).await?.id);
        }
        Ok(scopes)
    }
}
