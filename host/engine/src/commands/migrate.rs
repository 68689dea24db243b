//! Moving an open execution to another module.
//!
//! The command replays the log on the new module, so that it can refuse a bad module at once. It then posts a
//! notice. The execution's owner replays the log again, because the log may have grown, and records the move.

use std::sync::Arc;

use loom_journal::{ExecutionId, Fingerprint, Millis, State};
use loom_manifest::Span;
use loom_store::{Fault, MailKind, MailNo, MailOutcome, Row};

use super::{
    Release,
    mail::{check_not_imported, post_mail},
    release::entry_name,
    require_replay,
};
use crate::{
    engine::Engine,
    error::{Error, Result},
    execution::{By, Notice},
    guest::{Interface, LoadedModule, Role},
    storage::open_text,
};

/// How long the command waits for the owner to read one notice.
const OWNER_TIMEOUT: Millis = 60_000;
/// The longest wait between two looks at the mailbox.
const POLL_INTERVAL: Millis = 1000;
/// The most notices that one command posts.
const MAX_NOTICES: usize = 4;

loom_journal::documents! {
    derive(serde::Deserialize, schemars::JsonSchema);

    /// An execution that was moved to another module, or that a dry run found could be moved.
    Migrated {
        /// The execution.
        execution_id: ExecutionId,
        /// The module that the execution pinned before.
        from: Fingerprint,
        /// The requested module. If it equals `from`, nothing was done.
        to: Fingerprint
    }
}

/// Moves the chain of `id` to its flow's module in `release`. With no release, it uses the deployed module.
pub async fn migrate(
    engine: &Engine,
    id: &str,
    release: Option<&Release>,
    dry_run: bool,
    by: By,
) -> Result<Migrated> {
    let mut original_module = None;
    // The owner sends no reply. So each round starts by looking at whether the last notice had its effect.
    for _ in 0..MAX_NOTICES {
        let row = engine.history().head(id).await?;
        let from = original_module.get_or_insert(row.module.clone()).clone();
        let state = engine.history().state(&row, None).await?;
        let (module, unsaved_bytes) = match release {
            Some(release) => {
                let (module, bytes) = release.module_for(&state)?;
                (module.clone(), Some(bytes))
            }
            None => (load_deployed_module(engine, id, &state).await?, None),
        };
        let migrated = Migrated { execution_id: row.id.clone(), from, to: module.fingerprint.clone() };
        if migrated.to == row.module {
            return Ok(migrated);
        }
        if state.status.is_terminal() {
            return Err(Error::too_late(&row.id.0, state.status));
        }
        let Some(export) = module.export(Role::Flow, &state.start.export) else {
            return Err(Error::Conflict(format!(
                "the deployed module has no flow `{}`, which {id} runs",
                state.start.export
            )));
        };
        check_not_imported(&row)?;
        // An entity takes up new code with its state alone, so its log need not replay.
        if dry_run && state.start.entity.is_some() {
            return check_entity_state(&export.interface, &state).map(|()| migrated);
        }
        require_replay(engine, &state, &row.id, module.clone()).await?;
        if dry_run {
            return Ok(migrated);
        }
        if let Some(bytes) = unsaved_bytes {
            engine.modules().save(&module, bytes).await?;
        }
        ask_owner_to_migrate(engine, &row, migrated.to, by.clone()).await?;
    }
    Err(Error::Conflict(format!(
        "the process that owns {id} cannot load that module, or cannot replay the log on it"
    )))
}

fn check_entity_state(interface: &Interface, state: &State) -> Result<()> {
    let Some(entity) = &interface.entity else {
        return Err(Error::Conflict(format!("`{}` is no longer an entity", state.start.export)));
    };
    let Some((schema, stored)) = entity.state_schema.as_ref().zip(state.latest_entity_state()) else {
        return Ok(());
    };
    schema.check_discreetly("the entity's state", &stored).map_err(Error::Conflict)
}

/// Loads the module that is deployed for the flow of `state`. It must come from the execution's own project.
async fn load_deployed_module(engine: &Engine, id: &str, state: &State) -> Result<Arc<LoadedModule>> {
    let catalog = engine.refresh_catalog().await?;
    let name = entry_name(state);
    let flow = catalog.flow(name)?;
    if let Some(of_execution) = catalog.project(&state.start)
        && let Some(of_flow) = catalog.project_of_flow(name)
        && of_execution.id != of_flow.id
    {
        return Err(Error::Conflict(format!(
            "{id} runs in the project `{}`, but the flow `{name}` now belongs to `{}`",
            of_execution.name, of_flow.name
        )));
    }
    engine.modules().load(&flow.module).await.map_err(Error::Conflict)
}

/// Posts the notice, and waits until the owner has either acted on it or dropped it.
async fn ask_owner_to_migrate(engine: &Engine, row: &Row, module: Fingerprint, by: By) -> Result<()> {
    let id = &row.id;
    let posted_at = engine.now();
    let mail = Notice::Migrate { module, by }.post(id.clone(), posted_at, MailKind::Notice);
    let mut watch = engine.watch(id);
    let MailOutcome::Accepted(head) = post_mail(engine, row, mail.clone()).await? else { return Ok(()) };
    let key = engine.keys().key_of(row).await?;
    let is_own_notice = |body| open_text(key.as_deref(), body).as_ref() == Some(&mail.body);
    loop {
        engine.node().process_notices(head.clone());
        let unread = engine.store().read_mailbox(id, MailNo(0), MailNo(u32::MAX.into())).await?;
        if !unread.notices.into_iter().any(|notice| is_own_notice(notice.body)) {
            return Ok(());
        }
        if engine.now() > posted_at + OWNER_TIMEOUT {
            let waited = Span(OWNER_TIMEOUT);
            let why = format!("the process that owns {id} has not migrated it in {waited}, but still may");
            return Err(Fault::passing(why).into());
        }
        engine.wait_for_change(watch.committed(), Some(engine.now() + POLL_INTERVAL)).await;
    }
}
