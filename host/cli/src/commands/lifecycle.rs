//! The commands that compact, fork, migrate, export and delete logs.

use std::path::Path;

use loom_api::operations as ops;
use loom_journal::{Json, Sequence};

use super::{bulk, context::CommandContext, new_file::NewFile};
use crate::{
    args::LifecycleCommand,
    exit::{CommandResult, ExitStatus},
    input, terminal,
};

pub(super) async fn run(
    context: &mut CommandContext,
    command: LifecycleCommand,
) -> CommandResult<ExitStatus> {
    let CommandContext { client, printer, .. } = &*context;
    match command {
        LifecycleCommand::Compact { id, keep, rebuild } => {
            printer.compacted(&client.call(ops::Compact { id, keep, rebuild }).await?, rebuild)?;
        }
        LifecycleCommand::Fork { from, at, id, module, branch } => {
            let package = context.load_module(module.as_deref()).await?;
            let request = ops::Fork { id: from, at: at.map(Sequence), fork_id: id, branch, package };
            printer.forked(&client.call(request).await?)?;
        }
        LifecycleCommand::Branch { name: None, .. } => {
            printer.branches(&client.call(ops::Branches {}).await?)?
        }
        // The parser accepts a name without an id only together with `--delete`.
        LifecycleCommand::Branch { name: Some(name), id: None, .. } => {
            client.call(ops::DeleteBranch { name }).await?;
        }
        LifecycleCommand::Branch { name: Some(name), id: Some(id), expect, .. } => {
            printer.branches(&[client.call(ops::SetBranch { name, id, expect }).await?])?;
        }
        LifecycleCommand::Promote { from, to, expect } => {
            // `NAME~` stands for the execution that the branch points to.
            let id = format!("{}~", from.trim_end_matches('~'));
            printer.branches(&[client.call(ops::SetBranch { name: to, id, expect }).await?])?;
        }
        LifecycleCommand::Diff { a, b } => {
            let comparison = client.call(ops::Diff { id: a, other: b }).await?;
            printer.comparison(&comparison)?;
            return Ok(ExitStatus::of_check(comparison.count == 0));
        }
        LifecycleCommand::Migrate { id, module, dry_run, filters } => {
            let package = context.load_module(module.as_deref()).await?;
            let Some(id) = id else {
                let request = |filter| ops::MigrateAll { filter, dry_run, package: package.clone() };
                return bulk::run(context, "migrate", (*filters).try_into()?, dry_run, request).await;
            };
            printer.migrated(&client.call(ops::Migrate { id, dry_run, package }).await?, dry_run)?;
        }
        LifecycleCommand::Hold { id, reason, release } => {
            let reason = if release { None } else { Some(reason) };
            printer.legal_hold(&client.call(ops::SetHold { id, release, reason }).await?)?;
        }
        LifecycleCommand::Delete { id } => printer.deleted(&client.call(ops::Delete { id }).await?)?,
        LifecycleCommand::Gc { dry_run } => {
            printer.retention_report(&client.call(ops::Collect { dry_run }).await?, dry_run)?;
        }
        LifecycleCommand::Export { id, output } => export(context, id, output.as_deref()).await?,
        LifecycleCommand::Import { file, id } => import(context, &file, id).await?,
    }
    Ok(ExitStatus::Success)
}

async fn export(context: &CommandContext, id: String, output: Option<&Path>) -> CommandResult {
    let file = output.map(NewFile::create).transpose()?;
    let export = Json::of(&context.client.call(ops::Export { id }).await?);
    match file {
        Some(mut file) => {
            file.write_line(export.text())?;
            file.commit()
        }
        None => terminal::print_json(export.text()),
    }
}

async fn import(context: &mut CommandContext, file: &Path, id: Option<String>) -> CommandResult {
    let request = ops::Import { export: input::read_export(file)?, id };
    if context.has_temporary_store() {
        context.client.call(request.clone()).await?;
        context.create_data_folder().await?;
    }
    context.printer.created(&context.client.call(request).await?)
}
