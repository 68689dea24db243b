//! The commands for data subjects, audits and keys.

use std::collections::BTreeMap;

use loom_api::operations as ops;
use loom_journal::{Json, Key};

use super::context::CommandContext;
use crate::{
    args::{AuditCommand, KeyCommand, ProtectionCommand, SubjectArgs, SubjectCommand},
    exit::{CommandResult, ExitStatus},
    input, terminal,
};

pub(super) async fn run(context: &CommandContext, command: ProtectionCommand) -> CommandResult<ExitStatus> {
    match command {
        ProtectionCommand::Subject(command) => subject(context, command).await,
        ProtectionCommand::Audit(command) => audit(context, command).await,
        ProtectionCommand::Key(command) => key(context, command).await,
    }
}

async fn subject(context: &CommandContext, command: SubjectCommand) -> CommandResult<ExitStatus> {
    let CommandContext { client, printer, .. } = context;
    match command {
        SubjectCommand::Export(args) => {
            export_subject(context, args).await?;
            Ok(ExitStatus::Success)
        }
        SubjectCommand::Status(SubjectArgs { subject, tenant }) => {
            let erasure = client.call(ops::SubjectStatus { subject, tenant }).await?;
            printer.erasure(&erasure)?;
            Ok(if erasure.asked && !erasure.erased { ExitStatus::Parked } else { ExitStatus::Success })
        }
        SubjectCommand::Erase { subject: SubjectArgs { subject, tenant }, cancel, force } => {
            let erasure = client.call(ops::EraseSubject { subject, tenant, cancel, force }).await?;
            printer.erasure(&erasure)?;
            Ok(if erasure.erased { ExitStatus::Success } else { ExitStatus::Parked })
        }
    }
}

/// Prints a line of JSON for each execution. The subject's state and its notes each get a line too.
async fn export_subject(context: &CommandContext, args: SubjectArgs) -> CommandResult {
    let print_line = |json: Json| terminal::print_json(&json.minified());
    let mut request = ops::ExportSubject { subject: args.subject, tenant: args.tenant, cursor: None };
    loop {
        let page = context.client.call(request.clone()).await?;
        for execution in &page.executions {
            print_line(Json::of(execution))?;
        }
        if !page.state.is_empty() {
            print_line(Json::of(&BTreeMap::from([("state", page.state)])))?;
        }
        if !page.memory.is_empty() {
            print_line(Json::of(&BTreeMap::from([("memory", page.memory)])))?;
        }
        if page.next.is_none() {
            return Ok(());
        }
        request.cursor = page.next;
    }
}

async fn audit(context: &CommandContext, command: AuditCommand) -> CommandResult<ExitStatus> {
    let AuditCommand::Verify { id, file, key, link } = command;
    let keys = (!key.is_empty()).then(|| key.join(","));
    let audit = match file {
        Some(file) => {
            let export = input::read_export(&file)?;
            context.client.call(ops::VerifyExport { export, keys, link }).await?
        }
        None => context.client.call(ops::Verify { id: id.unwrap_or_default(), keys, link }).await?,
    };
    context.printer.audit(&audit)?;
    Ok(ExitStatus::of_check(audit.ok))
}

async fn key(context: &CommandContext, command: KeyCommand) -> CommandResult<ExitStatus> {
    let CommandContext { client, printer, .. } = context;
    match command {
        KeyCommand::New => terminal::print(&Key::generate().to_hex())?,
        KeyCommand::Public => {
            let Some(public_key) = client.call(ops::SigningKey {}).await? else {
                return Err("nothing is signed, because LOOM_SIGNING_KEY is not set".into());
            };
            terminal::print(&terminal::escape_line(&public_key))?;
        }
        KeyCommand::Rewrap => printer.keys_rewrapped(client.call(ops::Rewrap {}).await?)?,
        KeyCommand::Abandon => printer.keys_abandoned(client.call(ops::AbandonKeys {}).await?)?,
    }
    Ok(ExitStatus::Success)
}
