//! The commands.

use super::context::CommandContext;
use crate::{
    args::LinkCommand,
    exit::{CommandResult, ExitStatus},
};

pub(super) async fn run(_: &mut CommandContext, command: LinkCommand) -> CommandResult<ExitStatus> {
    match command {}
}
