//! The agent, as the three flows that run its [loop](turns).

mod calls;
mod menu;
mod transcript;
mod turns;

use std::hash::{BuildHasher, RandomState};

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
    Agent::new(agent, Granted::read().await?, Past::none()).await?.answer(Message::user(prompt, images)).await
}

/// Its settings are the operator's alone, so whoever starts it cannot lift an approval or a limit.
async fn as_declared(past: Past) -> Result<Agent> {
    let mut granted = Granted::read().await?;
    let undeclared = || Failure::permanent("agent.settings", "the flow's entry has no `agent` any more");
    Agent::new(granted.agent.take().ok_or_else(undeclared)?, granted, past).await
}

/// Works on a prompt with its tools, and answers it.
#[loom::flow(id = "loom.declared-agent")]
pub async fn declared(Prompt { prompt, images }: Prompt) -> Result<Answer> {
    as_declared(Past::none()).await?.answer(Message::user(prompt, images)).await
}

/// What a conversation hands to its successor.
#[derive(Clone, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Past {
    messages: Vec<Message>,
    /// Its own in `loom.memory`.
    scope: String,
}

impl Past {
    /// The scope is drawn at random, as whoever starts an execution chooses its id, and may use one again.
    fn none() -> Self {
        let keys = RandomState::new();
        Self {
            messages: Vec::new(),
            scope: format!("agent-{:016x}{:016x}", keys.hash_one(0), keys.hash_one(1)),
        }
    }
}

/// Whether this execution has been continued from another. No chosen id holds a `~`.
fn is_successor() -> bool {
    let id = loom::execution_id();
    id.rsplit_once('~').is_some_and(|(chain, rest)| !chain.ends_with('~') && rest.parse::<u64>().is_ok())
}

#[derive(Deserialize)]
#[serde(untagged, expecting = "it must be a string, or {\"prompt\", \"images\"}")]
enum Said {
    Text(String),
    Whole(Prompt),
}

/// Answers each message on the topic `chat`, for as long as it is not cancelled.
#[loom::flow(id = "loom.conversation")]
pub async fn conversation(past: Option<Past>) -> Result<Ending<(), Option<Past>>> {
    if past.is_some() && !is_successor() {
        return Err(Failure::permanent(
            "invalid_input",
            "a conversation starts with no input; send it messages",
        ));
    }
    let mut past = past.unwrap_or_else(Past::none);
    for _ in 0..PROMPTS_PER_EXECUTION {
        let turn = async {
            let prompt = match loom::receive(TOPIC).await? {
                Said::Text(text) => Message::user(text, Vec::new()),
                Said::Whole(Prompt { prompt, images }) => Message::user(prompt, images),
            };
            // Afresh, so that a deployment's new approvals and limits apply from the next prompt on.
            let mut agent = as_declared(past.clone()).await?;
            let answer = agent.answer(prompt).await;
            // A prompt that has come to nothing may be why, and would fail every later one.
            if answer.is_ok() || agent.has_acted {
                past.messages = agent.into_messages();
            }
            answer
        };
        match turn.await {
            Err(failure) if failure.is_cancelled() => return Err(failure),
            Err(failure) => transcript::note_failure(&failure),
            Ok(_) => {}
        }
    }
    Ok(Ending::Continue(Some(past)))
}
