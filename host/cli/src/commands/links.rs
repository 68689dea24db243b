//! `loom link`.

use loom_api::operations::CreateLink;

use super::context::CommandContext;
use crate::{
    args::LinkCommand,
    exit::{CommandResult, ExitStatus},
};

pub(super) async fn run(context: &mut CommandContext, command: LinkCommand) -> CommandResult<ExitStatus> {
    let LinkCommand::Link { id, gate, recipient, expires } = command;
    let link = context.client.call(CreateLink { id, gate, recipient, expires }).await?;
    context.printer.new_link(&link)?;
    Ok(ExitStatus::Success)
}
