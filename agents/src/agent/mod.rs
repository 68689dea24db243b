//! The agent, as the three flows that run its [loop](turns).

mod calls;
mod menu;
mod transcript;
mod turns;

use loom::{Ending, Failure, Result};
use menu::Granted;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use turns::{Agent, Answer};

use crate::messages::{Image, Message};

/// The topic that a conversation listens on.
const TOPIC: &str = "chat";
/// A replay goes through each model call's whole context, so a log is kept short.
const PROMPTS_PER_EXECUTION: u32 = 8;

/// As `[flows.NAME.agent]` has them. `docs/agents.md` says what each means.
#[derive(Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Settings {
    models: Vec<String>,
    instructions: String,
    tools: Vec<String>,
    approve: Vec<String>,
    approval_timeout_ms: Option<u64>,
    max_turns: Option<u32>,
    max_cost_usd: Option<f64>,
    summarize_over: Option<usize>,
    memory: Option<String>,
}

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
pub struct Commission {
    agent: Settings,
    prompt: String,
    #[serde(default)]
    images: Vec<Image>,
}

/// An agent that its parent sets up, with some of the parent's own tools.
#[loom::flow(id = "loom.agent")]
pub async fn spawned(Commission { agent, prompt, images }: Commission) -> Result<Answer> {
    Agent::new(agent, Granted::read().await?, Vec::new()).await?.answer(Message::user(prompt, images)).await
}

/// Its settings are the operator's alone, so whoever starts it cannot lift an approval or a limit.
async fn as_declared(messages: Vec<Message>) -> Result<Agent> {
    let mut granted = Granted::read().await?;
    let undeclared = || Failure::permanent("agent.settings", "the flow's entry has no `agent` any more");
    Agent::new(granted.agent.take().ok_or_else(undeclared)?, granted, messages).await
}

/// Works on a prompt with its tools, and answers it.
#[loom::flow(id = "loom.declared-agent")]
pub async fn declared(Prompt { prompt, images }: Prompt) -> Result<Answer> {
    as_declared(Vec::new()).await?.answer(Message::user(prompt, images)).await
}

#[derive(Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Earlier {
    /// What has been said so far.
    #[serde(default)]
    messages: Vec<Message>,
}

#[derive(Deserialize)]
#[serde(untagged, expecting = "it must be a string, or {\"prompt\", \"images\"}")]
enum Said {
    Text(String),
    Whole(Prompt),
}

/// Answers each message on the topic `chat`, for as long as it is not cancelled.
#[loom::flow(id = "loom.conversation")]
pub async fn conversation(earlier: Option<Earlier>) -> Result<Ending<(), Option<Earlier>>> {
    let mut messages = earlier.unwrap_or_default().messages;
    for _ in 0..PROMPTS_PER_EXECUTION {
        let turn = async {
            let prompt = match loom::receive(TOPIC).await? {
                Said::Text(text) => Message::user(text, Vec::new()),
                Said::Whole(Prompt { prompt, images }) => Message::user(prompt, images),
            };
            // Afresh, so that a deployment's new approvals and limits apply from the next prompt on.
            let mut agent = as_declared(messages.clone()).await?;
            let answer = agent.answer(prompt).await;
            messages = agent.into_messages();
            answer
        };
        match turn.await {
            Err(failure) if failure.is_cancelled() => return Err(failure),
            Err(failure) => transcript::note_failure(&failure),
            Ok(_) => {}
        }
    }
    Ok(Ending::Continue(Some(Earlier { messages })))
}
