//! The commands for deployments, pauses, the queue, tokens, tenants and backups.

use std::path::Path;

use loom_api::{Grant, operations as ops};
use loom_manifest::BudgetSpec;

use super::{backup, bulk, context::CommandContext, start};
use crate::{
    args::{AdminCommand, BudgetArgs, MintArgs, PauseArgs, TenantCommand, TokenCommand},
    exit::{CommandResult, ExitStatus},
};

pub(super) async fn run(context: &mut CommandContext, command: AdminCommand) -> CommandResult<ExitStatus> {
    let CommandContext { client, printer, .. } = &*context;
    match command {
        AdminCommand::Deploy { path, check: true, .. } => {
            return bulk::check_deployment(context, &path).await;
        }
        AdminCommand::Deploy { rollback: true, .. } => {
            printer.deployment_summary(&client.call(ops::RollBack {}).await?)?;
        }
        AdminCommand::Deploy { path, .. } => deploy(context, &path).await?,
        AdminCommand::Deployed => printer.deployment(&client.call(ops::Deployed {}).await?)?,
        AdminCommand::Undeploy { project, schedule, webhook } => {
            printer.deployment_summary(&client.call(ops::Undeploy { project, schedule, webhook }).await?)?;
        }
        AdminCommand::Check { path } => {
            let package = context.load_package(&path).await?;
            printer.grant_report(&client.call(ops::Check { package }).await?)?;
        }
        AdminCommand::Pause(PauseArgs { flow, tool, tenant }) => {
            printer.pauses(&client.call(ops::Pause { paused: true, flow, tool, tenant }).await?)?;
        }
        AdminCommand::Unpause(PauseArgs { flow, tool, tenant }) => {
            printer.unpaused(&client.call(ops::Pause { paused: false, flow, tool, tenant }).await?)?;
        }
        AdminCommand::Start { flow, start } => return start::enqueue(context, flow, start).await,
        AdminCommand::Queues => printer.queues(&client.call(ops::Queues {}).await?)?,
        AdminCommand::Recover => {
            let recovered = client.call(ops::Recover::default()).await?;
            printer.executions(&recovered.executions, "nothing was due")?;
        }
        AdminCommand::Token(command) => token(context, command).await?,
        AdminCommand::Tenant(command) => tenant(context, command).await?,
        AdminCommand::Backup { file } => backup::back_up(context, &file).await?,
    }
    Ok(ExitStatus::Success)
}

async fn deploy(context: &mut CommandContext, path: &Path) -> CommandResult {
    let package = context.load_package(path).await?;
    if context.has_temporary_store() {
        context.client.call(ops::Check { package: package.clone() }).await?;
        context.create_data_folder().await?;
    }
    context.printer.deployment_summary(&context.client.call(ops::Deploy { package }).await?)
}

async fn token(context: &mut CommandContext, command: TokenCommand) -> CommandResult {
    match command {
        TokenCommand::Create { name, allow, flow, queue, tenant } => {
            context.create_data_folder().await?;
            let grant = Grant { actions: allow, flows: flow, queues: queue, tenant };
            context.printer.new_token(&context.client.call(ops::CreateToken { name, grant }).await?)
        }
        TokenCommand::Mint(args) => {
            context.printer.scoped_token(&context.client.call(mint_request(args)).await?)
        }
        TokenCommand::Ls => context.printer.tokens(&context.client.call(ops::ListTokens {}).await?),
        TokenCommand::Revoke { name } => Ok(context.client.call(ops::RevokeToken { name }).await?),
    }
}

fn mint_request(args: MintArgs) -> ops::MintToken {
    let MintArgs { execution, entity, allow, only, expires, made_for, tenant } = args;
    let entity = <[String; 2]>::try_from(entity).ok().map(|[flow, key]| ops::EntityName { flow, key });
    let only = (!only.is_empty()).then_some(only);
    ops::MintToken { allow, execution, entity, only, expires, made_for, tenant }
}

async fn tenant(context: &mut CommandContext, command: TenantCommand) -> CommandResult {
    match command {
        TenantCommand::Create { name, budget } => {
            context.create_data_folder().await?;
            let tenant =
                context.client.call(ops::SetTenant { name, budget: requested_budget(&budget) }).await?;
            context.printer.tenants(&[tenant])
        }
        TenantCommand::Ls => {
            let mut tenants = Vec::new();
            let mut cursor = None;
            loop {
                let page = context.client.call(ops::ListTenants { cursor, limit: None }).await?;
                tenants.extend(page.tenants);
                cursor = page.next;
                if cursor.is_none() {
                    return context.printer.tenants(&tenants);
                }
            }
        }
        TenantCommand::Rm { name } => Ok(context.client.call(ops::DeleteTenant { name }).await?),
    }
}

/// Returns `None` if the options leave the budget as it is.
fn requested_budget(args: &BudgetArgs) -> Option<ops::TenantBudget> {
    let BudgetArgs { time, bytes, tokens, cost_usd, per, no_budget } = *args;
    let budget = BudgetSpec { time, bytes, tokens, cost_usd, per };
    (no_budget || budget != BudgetSpec::default()).then(|| budget.into())
}
