//! Moving an open execution to another module.
//!
//! The command replays the log on that module, to refuse early. The owner replays it again, as
//! the log may have grown since, and records the move.

use loom_journal::{ExecutionId, Fingerprint, State};
use loom_store::{MailNo, PostKind, Posted, Row};

use crate::{
    By, Engine, Error, Release, Result, Span,
    commands::{check_runs, too_late},
    guest::Role,
    notice::Notice,
    protection::open_aside,
    replay::module_for,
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

impl Release {
    /// Whether it is meant to replace the code that `state` runs.
    pub fn has_code_for(&self, state: &State) -> bool {
        let name = if self.has_manifest() {
            state.start.entry.as_ref().unwrap_or(&state.flow)
        } else {
            &state.start.export
        };
        self.catalog.flows.contains_key(&**name)
    }
}

impl Engine {
    /// Moves the chain of `id` to its module in `release`, or else to the one that is deployed.
    pub async fn migrate(
        &self,
        id: &str,
        release: Option<&Release>,
        dry_run: bool,
        by: By,
    ) -> Result<Migrated> {
        let mut first = None;
        for _ in 0..TRIES {
            let row = self.head(id).await?;
            let from = first.get_or_insert(row.module.clone()).clone();
            let state = self.state(&row, None).await?;
            let (module, bytes) = match release {
                Some(release) => {
                    module_for(release, &state).map(|(module, bytes)| (module.clone(), Some(bytes)))?
                }
                None => {
                    let catalog = self.host.refresh_catalog().await?;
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
                    (self.host.module(deployed).await.map_err(Error::Conflict)?, None)
                }
            };
            let migrated = Migrated { execution_id: row.id.clone(), from, to: module.fingerprint.clone() };
            if migrated.to == row.module {
                return Ok(migrated);
            } else if state.status.is_terminal() {
                return Err(too_late(&row.id.0, state.status));
            } else if module.export(Role::Flow, &state.start.export).is_none() {
                return Err(Error::Conflict(format!(
                    "what is deployed has no flow `{}`, which {id} runs",
                    state.start.export
                )));
            }
            check_runs(&row)?;
            if let (Some(difference), _) = self.host.replay(&state, module.clone()).await? {
                return Err(self.refusal(&state, &row.id, difference));
            } else if dry_run {
                return Ok(migrated);
            } else if let Some(bytes) = bytes {
                self.host.keep_module(&module, bytes).await?;
            }
            self.ask_to_migrate(&row, migrated.to, by.clone()).await?;
        }
        Err(Error::Conflict(format!("the owner of {id} cannot load that module, or replay the log on it")))
    }

    /// Returns once the owner has acted on the notice, or dropped it.
    async fn ask_to_migrate(&self, row: &Row, module: Fingerprint, by: By) -> Result<()> {
        let (id, began) = (&row.id, self.now());
        let notice = Notice::Migrate { module, by };
        let (post, mut watch) = (notice.post(id.clone(), began, PostKind::Notice), self.watch(id));
        let Posted::Accepted(head) = self.post(row, post.clone()).await? else { return Ok(()) };
        let key = self.host.key_of(row).await?;
        loop {
            self.host.visit(head.clone());
            let mail = self.store().mail(id, MailNo(0), MailNo(u32::MAX.into())).await?;
            if !mail
                .notices
                .into_iter()
                .any(|it| open_aside(key.as_deref(), it.body).as_ref() == Some(&post.body))
            {
                return Ok(());
            } else if self.now() > began + PATIENCE {
                let waited = Span(PATIENCE);
                return Err(loom_store::Fault::passing(format!(
                    "the owner of {id} has not migrated it in {waited}, but still may"
                ))
                .into());
            }
            self.pause(watch.committed(), Some(self.now() + 1000)).await;
        }
    }
}
