//! The commands.

use super::context::CommandContext;
use crate::{
    args::ProjectionCommand,
    exit::{CommandResult, ExitStatus},
};

pub(super) async fn run(_: &mut CommandContext, command: ProjectionCommand) -> CommandResult<ExitStatus> {
    match command {}
}
