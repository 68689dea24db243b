//! Moving an open execution to another module.
//!
//! The command replays the log on that module, to refuse early. The owner replays it again, as
//! the log may have grown since, and records the move.

use loom_journal::{ExecutionId, Fingerprint};
use loom_manifest::Span;
use loom_store::{MailNo, PostKind, Posted, Row};

use super::{
    Release,
    mail::{check_runs, post},
    require_replay,
};
use crate::{
    engine::Engine,
    error::{Error, Result},
    execution::{By, Notice},
    guest::Role,
    storage::open_text,
};

/// How long the owner is waited for.
const PATIENCE: u64 = 60_000;
const TRIES: usize = 4;

loom_journal::documents! {
    derive(serde::Deserialize, schemars::JsonSchema);

    /// An execution that is, or could be, on another module.
    Migrated {
        /// The execution.
        execution_id: ExecutionId,
        /// The module that it pinned.
        from: Fingerprint,
        /// The one that was asked for. If it is the same, nothing was done.
        to: Fingerprint
    }
}

/// Moves the chain of `id` to its module in `release`, or else to the one that is deployed.
pub async fn migrate(
    engine: &Engine,
    id: &str,
    release: Option<&Release>,
    dry_run: bool,
    by: By,
) -> Result<Migrated> {
    let mut first = None;
    for _ in 0..TRIES {
        let row = engine.history().head(id).await?;
        let from = first.get_or_insert(row.module.clone()).clone();
        let state = engine.history().state(&row, None).await?;
        let (module, bytes) = match release {
            Some(release) => {
                release.module_for(&state).map(|(module, bytes)| (module.clone(), Some(bytes)))?
            }
            None => {
                let catalog = engine.refresh_catalog().await?;
                let name = state.start.entry.as_ref().unwrap_or(&state.flow);
                let deployed = &catalog.flow(name)?.module;
                if let (Some(own), Some(owner)) = (catalog.project(&state.start), catalog.owner(name))
                    && own.id != owner.id
                {
                    return Err(Error::Conflict(format!(
                        "{id} is of the project `{}`, and the flow `{name}` now belongs to `{}`",
                        own.name, owner.name
                    )));
                }
                (engine.modules().load(deployed).await.map_err(Error::Conflict)?, None)
            }
        };
        let migrated = Migrated { execution_id: row.id.clone(), from, to: module.fingerprint.clone() };
        if migrated.to == row.module {
            return Ok(migrated);
        } else if state.status.is_terminal() {
            return Err(Error::too_late(&row.id.0, state.status));
        } else if module.export(Role::Flow, &state.start.export).is_none() {
            return Err(Error::Conflict(format!(
                "what is deployed has no flow `{}`, which {id} runs",
                state.start.export
            )));
        }
        check_runs(&row)?;
        require_replay(engine, &state, &row.id, module.clone()).await?;
        if dry_run {
            return Ok(migrated);
        } else if let Some(bytes) = bytes {
            engine.modules().save(&module, bytes).await?;
        }
        ask_to_migrate(engine, &row, migrated.to, by.clone()).await?;
    }
    Err(Error::Conflict(format!("the owner of {id} cannot load that module, or replay the log on it")))
}

/// Returns once the owner has acted on the notice, or dropped it.
async fn ask_to_migrate(engine: &Engine, row: &Row, module: Fingerprint, by: By) -> Result<()> {
    let (id, began) = (&row.id, engine.now());
    let notice = Notice::Migrate { module, by };
    let mail = notice.post(id.clone(), began, PostKind::Notice);
    let mut watch = engine.watch(id);
    let Posted::Accepted(head) = post(engine, row, mail.clone()).await? else { return Ok(()) };
    let key = engine.keys().key_of(row).await?;
    loop {
        engine.node().process_notices(head.clone());
        let unread = engine.store().mail(id, MailNo(0), MailNo(u32::MAX.into())).await?;
        if !unread
            .notices
            .into_iter()
            .any(|it| open_text(key.as_deref(), it.body).as_ref() == Some(&mail.body))
        {
            return Ok(());
        } else if engine.now() > began + PATIENCE {
            let waited = Span(PATIENCE);
            return Err(loom_store::Fault::passing(format!(
                "the owner of {id} has not migrated it in {waited}, but still may"
            ))
            .into());
        }
        engine.wait_for_change(watch.committed(), Some(engine.now() + 1000)).await;
    }
}
