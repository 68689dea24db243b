//! The three flows that run the [agent loop](agent_loop). `docs/agents.md` describes them for users.
//!
//! The agent calls a model as an ordinary step, so this folder knows nothing about providers.

mod agent_loop;
mod approval;
mod calls;
mod history;
mod menu;
mod settings;
mod transcript;

use agent_loop::{Agent, Answer};
use history::History;
use loom::{Ending, Failure, Result};
use menu::Grants;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use settings::{Settings, invalid_settings};

use crate::{
    messages::{Image, Message},
    syntax::id::parse_generation,
};

/// The topic on which a conversation receives messages.
const TOPIC: &str = "chat";
/// A conversation continues as new after this many prompts. That keeps each log short, which matters because
/// a replay rebuilds the whole context of every model call.
const PROMPTS_PER_EXECUTION: u32 = 8;

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Prompt {
    /// What to ask of the agent.
    prompt: String,
    /// Pictures to go with that.
    #[serde(default)]
    images: Vec<Image>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(rename = "Commission")]
pub struct SpawnInput {
    agent: Settings,
    prompt: String,
    #[serde(default)]
    images: Vec<Image>,
}

/// The payload of a message to a conversation.
#[derive(Deserialize)]
#[serde(untagged, expecting = "it must be a string, or {\"prompt\", \"images\"}")]
enum ChatMessage {
    Text(String),
    Prompt(Prompt),
}

/// An agent that its parent sets up, with some of the parent's own tools.
#[loom::flow(id = "loom.agent")]
pub async fn spawned(input: SpawnInput) -> Result<Answer> {
    let grants = Grants::fetch().await?;
    let mut agent = Agent::new(input.agent, grants, History::new()).await?;
    agent.answer(Message::user(input.prompt, input.images)).await
}

/// Works on a prompt with its tools, and answers it.
#[loom::flow(id = "loom.declared-agent")]
pub async fn declared(input: Prompt) -> Result<Answer> {
    let mut agent = agent_from_manifest(History::new()).await?;
    agent.answer(Message::user(input.prompt, input.images)).await
}

/// Answers each message on the topic `chat`, for as long as it is not cancelled.
#[loom::flow(id = "loom.conversation")]
pub async fn conversation(history: Option<History>) -> Result<Ending<(), Option<History>>> {
    // Only a predecessor may pass a history. A client could otherwise forge messages or choose the memory
    // scope.
    if history.is_some() && !is_successor() {
        return Err(Failure::permanent(
            "invalid_input",
            "a conversation starts with no input; send it messages",
        ));
    }
    let mut history = history.unwrap_or_else(History::new);
    for _ in 0..PROMPTS_PER_EXECUTION {
        match answer_next_message(&mut history).await {
            Err(failure) if failure.is_cancelled() => return Err(failure),
            Err(failure) => transcript::publish_failure(&failure),
            Ok(_) => {}
        }
    }
    Ok(Ending::Continue(Some(history)))
}

async fn answer_next_message(history: &mut History) -> Result<Answer> {
    let prompt = match loom::receive(TOPIC).await? {
        ChatMessage::Text(text) => Message::user(text, Vec::new()),
        ChatMessage::Prompt(Prompt { prompt, images }) => Message::user(prompt, images),
    };
    // The agent is rebuilt each time, so that a deployment's new approvals and limits apply from the next
    // prompt.
    let mut agent = agent_from_manifest(history.clone()).await?;
    let answer = agent.answer(prompt).await;
    // A prompt that failed before any tool was called is dropped. The prompt may itself be the cause of the
    // failure, and would then make every later prompt fail too.
    if answer.is_ok() || agent.has_called_tools() {
        history.messages = agent.into_messages();
    }
    answer
}

/// Builds an agent whose settings come only from the manifest. So a client that starts the flow cannot remove
/// an approval or a limit.
async fn agent_from_manifest(history: History) -> Result<Agent> {
    let mut grants = Grants::fetch().await?;
    let Some(settings) = grants.agent.take() else {
        return Err(invalid_settings("the flow's entry has no `agent` any more"));
    };
    Agent::new(settings, grants, history).await
}

/// Returns true if this execution continues an earlier one. A client cannot choose an id that has a
/// generation.
fn is_successor() -> bool {
    let id = loom::execution_id();
    let (_, generation) = parse_generation(&id);
    generation.is_some()
}
