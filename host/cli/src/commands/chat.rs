//! `loom chat`, which sends the user's lines to a conversation as messages and approvals.

use loom_api::{
    operations::{Resume, SendMessage},
    views::Waiting,
};
use loom_journal::{ExecutionId, Json, payload::SuspendReason};
use serde_json::json;

use super::{chat_view::ChatView, context::CommandContext, start::deploy_and_start};
use crate::{
    args::{ChatArgs, FirstMailArgs, StartArgs, TimingArgs},
    exit::{CommandResult, ExitStatus},
    terminal::{self, WAITING, note, prompt_line},
};

/// The topic on which a conversation receives the user's messages.
const CHAT_TOPIC: &str = "chat";

pub(super) async fn run(context: &mut CommandContext, args: ChatArgs) -> CommandResult<ExitStatus> {
    // The output of tools would be mixed into the conversation.
    terminal::hide_guest_output();
    let start = StartArgs {
        input: "null".into(),
        identity: args.identity,
        timing: TimingArgs::default(),
        attribute: Vec::new(),
        first_mail: FirstMailArgs::default(),
    };
    let started = deploy_and_start(context, &args.target, args.flow, start, true).await?;
    context.while_serving(converse(context, &started.id)).await
}

async fn converse(context: &CommandContext, id: &ExecutionId) -> CommandResult<ExitStatus> {
    let client = &*context.client;
    let mut view = ChatView::new(client, id);
    view.show_new_messages().await?;
    let mut progress = view.show_reply(async { Ok(()) }).await?;
    loop {
        progress = match progress.waiting.first() {
            Some(Waiting { reason: SuspendReason::Message, .. }) => {
                let Some(line) = prompt_line("> ").await? else { return Ok(ExitStatus::Success) };
                let message = SendMessage {
                    id: id.to_string(),
                    topic: CHAT_TOPIC.into(),
                    payload: Some(Json::of(&line).raw()),
                    message_id: None,
                };
                view.set_typed_line(line);
                view.show_reply(client.call(message)).await?
            }
            Some(Waiting { reason: SuspendReason::Gate, on, view: Some(gate_view), view_digest, .. }) => {
                note(
                    "approve",
                    WAITING,
                    &format!("{}\nanswer yes, no, or a reason to refuse", gate_view.get()),
                );
                let Some(line) = prompt_line("? ").await? else { break };
                let answer = Resume {
                    id: id.to_string(),
                    gate: on.to_string(),
                    payload: Some(parse_approval(&line).raw()),
                    view_digest: *view_digest,
                    wait: None,
                };
                view.show_reply(client.call(answer)).await?
            }
            _ => break,
        };
    }
    context.printer.progress(&progress)?;
    Ok(if progress.status.is_terminal() { ExitStatus::Failed } else { ExitStatus::Parked })
}

/// Returns the answer for an approval gate. Any line other than yes or no is a reason to refuse.
fn parse_approval(line: &str) -> Json {
    let answer = match line.to_lowercase().trim_end_matches(['.', '!']) {
        "y" | "yes" => json!({"approved": true}),
        "n" | "no" => json!({"approved": false}),
        _ => json!({"approved": false, "reason": line}),
    };
    Json::of(&answer)
}
