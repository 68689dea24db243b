//! Deleting a chain with its descendants, and the legal holds that forbid it.

use std::sync::Arc;

use loom_journal::{ExecutionId, Json, Millis, Status};
use loom_store::{Deletion, Row};

use crate::{By, Engine, Error, Result, budget::account_prefix};

const PAGE: usize = 1000;

loom_journal::documents! {
    derive(serde::Deserialize, schemars::JsonSchema);

    /// While it stands, no log of a family is compacted or deleted.
    Hold {
        /// Why.
        reason: String,
        /// Since when.
        at: Millis;
        /// Who placed it.
        by: Arc<str>
    }
}

impl Engine {
    /// The hold on the family of `id`.
    pub async fn hold(&self, id: &ExecutionId) -> Result<Option<Hold>> {
        let text = self.store().find(&id.root()).await?.and_then(|root| root.hold);
        // One that cannot be read still holds.
        Ok(text.map(|text| serde_json::from_str(&text).unwrap_or(Hold { reason: text, at: 0, by: None })))
    }

    /// Places a hold on the family of `id` or, with no `reason`, lifts it. Returns the family's root.
    pub async fn set_hold(&self, id: &str, reason: Option<String>, by: By) -> Result<ExecutionId> {
        reason
            .iter()
            .try_for_each(|it| self.limits().check_name("the reason", it))
            .map_err(Error::Invalid)?;
        let root = self.locate(id).await?.id.root();
        if self.hold(&root).await?.zip(reason.as_ref()).is_some_and(|(old, new)| old.reason != *new) {
            self.check_unheld(&root).await?;
        }
        let hold = reason.map(|reason| Json::of(&Hold { reason, at: self.now(), by }));
        let is_set =
            self.host.persist(|| self.store().set_hold(&root, hold.as_ref().map(Json::text))).await?;
        is_set.then_some(root).ok_or_else(|| Error::no_execution(id))
    }

    pub(crate) async fn check_unheld(&self, id: &ExecutionId) -> Result<()> {
        self.hold(id).await?.map_or(Ok(()), |Hold { reason, .. }| {
            Err(Error::Conflict(format!(
                "{} is under a legal hold ({reason}); `loom hold --release` lifts it",
                id.root()
            )))
        })
    }

    /// Deletes the chain that `id` belongs to and its descendants, and returns their ids.
    pub async fn delete(&self, id: &str) -> Result<Vec<ExecutionId>> {
        let chain = self.locate(id).await?.id.chain();
        loop {
            let rows = self.deletable(&chain).await?;
            if self.remove(&rows).await? {
                return Ok(rows.into_iter().map(|row| row.id).collect());
            }
        }
    }

    /// The rows of `chain` and its descendants, its first one first, if nothing needs them.
    pub(super) async fn deletable(&self, chain: &ExecutionId) -> Result<Vec<Row>> {
        let first = self.store().find(chain).await?.ok_or_else(|| Error::no_execution(&chain.0))?;
        self.check_unheld(chain).await?;
        let root = chain.root();
        if let Some((name, _)) = self.store().branches(None, Some(&root)).await?.pop() {
            return Err(Error::Conflict(format!(
                "the branch `{name}` names {root}; move or delete the branch first"
            )));
        }
        // A retry of a failed parent asks its children again.
        if *chain != root
            && let Some(parent) = self.outline(&first).await?.start.parent
            && let Some(parent) = self.store().find(&parent.execution_id).await?
            && (!is_at_rest(&parent) || parent.listing.status == Status::Failed)
        {
            let (id, status) = (parent.id, parent.listing.status);
            return Err(Error::Conflict(format!(
                "{chain} is a child of {id}, which is {status} and may need it"
            )));
        }
        let mut rows = vec![first];
        // Its first execution's children, and then its successors with theirs.
        for (from, before) in [("/", "0"), ("~0", "~:")] {
            let (mut after, before) = (format!("{chain}{from}"), format!("{chain}{before}"));
            while let page = self.store().scan(&after, &before, PAGE).await?
                && let Some(last) = page.last()
            {
                after = last.id.to_string();
                rows.extend(page);
                check_at_rest(&rows[rows.len().saturating_sub(PAGE)..])?;
            }
        }
        check_at_rest(&rows[..1])?;
        Ok(rows)
    }

    /// False if something has changed since `rows` were found deletable.
    pub(super) async fn remove(&self, rows: &[Row]) -> Result<bool> {
        let scopes = self.scopes_ending_with(rows).await?.into_iter().collect();
        let chains = rows.iter().filter(|row| row.id == row.id.chain());
        let accounts = chains.map(|row| account_prefix("execution", &row.id.0)).collect();
        let deletion = Arc::new(Deletion { rows: rows.to_vec(), accounts, scopes });
        Ok(self.host.persist(|| self.store().delete(deletion.clone())).await?)
    }
}

pub(crate) fn is_at_rest(row: &Row) -> bool {
    row.is_imported || (row.listing.status.is_terminal() && row.listing.wake_at.is_none())
}

fn check_at_rest(rows: &[Row]) -> Result<()> {
    rows.iter().find(|row| !is_at_rest(row)).map_or(Ok(()), |Row { id, .. }| {
        Err(Error::Conflict(format!("{id} has not ended; wait for it, or `loom cancel` it first")))
    })
}
