//! The commands that shrink, branch, move and remove logs.

use std::{io::Write, path::Path};

use loom_api::operations::{self as ops, Batch, List, Package};
use loom_journal::{Json, Sequence, Status};

use super::{Loom, operating::NewFile};
use crate::{Exit, Halt, args::Lifecycle, input, terminal};

impl Loom<'_> {
    pub(super) async fn tend(&mut self, command: Lifecycle) -> Result<Exit, Halt> {
        let (client, printer) = (&self.client, &self.printer);
        let set = |name, id, expect| client.call(ops::SetBranch { name, id, expect });
        match command {
            Lifecycle::Compact { id, keep, rebuild } => {
                printer.compacted(&client.call(ops::Compact { id, keep, rebuild }).await?, rebuild)
            }
            Lifecycle::Fork { from, at, id, module, branch } => {
                let (at, package) = (at.map(Sequence), self.module(module.as_deref()).await?);
                printer.forked(&client.call(ops::Fork { id: from, at, fork_id: id, branch, package }).await?)
            }
            Lifecycle::Branch { name: None, .. } => printer.branches(&client.call(ops::Branches {}).await?),
            Lifecycle::Branch { name: Some(name), id: None, .. } => {
                Ok(client.call(ops::DeleteBranch { name }).await?)
            }
            Lifecycle::Branch { name: Some(name), id: Some(id), expect, .. } => {
                printer.branches(&[set(name, id, expect).await?])
            }
            Lifecycle::Promote { from, to, expect } => {
                printer.branches(&[set(to, format!("{}~", from.trim_end_matches('~')), expect).await?])
            }
            Lifecycle::Diff { a, b } => {
                let comparison = client.call(ops::Diff { id: a, other: b }).await?;
                printer.comparison(&comparison)?;
                return Ok(if comparison.count == 0 { Exit::Done } else { Exit::Failed });
            }
            Lifecycle::Migrate { id, module, dry_run, filters } => {
                let package = self.module(module.as_deref()).await?;
                let Some(id) = id else {
                    let command = |filter| ops::MigrateAll { filter, dry_run, package: package.clone() };
                    return self.for_all(filters.into(), dry_run, "migrate", command).await;
                };
                let migrated = client.call(ops::Migrate { id, dry_run, package }).await?;
                printer.migrated(&migrated, dry_run)
            }
            Lifecycle::Hold { id, reason, release } => printer.held(
                &client.call(ops::SetHold { id, release, reason: (!release).then_some(reason) }).await?,
            ),
            Lifecycle::Delete { id } => printer.deleted(&client.call(ops::Delete { id }).await?),
            Lifecycle::Gc { dry_run } => {
                printer.collection(&client.call(ops::Collect { dry_run }).await?, dry_run)
            }
            Lifecycle::Export { id, output: None } => {
                terminal::print_json(Json::of(&client.call(ops::Export { id }).await?).text())
            }
            Lifecycle::Export { id, output: Some(path) } => {
                let (mut file, export) = (NewFile::at(&path)?, client.call(ops::Export { id }).await?);
                let written = writeln!(file.partial, "{}", Json::of(&export).text());
                file.finish(written)
            }
            Lifecycle::Import { file, id } => {
                let import = ops::Import { export: input::export(&file)?, id };
                if self.unopened.is_some() {
                    client.call(import.clone()).await?;
                    self.create_data_folder().await?;
                }
                self.printer.made(&self.client.call(import).await?)
            }
        }
        .map(|()| Exit::Done)
    }

    /// Replays every open execution on the code at `path`, and deploys nothing.
    pub(super) async fn check_deployment(&self, path: &Path) -> Result<Exit, Halt> {
        let package: Option<Package> = Some(input::bundle(path, &self.limits().await?)?.into());
        let (mut fit, mut unfit) = (0, 0);
        for status in [Status::Pending, Status::Running, Status::Suspended] {
            let mut filter = List { status: Some(status), ..List::default() };
            loop {
                let command =
                    ops::MigrateAll { filter: filter.clone(), dry_run: true, package: package.clone() };
                let Batch { results, next } = self.client.call(command).await?;
                self.printer.affected(&results)?;
                let refused = results.iter().filter(|it| it.refusal.is_some()).count();
                (fit, unfit, filter.cursor) = (fit + results.len() - refused, unfit + refused, next);
                if filter.cursor.is_none() {
                    break;
                }
            }
        }
        let note = format!(
            "of the open executions on other code, {fit} would survive a migration and {unfit} would not"
        );
        terminal::note("not deployed", terminal::QUIET, &note);
        Ok(if unfit == 0 { Exit::Done } else { Exit::Failed })
    }
}
